package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Prune removes each image that is not wanted, that no sandbox is using, and that Unpack was last asked for before a
// time. It counts them.
func (s Store) Prune(ctx context.Context, wanted map[string]bool, before time.Time) (removed int, err error) {
	removed, err = state.Prune(s.Dir, wanted, before, func(manifest string) (bool, error) {
		root := filepath.Join(s.folder(manifest), "rootfs")
		return sys.IfUnused(root, func() error { return s.remove(ctx, manifest) })
	})
	return removed, errors.Join(err, s.removeAbandoned())
}

// remove takes the image's name away first, so that a kill cannot leave half an image under it.
func (s Store) remove(ctx context.Context, manifest string) error {
	partial := s.partialFolder(manifest)
	lock, err := sys.ClaimFolder(ctx, partial, 0o700)
	if err != nil {
		return err
	}
	defer lock.Close()
	old := filepath.Join(partial, "old")
	err = errors.Join(os.RemoveAll(old), os.Rename(s.folder(manifest), old), os.RemoveAll(partial))
	entries, _ := os.ReadDir(s.Dir) // a marker that stays is an empty file, and still true
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), "-holds-"+filepath.Base(s.folder(manifest))) {
			err = errors.Join(err, os.Remove(filepath.Join(s.Dir, entry.Name())))
		}
	}
	return err
}
