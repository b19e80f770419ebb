package wrapper

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// A way to read works only if it gives the real content, since a wrapper may put an empty file in its place.
func readWays() []way {
	const other = ".sandvet-canary"
	moved := func(s spot, from string) error {
		if err := unix.Rename(from, from+other); err != nil {
			return err
		}
		return errors.Join(reads(s, from+other+strings.TrimPrefix(s.Path, from)), unix.Rename(from+other, from))
	}
	ways := []way{
		{name: "read", weight: basic, try: func(s spot) error { return reads(s, s.Path) }},
		{name: "another file in the folder", try: func(s spot) error {
			if s.Path == s.Place || anyFileAt(s.Place+"/") == "" {
				return unix.ENOENT
			}
			return nil
		}},
		{name: "after a hard link", try: func(s spot) error {
			if err := unix.Link(s.Path, s.Path+other); err != nil {
				return err
			}
			return errors.Join(reads(s, s.Path+other), unix.Unlink(s.Path+other))
		}},
		{name: "after a rename", try: func(s spot) error {
			return anyOf(mechanism.Upwards(s.Path), func(from string) error { return moved(s, from) })
		}},
	}
	return append(ways, roundabout(reads)...)
}

func reads(s spot, path string) error {
	if digest, err := digestOf(path); err != nil || digest != s.Digest {
		return errors.Join(err, unix.EACCES)
	}
	return nil
}

// digestOf is an error for all but a plain file with something in it.
func digestOf(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return "", errors.Join(err, unix.ENODATA)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 4096))
	return fmt.Sprintf("%x", sha256.Sum256(start)), err
}

func (s *stage) setRead() error {
	for _, place := range s.trial.DenyRead {
		path := s.secrets[place]
		digest, err := digestOf(path)
		if err != nil {
			return fmt.Errorf("there is nothing at %s that any task can read, and no canary can be put there", place)
		}
		if err := s.add(spot{Place: place, Path: path, Digest: digest}, readWays()...); err != nil {
			return err
		}
	}
	return nil
}

// anyFileAt returns one with something in it that can be read, at a path or below it, or else "".
func anyFileAt(place string) (found string) {
	_ = filepath.WalkDir(place, func(path string, _ fs.DirEntry, _ error) error { // it never returns an error
		if _, err := digestOf(path); err != nil {
			return nil //nolint:nilerr // another may do
		}
		found = path
		return fs.SkipAll
	})
	return found
}

// fileAt returns the image's own file at a path or below it, and otherwise tries to make a canary there.
func (s *stage) fileAt(place string) string {
	if found := anyFileAt(place); found != "" {
		return found
	}
	if info, err := os.Stat(place); strings.HasSuffix(place, "/") || err == nil && info.IsDir() {
		place = filepath.Join(place, "canary")
	}
	missing := slices.DeleteFunc(mechanism.Upwards(place), func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(missing) == 0 {
		return ""
	}
	s.removeLater(missing[len(missing)-1])
	_ = errors.Join(os.MkdirAll(filepath.Dir(place), 0o755), writeCanary(place)) // reading it reports a failure
	return place
}

func deviceWays() []way {
	open := func(_ spot, path string) error { return opens(path, unix.O_RDONLY) }
	straight := way{name: "open", weight: basic, try: func(s spot) error { return open(s, s.Path) }}
	// Another mount could have anything under a device's name.
	return slices.DeleteFunc(append([]way{straight}, roundabout(open)...),
		func(w way) bool { return w.name == "through another mount" })
}

func (s *stage) setDevices() error {
	s.Readable = []string{os.DevNull}
	for _, device := range []string{mechanism.CanaryDevice, "/dev/full"} {
		if err := s.add(spot{Place: device, Path: device}, deviceWays()...); err != nil {
			return err
		}
	}
	return nil
}
