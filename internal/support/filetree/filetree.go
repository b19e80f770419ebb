// Package filetree moves a task's files between folders, archives and sandboxes, one entry at a time. A name may hold
// any bytes. No link is ever followed, and no owner or special mode bit is carried.
package filetree

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

const (
	// deepest bounds the folders above an entry. A walk keeps each of them open.
	deepest = 128
	// longestName is the kernel's PATH_MAX.
	longestName = 4096
)

// Entry is a folder, a regular file or a link.
type Entry struct {
	// Name is clean, relative, and stays inside the tree.
	Name string
	// Type is fs.ModeDir, fs.ModeSymlink, or zero for a regular file.
	Type fs.FileMode
	// Mode has only permission bits. A link has no Mode and no Modified.
	Mode     fs.FileMode
	Modified time.Time
	// Size is a file's, and Target is a link's.
	Size   int64
	Target string
}

// Sink takes one entry. The content is a file's, and need not be read.
type Sink func(entry Entry, content io.Reader) error

// Source gives a sink each entry of a tree, each after its folder, and stops at the first error.
type Source func(put Sink) error

// Destination stores all that a source gives.
type Destination func(from Source) error

// EntryOf describes what a stat found. A link's target is left to the caller. Entries can be compared with ==.
func EntryOf(name string, info fs.FileInfo) Entry {
	entry := Entry{Name: name, Type: info.Mode().Type()}
	if entry.Type != fs.ModeSymlink {
		// A task can set any time. These bounds, the years 1901 and 2242, fit both JSON and a count of nanoseconds.
		seconds := min(max(info.ModTime().Unix(), -1<<31), 1<<33)
		entry.Mode, entry.Modified = info.Mode().Perm(), time.Unix(seconds, int64(info.ModTime().Nanosecond())).UTC()
	}
	if entry.Type.IsRegular() {
		entry.Size = info.Size()
	}
	return entry
}

// NoWiderThan returns the entry without each right of the group and of others that an older one lacked. Whoever
// could read a file may gain the right to run it, so that `chmod +x` works.
func (e Entry) NoWiderThan(old Entry) Entry {
	if e.Type != old.Type {
		return e
	}
	allowed := 0o700 | old.Mode
	if e.Type.IsRegular() {
		allowed |= old.Mode & 0o044 >> 2
	}
	e.Mode &= allowed
	return e
}

// WithoutGroup returns the entry with no more rights for its group than for others.
func (e Entry) WithoutGroup() Entry {
	e.Mode &= 0o707 | e.Mode&0o007<<3
	return e
}

// CheckName returns an error for a name that is too deep or too long to be carried.
func CheckName(name string) error {
	switch {
	case len(name) > longestName:
		return fmt.Errorf("its path is over %d bytes long", longestName)
	case strings.Count(name, "/") > deepest:
		return fmt.Errorf("it is over %d folders deep", deepest)
	default:
		return nil
	}
}

func checkInput(name string) error {
	if err := CheckName(name); err != nil {
		return fmt.Errorf("%.80q...: %w", name, err)
	}
	return nil
}

// Discard reads a source, and stores nothing.
func Discard(from Source) error { return from(func(Entry, io.Reader) error { return nil }) }

// Both stores a source in two places, and reads it once.
func Both(first, second Destination) Destination {
	return func(from Source) error {
		return first(func(putFirst Sink) error {
			return second(func(putSecond Sink) error { return from(tee(putFirst, putSecond)) })
		})
	}
}

// tee relies on both sinks reading all of a file.
func tee(first, second Sink) Sink {
	return func(entry Entry, content io.Reader) error {
		reader, writer := io.Pipe()
		done := make(chan error)
		go func() {
			err := second(entry, reader)
			reader.CloseWithError(err)
			done <- err
		}()
		err := first(entry, io.TeeReader(content, writer))
		writer.CloseWithError(err)
		return cmp.Or(err, <-done)
	}
}
