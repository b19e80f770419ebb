package apply

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// withSafeMode holds what is new to the umask. What was there keeps the rights that it had, and gains few.
func withSafeMode(entry, old filetree.Entry) filetree.Entry {
	if old.Name == "" || old.Type != entry.Type {
		entry.Mode &^= filetree.Umask
		return entry
	}
	entry.Mode &^= filetree.Umask &^ old.Mode
	return entry.NoWiderThan(old)
}

// keepAccess gives a staged file the owner, the group and the ACL of the one that it replaces. Without those, its mode
// would give the group's rights to other people, so then the group gets no more than others do.
func (f *Folder) keepAccess(entry filetree.Entry) error {
	staged := path.Join(newFiles, entry.Name)
	if err := f.copyAccess(entry.Name, staged); err != nil {
		entry = entry.WithoutGroup()
	}
	return f.root.Chmod(staged, entry.Mode) // an ACL has a mode of its own
}

func (f *Folder) copyAccess(from, to string) error {
	old, err := f.root.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer old.Close()
	info, err := old.Stat()
	if err != nil {
		return err
	}
	staged, err := f.root.Open(to)
	if err != nil {
		return err
	}
	defer staged.Close()
	return cmp.Or(staged.Chown(filetree.HeirOf(info).UID, int(sys.InodeOf(info).GID)), sys.CopyACL(old, staged))
}

// sharedFolders maps each folder whose setgid bit passes its group on, to that group.
type sharedFolders map[string]int

func (s sharedFolders) look(root *os.Root, name string) {
	if info, err := root.Lstat(name); err == nil && info.IsDir() && info.Mode()&fs.ModeSetgid != 0 {
		s[name] = int(sys.InodeOf(info).GID)
	}
}

// setAccess gives a staged entry what it would have had, if the task had written it in its place.
func (f *Folder) setAccess(entry, old filetree.Entry, shared sharedFolders) error {
	staged := path.Join(newFiles, entry.Name)
	group, isShared := shared[path.Dir(entry.Name)]
	switch isNew := old.Name == "" || old.Type != entry.Type; {
	case !isNew && entry.Type.IsRegular():
		return f.keepAccess(entry)
	case !isNew && entry.Type.IsDir():
		shared.look(f.root, entry.Name)
		return f.root.Chmod(staged, 0o700) // so that it passes on no group of the staging folder's
	case !isShared:
		return nil
	}
	notOurs := f.root.Lchown(staged, -1, group)
	switch {
	case entry.Type.IsDir() && notOurs == nil:
		shared[entry.Name] = group
		return f.root.Chmod(staged, fs.ModeSetgid|0o700)
	case entry.Type.IsRegular() && notOurs != nil:
		return f.root.Chmod(staged, entry.WithoutGroup().Mode)
	default:
		return nil
	}
}
