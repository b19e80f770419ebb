package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// Found is an entry that Walk has come to. It may also be a FIFO, a socket or a device.
type Found struct {
	Entry
	Info fs.FileInfo

	folder *os.Root
}

// Walk visits all that is below a root, in the order of their names, and each folder before what is in it. A visit to a
// folder may return fs.SkipDir. An entry costs the same at any depth.
func Walk(root *os.Root, visit func(Found) error) error { return walk(root, ".", visit) }

func walk(folder *os.Root, at string, visit func(Found) error) error {
	names, err := namesIn(folder)
	if err != nil {
		return about(at, err)
	}
	for _, base := range names {
		found, err := find(folder, path.Join(at, base))
		if err != nil {
			return err
		}
		if err = visit(found); err == nil && found.Type.IsDir() {
			err = descend(found, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func descend(into Found, visit func(Found) error) error {
	folder, err := into.folder.OpenRoot(path.Base(into.Name))
	if err != nil {
		return about(into.Name, err)
	}
	defer folder.Close()
	return walk(folder, into.Name, visit)
}

func namesIn(folder *os.Root) ([]string, error) {
	listing, err := folder.Open(".")
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

func find(folder *os.Root, name string) (Found, error) {
	info, err := folder.Lstat(path.Base(name))
	if err != nil {
		return Found{}, about(name, err)
	}
	found := Found{EntryOf(name, info), info, folder}
	if found.Type == fs.ModeSymlink {
		found.Target, err = folder.Readlink(path.Base(name))
	}
	return found, about(name, err)
}

// Lstat describes one entry below a root.
func Lstat(root *os.Root, name string) (Entry, error) {
	folder, err := root.OpenRoot(path.Dir(name))
	if err != nil {
		return Entry{}, about(name, err)
	}
	defer folder.Close()
	found, err := find(folder, name)
	return found.Entry, err
}

// Open opens a regular file, during its visit. It opens nothing else, because opening a device or a FIFO already does
// something.
func (f Found) Open() (*os.File, error) {
	if !f.Type.IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", f.Name)
	}
	file, err := f.folder.OpenFile(path.Base(f.Name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, about(f.Name, err)
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(f.Info, opened) {
		file.Close()
		return nil, changedMeanwhile(f.Name)
	}
	return file, nil
}

// FromFolder reads a folder, apart from the entries with these names. Anything that is not an Entry is an error.
func FromFolder(dir string, without ...string) Source {
	return func(put Sink) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		return Walk(root, func(found Found) error {
			if slices.Contains(without, found.Name) {
				return fs.SkipDir
			} else if err := checkInput(found.Name); err != nil {
				return err
			} else if found.Type.IsDir() || found.Type == fs.ModeSymlink {
				return put(found.Entry, nil)
			}
			file, err := found.Open()
			if err != nil {
				return err
			}
			defer file.Close()
			return put(found.Entry, file)
		})
	}
}

func changedMeanwhile(name string) error {
	return fmt.Errorf("%q changed while it was being read", name)
}

// about puts an entry's whole name in an error, in place of its last part or of a temporary one.
func about(name string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return about(name, failure.Err)
	} else if err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	return nil
}
