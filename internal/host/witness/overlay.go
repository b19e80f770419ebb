package witness

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Files maps each path in an overlay's upper folder to what is there.
type Files map[string]fs.FileInfo

// ListUpperFolder lists an upper folder. It stops early, since a few are enough to show that there should be none.
func ListUpperFolder(upper string) (Files, error) {
	const most = 1000
	files := Files{}
	err := filepath.Walk(upper, func(path string, info fs.FileInfo, err error) error {
		switch {
		case path != upper && errors.Is(err, fs.ErrNotExist):
			return nil // gVisor unlinks its own files at once
		case err == nil && len(files) == most:
			return filepath.SkipAll
		case err == nil:
			files[filepath.Clean("/"+strings.TrimPrefix(path, upper))] = info
		}
		return err
	})
	return files, err
}

// readOverlay lists what was laid over the image. Only a read-only root says anything: in any other, the task may have
// made it.
func (r *Reading) readOverlay() (err error) {
	root := r.Served["/"]
	if !r.Config.Root.Readonly || !root.isWhole("overlay") || root.option("upperdir") == "" {
		return nil
	}
	if r.overlay, err = ListUpperFolder(r.path(root.option("upperdir"))); err != nil {
		r.overlay = nil
		return fmt.Errorf("what was added to the image cannot be read: %w", err)
	}
	return nil
}

// changedSince names what is not as it was before the runtime had the root, apart from the runtime's own mount points.
func (r *Reading) changedSince(before Files) (paths []string) {
	if r.overlay == nil {
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(r.overlay)) {
		now, then := r.overlay[path], before[path]
		if then == nil && !r.isRuntimes(path, now) || then != nil && !isUntouched(then, now) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (r *Reading) isRuntimes(path string, file fs.FileInfo) bool {
	leadsThere := func(point string) bool { return path == "/" || strings.HasPrefix(point+"/", path+"/") }
	return file.IsDir() && slices.ContainsFunc(r.mountPoints, leadsThere) ||
		file.Mode().IsRegular() && file.Size() == 0 && slices.Contains(r.mountPoints, path)
}

func isUntouched(then, now fs.FileInfo) bool {
	before, after := sys.InodeOf(then), sys.InodeOf(now)
	if now.IsDir() {
		after.Changed, after.Links = before.Changed, before.Links // each mount point that is made in it moves those
	}
	return before == after && then.Mode() == now.Mode()
}
