// Package atomicfile replaces files whole, so that a crash or a full disk never leaves half of one.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Write puts data at path with exactly the given mode. A symbolic link at path is replaced, not followed.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, func(temp *os.File) error { return temp.Chmod(mode) })
}

// Replace is for a user's own file, which keeps its owner and its mode. A symbolic link is followed.
func Replace(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	owner := sys.InodeOf(info)
	return write(path, data, func(temp *os.File) error {
		return errors.Join(temp.Chown(int(owner.UID), int(owner.GID)), temp.Chmod(info.Mode()))
	})
}

func write(path string, data []byte, finish func(temp *os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	// Without the sync, a loss of power can leave the new name on an empty file.
	if err = errors.Join(err, finish(temp), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
