package witness

import (
	"errors"
	"fmt"
	"io/fs"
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

// readOverlay lists what was laid over the image, if the root is read-only. In a writable root, the task may have made
// it.
func (r *Reading) readOverlay() (err error) {
	root := r.served["/"]
	if !r.Config.Root.Readonly || !root.isWholeFileSystem("overlay") || root.option("upperdir") == "" {
		return nil
	}
	if r.overlay, err = ListUpperFolder(r.path(root.option("upperdir"))); err != nil {
		r.overlay = nil
		return fmt.Errorf("what was added to the image cannot be read: %w", err)
	}
	return nil
}

// changedSince names each path in the overlay that was added, changed or removed, apart from the runtime's own mount
// points.
func (r *Reading) changedSince(before Files) (paths []string) {
	for path, now := range r.overlay {
		if then := before[path]; then == nil && !r.isMountPoint(path, now) || then != nil && !isUntouched(then, now) {
			paths = append(paths, path)
		}
	}
	for path := range before {
		// A file that only the upper folder had leaves no whiteout. The whole folder goes with the launcher.
		if r.overlay != nil && r.overlay[path] == nil && !isGone(r.view) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// isMountPoint reports whether a file is an empty mount point, or a folder that leads to a mount point.
func (r *Reading) isMountPoint(path string, file fs.FileInfo) bool {
	leadsThere := func(point string) bool { return path == "/" || strings.HasPrefix(point+"/", path+"/") }
	return file.IsDir() && slices.ContainsFunc(r.mountPoints, leadsThere) ||
		file.Mode().IsRegular() && file.Size() == 0 && slices.Contains(r.mountPoints, path)
}

// isUntouched reports whether a file has kept its inode, its owner, its mode and its time of change.
func isUntouched(then, now fs.FileInfo) bool {
	before, after := sys.InodeOf(then), sys.InodeOf(now)
	if now.IsDir() {
		after.Changed, after.Links = before.Changed, before.Links // each mount point that is made in it moves those
	}
	return before == after && then.Mode() == now.Mode()
}
