package run

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

func checkFolders(request Request) error {
	if info, err := os.Stat(request.In); request.In != "" && (err != nil || !info.IsDir()) {
		return verdict.BadUsage("--in is not a folder", "name one that exists")
	}
	// A task chooses its artifacts' names, so in a folder with other things in it, it could choose what to shadow.
	entries, err := os.ReadDir(request.Out)
	if request.Out != "" && (len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return verdict.BadUsage("--out is not an empty folder", "name an empty one, or one that does not exist yet")
	}
	return nil
}

// prepareOut finds a folder that takes no files before the task has done its work.
func prepareOut(path string) error {
	if err := makeOutFolder(path); err != nil || path == "" {
		return err
	}
	trial, err := os.CreateTemp(path, ".sandvet-")
	if err == nil {
		_, err = trial.WriteString("room")
		err = errors.Join(err, trial.Close(), os.Remove(trial.Name()))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return verdict.BadUsage("cannot write in the --out folder: "+failure.Err.Error(),
			"name one that can be written, and has room")
	}
	return err
}

// makeOutFolder gives a new folder to the owner of the one above, so that sudo leaves nothing of root's behind.
func makeOutFolder(path string) error {
	if _, err := os.Stat(path); path == "" || err == nil {
		return nil
	}
	path = filepath.Clean(path)
	if err := makeOutFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(path, 0o755), inheritOwner(path)); err != nil {
		return verdict.BadUsage("cannot make the --out folder: "+err.Error(), "name another")
	}
	return nil
}

// inheritOwner gives something that root has just made to the owner of its folder.
func inheritOwner(path string) error {
	info, err := os.Stat(filepath.Dir(path))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Lchown(path, int(sys.InodeOf(info).UID), int(sys.InodeOf(info).GID))
}

// noteMissing returns a function that removes the folders that are made on the way to path, if they are still empty.
func noteMissing(path string) (unmake func()) {
	var missing []string
	for path = filepath.Clean(path); ; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			break
		}
		missing = append(missing, path)
	}
	return func() {
		for _, folder := range missing {
			_ = syscall.Rmdir(folder) // another request may have put its own folder there
		}
	}
}
