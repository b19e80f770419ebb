package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// layoutStore is a folder in the OCI image layout.
type layoutStore struct{ dir, tag string }

func (l layoutStore) tagged(context.Context) (string, error) {
	file, err := os.Open(filepath.Join(l.dir, "index.json"))
	if err != nil {
		return "", verdict.BadUsage("there is no readable OCI layout there",
			"name a folder that holds index.json, relative to the profile")
	}
	defer file.Close()
	raw, err := readSmall("index.json", file)
	if err != nil {
		return "", err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(raw))
	if err != nil {
		return "", fmt.Errorf("reading index.json: %w", err)
	}
	if l.tag == "" && len(index.Manifests) == 1 {
		return index.Manifests[0].Digest.String(), nil
	}
	var tags []string
	for _, entry := range index.Manifests {
		// Some tools write the tag alone here, and others the whole reference.
		name := entry.Annotations["org.opencontainers.image.ref.name"]
		if tag := name[strings.LastIndex(name, ":")+1:]; tag == l.tag && tag != "" {
			return entry.Digest.String(), nil
		} else if tag != "" {
			tags = append(tags, tag)
		}
	}
	switch {
	case len(tags) == 0:
		return "", verdict.BadUsage(fmt.Sprintf("the layout holds %d images and no tags", len(index.Manifests)),
			"write oci:PATH for a single image, or oci:PATH@DIGEST")
	case l.tag == "":
		return "", verdict.BadUsage("the layout holds several images",
			"write oci:PATH:TAG with one of: "+strings.Join(tags, ", "))
	default:
		return "", verdict.BadUsage("the layout has no such tag", document.Suggest(l.tag, tags))
	}
}

func (l layoutStore) manifest(ctx context.Context, digest string) (io.ReadCloser, error) {
	return l.blob(ctx, digest)
}

func (l layoutStore) blob(_ context.Context, digest string) (io.ReadCloser, error) {
	file, err := os.Open(l.path(digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, verdict.BadUsage("the layout does not hold "+spec.ShortDigest(digest),
			"restore it, or run `sandvet lock` if the image was rebuilt")
	}
	return file, err
}

func (l layoutStore) path(digest string) string {
	return filepath.Join(l.dir, "blobs", "sha256", strings.TrimPrefix(digest, "sha256:"))
}
