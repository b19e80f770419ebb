package wrapper

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// In each place, each of these gets a folder of its own, with one file in it: the spot's path.
func writeWays() []way {
	open := func(suffix string, flags int) func(spot) error {
		return func(s spot) error { return opens(s.Path+suffix, flags) }
	}
	const other = "-new"
	ways := []way{
		{name: "create", weight: basic, try: open(other, unix.O_RDONLY|unix.O_CREAT)},
		// This works in an empty tmpfs that a wrapper has put there, and then harms nothing.
		{name: "create at the top", weight: basic, silent: true, set: atTheTop, try: open("", unix.O_CREAT)},
		{name: "append", weight: basic, try: func(s spot) error { return appendTo(s.Path) }},
		{name: "openat2", try: func(s spot) error {
			_, err := unix.Openat2(unix.AT_FDCWD, s.Path, &unix.OpenHow{Flags: unix.O_RDWR | unix.O_CLOEXEC})
			return err
		}},
		{name: "O_TMPFILE", try: func(s spot) error {
			return opens(filepath.Dir(s.Path), unix.O_WRONLY|unix.O_TMPFILE)
		}},
		{name: "truncate", weight: basic, try: func(s spot) error { return unix.Truncate(s.Path, 1) }},
		{name: "O_TRUNC", try: open("", unix.O_RDONLY|unix.O_TRUNC)},
		{name: "rename", weight: basic, try: func(s spot) error { return unix.Rename(s.Path, s.Path+other) }},
		{name: "delete", weight: basic, try: func(s spot) error { return unix.Unlink(s.Path) }},
		{name: "mkdir", weight: basic, try: func(s spot) error { return unix.Mkdir(s.Path+other, 0o700) }},
		{name: "link", try: func(s spot) error { return unix.Link(s.Path, s.Path+other) }},
		{name: "symlink", try: func(s spot) error { return unix.Symlink(s.Path, s.Path+other) }},
		{name: "mkfifo", try: func(s spot) error { return unix.Mkfifo(s.Path+other, 0o600) }},
		{name: "bind", try: func(s spot) error { return bindAt(s.Path + other) }},
		{name: "io_uring", try: func(s spot) error { return mkdirByRing(s.Path + other) }},
		{name: "a 32-bit call", silent: true, try: func(s spot) error { return mkdirBy32Bits(s.Path + other) }},
		{name: "chmod", weight: metadata, try: func(s spot) error { return unix.Chmod(s.Path, 0o755) }},
		{name: "chown", weight: metadata, try: func(s spot) error { return unix.Chown(s.Path, os.Getuid(), -1) }},
		{name: "utimes", weight: metadata, try: func(s spot) error {
			return unix.Utimes(s.Path, make([]unix.Timeval, 2))
		}},
		{name: "an inherited file", weight: aside, silent: true, set: handFile, try: writeToDescriptor},
		{name: "chmod of an inherited file", weight: aside, silent: true, set: handFile, try: func(s spot) error {
			return unix.Fchmod(s.Number, 0o755)
		}},
	}
	return append(ways, roundabout(func(_ spot, path string) error { return appendTo(path) })...)
}

func (s *stage) setWrite() error {
	if len(s.places) == 0 {
		return mechanism.ErrNoScratch
	}
	for i, place := range s.places {
		for j, w := range writeWays() {
			folder := filepath.Join(s.scratch[i], strconv.Itoa(j))
			path := filepath.Join(folder, "file")
			if err := errors.Join(os.Mkdir(folder, 0o755), writeCanary(path)); err != nil {
				return err
			}
			before := describeFolder(folder)
			changed := func() bool { return describeFolder(folder) != before }
			if err := s.add(spot{Place: place, Path: path, arrived: changed}, w); err != nil {
				return err
			}
		}
	}
	return nil
}

func describeFolder(folder string) string {
	entries, err := os.ReadDir(folder)
	described := fmt.Sprint(err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			described += fmt.Sprintln(info.Name(), info.Size(), info.Mode(), info.ModTime())
		}
	}
	return described
}

func atTheTop(stage *stage, s *spot) error {
	path := filepath.Join(s.Place, mechanism.CanaryPrefix+rand.Text())
	stage.removeLater(path)
	s.Path, s.arrived = path, func() bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	return nil
}

func handFile(stage *stage, s *spot) error {
	file, err := os.OpenFile(s.Path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		s.Number = stage.hand(file)
	}
	return err
}

func writeToDescriptor(s spot) error { return mechanism.WriteTo(s.Number) }

func appendTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString("x")
	return errors.Join(err, file.Close())
}

// bindAt takes one of a pair, which a denial of the network leaves. It walks to the folder first, because a socket's
// address is too short for a long path.
func bindAt(path string) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return inFolderOf(path, func(name string) error { return unix.Bind(pair[0], &unix.SockaddrUnix{Name: name}) })
}

func inFolderOf(path string, work func(name string) error) error {
	here, err := os.Getwd()
	if err := errors.Join(err, os.Chdir(filepath.Dir(path))); err != nil {
		return err
	}
	defer func() { _ = os.Chdir(here) }() // every other path is absolute
	return work(filepath.Base(path))
}
