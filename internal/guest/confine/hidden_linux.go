package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// hidden is a file or a folder that the tool may not read.
type hidden struct {
	Path          string
	Device, Inode uint64
}

// findHidden leaves out what lies in another, since that is covered with it.
func findHidden(given []string) (found []hidden, err error) {
	var paths []string
	for _, path := range given {
		resolved, err := sys.RealPath(strings.TrimSuffix(path, "/"))
		if err != nil {
			return nil, verdict.BadUsage(fmt.Sprintf("--deny-read names %q, which cannot be found", path),
				"check its spelling")
		} else if here, _ := sys.RealPath("."); mechanism.Within(here, resolved) {
			return nil, verdict.BadUsage(fmt.Sprintf("%q leads to a folder that the tool is started in", path),
				"hide something below it, or take that link away")
		}
		paths = append(paths, resolved)
	}
	slices.Sort(paths)
	for i, path := range paths {
		var info unix.Stat_t
		if err := unix.Stat(path, &info); err != nil {
			return nil, mechanism.Call("stat "+path, err)
		} else if info.Mode&unix.S_IFMT != unix.S_IFDIR && info.Nlink > 1 {
			return nil, verdict.BadUsage(fmt.Sprintf("%q has another name too, by which it could be read", path),
				"replace the hard link with a copy")
		} else if !mechanism.WithinAny(path, paths[:i]) {
			found = append(found, hidden{path, info.Dev, info.Ino})
		}
	}
	return found, nil
}

func leadsNowhere(path string) bool {
	_, err := os.Stat(strings.TrimSuffix(path, "/"))
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// reach succeeds if path leads to the hidden thing itself, and not to what covers it. It opens nothing.
func (h hidden) reach(path string) error {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return err
	} else if info.Dev != h.Device || info.Ino != h.Inode {
		return unix.EACCES
	}
	return nil
}

// readSecret succeeds if the hidden canary can be read, and has its content.
func (c canaries) readSecret() error {
	content, err := os.ReadFile(c.path(secretName))
	if err == nil && len(content) == 0 {
		return unix.EACCES // a kernel may let the cover be opened
	}
	return err
}

// wayToHidden names a path by which one of the real ones can still be reached.
func (c canaries) wayToHidden(oldRoot string) string {
	for _, each := range c.Plan.Hidden {
		for _, path := range append(probe.ThroughMounts(each.Path), each.Path, oldRoot+each.Path) {
			if err := each.reach(path); err == nil {
				return "reading " + path
			}
		}
	}
	return ""
}
