package image

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// uncompressed has the library tell gzip, zstd and plain tar apart, by their first bytes.
func uncompressed(blob io.ReadCloser) (io.ReadCloser, error) {
	buffered := struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(blob, 256<<10), blob}
	layer, err := partial.CompressedToLayer(openBlob{buffered})
	if err != nil {
		return nil, err
	}
	return layer.Uncompressed()
}

// openBlob is a layer that is already being read. The library asks it for nothing but that stream.
type openBlob struct{ stream io.ReadCloser }

func (b openBlob) Compressed() (io.ReadCloser, error) { return b.stream, nil }
func (openBlob) Digest() (v1.Hash, error)             { return v1.Hash{}, errors.ErrUnsupported }
func (openBlob) Size() (int64, error)                 { return 0, errors.ErrUnsupported }
func (openBlob) MediaType() (types.MediaType, error)  { return "", errors.ErrUnsupported }

// readAhead reads a stream on another core, so that unzipping and hashing go on while files are written. It closes the
// stream at its end, or once the result has been closed.
func readAhead(stream io.ReadCloser) io.ReadCloser {
	const chunk = 1 << 20
	reader, writer := io.Pipe()
	go func() {
		defer stream.Close()
		buffered := bufio.NewWriterSize(writer, chunk)
		_, err := buffered.ReadFrom(stream)
		writer.CloseWithError(cmp.Or(err, buffered.Flush()))
	}()
	return struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(reader, chunk), reader}
}

// applyChecked reads on past the tar's end marker, because a wrong digest shows only at the end of the stream.
func applyChecked(tree *tree, layer io.ReadCloser) error {
	const mostPadding = 64 << 20
	defer layer.Close()
	if err := tree.apply(layer); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, layer, mostPadding); !errors.Is(err, io.EOF) {
		return errors.Join(err, errors.New("a layer does not end where its archive does"))
	}
	return nil
}
