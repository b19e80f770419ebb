package filetree

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// FromFolder gives each folder before what is in it. Anything that is not an Entry is an error.
func FromFolder(dir string) Source {
	return func(put Sink) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		return fs.WalkDir(root.FS(), ".", func(name string, found fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			}
			return give(root, Entry{Name: name, Type: found.Type()}, put)
		})
	}
}

func give(root *os.Root, entry Entry, put Sink) (err error) {
	switch entry.Type {
	case fs.ModeDir:
		return put(entry, nil)
	case fs.ModeSymlink:
		if entry.Target, err = root.Readlink(entry.Name); err != nil {
			return err
		}
		return put(entry, nil)
	}
	file, entry, err := OpenRegular(root, entry.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	return put(entry, file)
}

// OpenRegular looks before it opens, because opening a device or a FIFO already does something.
func OpenRegular(root *os.Root, name string) (*os.File, Entry, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, Entry{}, err
	}
	if !info.Mode().IsRegular() {
		return nil, Entry{}, fmt.Errorf("%q is not a regular file", name)
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, Entry{}, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		file.Close()
		return nil, Entry{}, fmt.Errorf("%q changed while it was being read", name)
	}
	return file, EntryOf(name, info), nil
}

// ToFolder takes files and folders, and no links. Nothing is ever replaced, and a file gets its name only once it is
// whole. What root makes belongs to the owner of dir.
func ToFolder(dir string) Sink {
	return func(entry Entry, content io.Reader) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		switch entry.Type {
		case fs.ModeDir:
			err = root.MkdirAll(entry.Name, 0o755)
		case 0:
			err = writeWhole(root, entry, content)
		default:
			err = fmt.Errorf("%q is not a regular file", entry.Name)
		}
		if err != nil {
			return err
		}
		return handOver(root, entry)
	}
}

func writeWhole(root *os.Root, entry Entry, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(entry.Name), 0o755); err != nil {
		return err
	}
	if _, err := root.Lstat(entry.Name); err == nil {
		return &fs.PathError{Op: "create", Path: entry.Name, Err: fs.ErrExist}
	}
	partial := ".sandvet-partial-" + rand.Text()
	target, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.CopyN(target, content, entry.Size)
	if err = errors.Join(err, target.Close()); err == nil {
		err = root.Rename(partial, entry.Name)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("copying %s: %w", entry.Name, withoutPath(err)), root.Remove(partial))
	}
	return nil
}

// handOver sets the mode and the owner of an entry and of the folders above it, whatever the umask.
func handOver(root *os.Root, entry Entry) error {
	info, err := root.Stat(".")
	for ; entry.Name != "." && err == nil; entry = (Entry{Name: path.Dir(entry.Name), Type: fs.ModeDir}) {
		if err = root.Chmod(entry.Name, entry.Permissions()); err == nil && os.Geteuid() == 0 {
			err = root.Lchown(entry.Name, int(sys.InodeOf(info).UID), int(sys.InodeOf(info).GID))
		}
	}
	return err
}

// withoutPath leaves out a name that was only ever ours.
func withoutPath(err error) error {
	for {
		failure, ok := errors.AsType[*fs.PathError](err)
		if !ok {
			return err
		}
		err = failure.Err
	}
}
