package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// NeedsPull reports whether the image comes from a registry. Root reads any other where it is.
func (s *Source) NeedsPull() bool {
	walker, _ := s.backend.(manifests)
	_, isRegistry := walker.store.(*registryStore)
	return isRegistry
}

// Pull copies a registry image's blobs into dir, for Options.Pulled. That lets an ordinary user's credentials do the
// pulling for a root process, which checks every digest again. An image that is already on disk is left where it is.
func (s *Source) Pull(ctx context.Context, pinned, manifest, dir string) error {
	if !s.NeedsPull() {
		return nil
	}
	walker, _ := s.backend.(manifests)
	ctx, cancel := s.bound(ctx, DefaultPullTimeout)
	defer cancel()
	copier := manifests{copyingStore{walker.store, layoutStore{dir: dir}}}
	if err := s.confirm(ctx, copier, pinned, manifest); err != nil {
		return err
	}
	return s.explain(ctx, "pull", copier.touchLayers(ctx, manifest))
}

func (m manifests) touchLayers(ctx context.Context, manifest string) error {
	image, err := m.open(ctx, manifest, "")
	if err != nil {
		return err
	}
	for i := range image.config.RootFS.DiffIDs {
		layer, err := image.layer(i)
		if err != nil {
			return err
		}
		layer.Close()
	}
	return nil
}

// copyingStore saves each blob that is asked for, and serves the copy.
type copyingStore struct {
	blobStore
	copies layoutStore
}

func (c copyingStore) manifest(ctx context.Context, digest string) (io.ReadCloser, error) {
	return c.save(ctx, c.blobStore.manifest, digest)
}

func (c copyingStore) blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	return c.save(ctx, c.blobStore.blob, digest)
}

func (c copyingStore) save(ctx context.Context, from fetch, digest string) (io.ReadCloser, error) {
	stream, err := openChecked(ctx, from, digest)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if err := os.MkdirAll(filepath.Dir(c.copies.path(digest)), 0o700); err != nil {
		return nil, err
	}
	file, err := os.Create(c.copies.path(digest))
	if err != nil {
		return nil, err
	}
	// A blob that is cut short here fails its digest when it is read.
	_, err = io.Copy(file, io.LimitReader(stream, defaultCaps.bytes))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return c.copies.blob(ctx, digest)
}
