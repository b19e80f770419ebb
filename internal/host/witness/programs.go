package witness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/spec"
)

// ErrUnpinned means that a process of the sandbox was seen to run a file that is not part of the build.
var ErrUnpinned = errors.New("not a pinned file")

var errGone = errors.New("the sandbox's process is gone")

// program is the file that a process of the sandbox runs.
type program struct{ process, digest string }

// programs hashes the executable of each process.
func (s *Sandbox) programs(processes []process) (programs []program, unread error) {
	for _, each := range processes {
		digest, err := s.Digests.Of(each.folder + "/exe")
		if err == nil {
			programs = append(programs, program{each.folder, digest})
		}
		unread = cmp.Or(unread, unlessGone(each.folder, "the sandbox's executable", err))
	}
	return programs, unread
}

// path returns where the kernel says that the program is. That is only a label, and never evidence.
func (p program) path() string {
	target, _ := os.Readlink(p.process + "/exe")
	return target
}

// pinnedName returns what a build calls the program that a process runs, or "".
func pinnedName(programs []program, process string, build spec.Build) string {
	for _, name := range slices.Sorted(maps.Keys(build)) {
		if slices.Contains(programs, program{process, build[name]}) {
			return name
		}
	}
	return ""
}

// unpinned returns an ErrUnpinned for each program that is not a file of the build.
func unpinned(programs []program, build spec.Build) (errs []error) {
	pinned := slices.Collect(maps.Values(build))
	for _, each := range programs {
		if !slices.Contains(pinned, each.digest) {
			errs = append(errs, fmt.Errorf("the runtime started %s (%s), which is %w",
				each.path(), spec.ShortDigest(each.digest), ErrUnpinned))
		}
	}
	return errs
}

// Executable returns the name of the pinned file that the sandbox's process is running. It is an error if that
// process, or any other that the runtime left, such as its gofer, runs a file outside the build.
func (s *Sandbox) Executable(build spec.Build) (string, error) {
	programs, unread := s.programs(s.processes())
	if err := cmp.Or(append(unpinned(programs, build), unread)...); err != nil {
		return "", err
	}
	if name := pinnedName(programs, s.Proc, build); name != "" {
		return name, nil
	}
	return "", errGone
}
