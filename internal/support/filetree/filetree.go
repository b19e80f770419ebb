// Package filetree moves a task's files between folders, archives and sandboxes, one entry at a time. No link is ever
// followed, and no owner or special mode bit is carried.
package filetree

import (
	"io"
	"io/fs"
)

// Entry is a folder, a regular file or a link.
type Entry struct {
	// Name is clean, relative, and stays inside the tree.
	Name string
	// Type is fs.ModeDir, fs.ModeSymlink, or zero for a regular file.
	Type fs.FileMode
	// Size and Executable are a file's, and Target is a link's.
	Size       int64
	Executable bool
	Target     string
}

// Sink takes one entry. The content is a file's, and need not be read.
type Sink func(entry Entry, content io.Reader) error

// Source gives a sink each entry of a tree, and stops at the first error.
type Source func(put Sink) error

// Permissions are all that a copy of the entry gets.
func (e Entry) Permissions() fs.FileMode {
	if e.Executable || e.Type.IsDir() {
		return 0o755
	}
	return 0o644
}

// EntryOf describes what a stat found. A link's target is left to the caller.
func EntryOf(name string, info fs.FileInfo) Entry {
	entry := Entry{Name: name, Type: info.Mode().Type()}
	if entry.Type.IsRegular() {
		entry.Size, entry.Executable = info.Size(), info.Mode()&0o111 != 0
	}
	return entry
}
