package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Pull copies a registry image's blobs into dir, for Options.Pulled. That lets an ordinary user's credentials do the
// pulling for a root process, which checks every digest again. An image that is already on disk is left where it is.
func (s *Source) Pull(ctx context.Context, manifestDigest, dir string) error {
	walker, ok := s.backend.(manifests)
	if _, isRegistry := walker.store.(*registryStore); !ok || !isRegistry {
		return nil
	}
	ctx, cancel := s.bound(ctx, DefaultPullTimeout)
	defer cancel()
	return s.explain(ctx, "pull", walker.copyTo(ctx, manifestDigest, layoutStore{dir: dir}))
}

func (m manifests) copyTo(ctx context.Context, digest string, layout layoutStore) error {
	if err := layout.save(ctx, m.store.manifest, digest); err != nil {
		return err
	}
	raw, err := readChecked(ctx, layout.manifest, digest)
	if err != nil {
		return err
	}
	manifest, _, err := m.image(ctx, raw)
	if err != nil {
		return err
	}
	for _, blob := range append(manifest.Layers, manifest.Config) {
		if err := layout.save(ctx, m.store.blob, blob.Digest.String()); err != nil {
			return err
		}
	}
	return nil
}

func (l layoutStore) save(ctx context.Context, from fetch, digest string) error {
	stream, err := openChecked(ctx, from, digest)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := os.MkdirAll(filepath.Dir(l.path(digest)), 0o700); err != nil {
		return err
	}
	file, err := os.Create(l.path(digest))
	if err != nil {
		return err
	}
	// A blob that is cut short here fails its digest when it is read.
	_, err = io.Copy(file, io.LimitReader(stream, defaultCaps.bytes))
	return errors.Join(err, file.Close())
}
