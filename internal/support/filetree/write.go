package filetree

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Umask is that of this process. It can be read only by setting it, so that is done before anything makes a file.
var Umask = func() fs.FileMode {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}()

// Owner is who gets what is written. -1 leaves an ID as it is.
type Owner struct{ UID, GID int }

// HeirOf returns the owner for what is made in a folder: that folder's under root, so that sudo leaves nothing of
// root's behind, and otherwise this user.
func HeirOf(folder fs.FileInfo) Owner {
	if os.Geteuid() != 0 {
		return Owner{-1, -1}
	}
	return Owner{int(sys.InodeOf(folder).UID), int(sys.InodeOf(folder).GID)}
}

// Writer makes entries below a root, with exactly their modes and times. It replaces nothing. A folder is its owner's
// alone until SetFolders. The caller must call Close.
type Writer struct {
	root  *os.Root
	owner Owner
	// hidesParts gives a file its name only once it is whole.
	hidesParts bool
	folders    map[string]Entry
	// last is the folder that was last written to, since entries come in groups.
	last     *os.Root
	lastName string
	buffer   []byte
}

// NewWriter returns a writer to a root, which stays the caller's to close.
func NewWriter(root *os.Root, owner Owner) *Writer {
	return &Writer{root: root, owner: owner, folders: map[string]Entry{}, buffer: make([]byte, 128<<10)}
}

// ToFolder stores entries in a folder of the user's, under the umask.
func ToFolder(dir string) Destination {
	return func(from Source) error {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		info, err := root.Stat(".")
		if err != nil {
			return err
		}
		w := NewWriter(root, HeirOf(info))
		defer w.Close()
		w.hidesParts = true
		err = from(func(entry Entry, content io.Reader) error {
			entry.Mode &^= Umask
			return w.Put(entry, content)
		})
		return cmp.Or(err, w.SetFolders())
	}
}

// Put is the writer's Sink.
func (w *Writer) Put(entry Entry, content io.Reader) error {
	folder, err := w.folderOf(entry.Name)
	if err != nil {
		return err
	}
	base := path.Base(entry.Name)
	switch entry.Type {
	case fs.ModeDir:
		if err = folder.Mkdir(base, 0o700); err == nil {
			w.folders[entry.Name] = entry
		}
	case fs.ModeSymlink:
		err = folder.Symlink(entry.Target, base)
	default:
		return about(entry.Name, w.putFile(folder, entry, content))
	}
	if err == nil {
		err = folder.Lchown(base, w.owner.UID, w.owner.GID)
	}
	return about(entry.Name, err)
}

// folderOf opens only a folder that this writer has made, so that no entry is written through a link.
func (w *Writer) folderOf(name string) (_ *os.Root, err error) {
	parent := path.Dir(name)
	if _, made := w.folders[parent]; !made && parent != "." {
		return nil, fmt.Errorf("%q does not come after its folder", name)
	}
	if w.last == nil || w.lastName != parent {
		w.Close()
		w.last, err = w.root.OpenRoot(parent)
		w.lastName = parent
	}
	return w.last, about(name, err)
}

func (w *Writer) putFile(folder *os.Root, entry Entry, content io.Reader) error {
	base := path.Base(entry.Name)
	if !w.hidesParts {
		return w.create(folder, base, entry, content)
	}
	if _, err := folder.Lstat(base); err == nil {
		return fs.ErrExist
	}
	partial := ".sandvet-partial-" + rand.Text()
	err := w.create(folder, partial, entry, content)
	if err == nil {
		err = folder.Rename(partial, base)
	}
	if err != nil {
		_ = folder.Remove(partial) // it may never have been made
	}
	return err
}

func (w *Writer) create(folder *os.Root, base string, entry Entry, content io.Reader) error {
	// O_NONBLOCK means nothing for a file, and spares Go four system calls.
	file, err := folder.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	copied, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(content, entry.Size), w.buffer)
	if err == nil && copied < entry.Size {
		err = io.ErrUnexpectedEOF
	}
	return cmp.Or(err, file.Chown(w.owner.UID, w.owner.GID), file.Chmod(entry.Mode),
		sys.SetTimes(file, entry.Modified), file.Close())
}

// SetFolders gives each folder its mode and its time. It comes last, since a new entry would change the time, and
// needs a folder that can be written.
func (w *Writer) SetFolders() error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(w.folders))) {
		folder := w.folders[name]
		err := cmp.Or(w.root.Chtimes(name, time.Time{}, folder.Modified), w.root.Chmod(name, folder.Mode))
		if err != nil {
			return about(name, err)
		}
	}
	return nil
}

// Close lets go of the folder that the writer has open.
func (w *Writer) Close() {
	if w.last != nil {
		w.last.Close()
		w.last = nil
	}
}
