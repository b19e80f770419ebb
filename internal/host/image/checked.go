package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// checkedReader turns the end of a stream into an error unless what was read has the right digest.
type checkedReader struct {
	io.ReadCloser
	ctx  context.Context
	want string
	hash hash.Hash
}

func checked(ctx context.Context, stream io.ReadCloser, digest string) io.ReadCloser {
	return &checkedReader{ReadCloser: stream, ctx: ctx, want: digest, hash: sha256.New()}
}

func (r *checkedReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.ReadCloser.Read(buffer)
	r.hash.Write(buffer[:n])
	if errors.Is(err, io.EOF) && spec.Digest(r.hash) != r.want {
		return n, mismatch(r.want)
	}
	return n, err
}

func mismatch(digest string) error {
	return verdict.BadUsage("its content does not match the digest "+spec.ShortDigest(digest),
		"it is damaged or was changed: restore it, or run `sandvet lock` if the change was meant")
}

type fetch func(ctx context.Context, digest string) (io.ReadCloser, error)

func openChecked(ctx context.Context, from fetch, digest string) (io.ReadCloser, error) {
	if !spec.IsDigest(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	stream, err := from(ctx, digest)
	if err != nil {
		return nil, err
	}
	return checked(ctx, stream, digest), nil
}

// readChecked reads a manifest or a config.
func readChecked(ctx context.Context, from fetch, digest string) ([]byte, error) {
	stream, err := openChecked(ctx, from, digest)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return readSmall(spec.ShortDigest(digest), stream)
}

// readSmall holds an index, a manifest or a config to the limits of a document, at twice the size.
func readSmall(name string, stream io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, 2*document.MaxBytes))
	if err != nil {
		return nil, err
	}
	if err := document.CheckValues(name, string(data)); err != nil || len(data) == 2*document.MaxBytes {
		return nil, fmt.Errorf("%s is too large for a manifest or a config", name)
	}
	return data, nil
}
