// Package witness reads from the host what a sandbox really has, whoever started it, and holds that against a launch
// spec. It writes nothing. Start with Sandbox.
package witness

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Sandbox is where to look. Whoever started the sandbox fills it in.
type Sandbox struct {
	// Proc is the /proc folder of the sandbox's process, and Processes gives that of each process that the runtime
	// left.
	Proc      string
	Processes func() []string
	Cgroup    *cgroup.Group
	Digests   *runtimes.Digests
	// SharedNetwork says whose the sandbox's network namespace is, if it is not its own. It is given the namespace's
	// name, such as net:[4026531840].
	SharedNetwork func(namespace string) error
	// Link names the one interface that may be up there beside loopback, if any.
	Link string
}

// Executable returns the name of the pinned file that the sandbox's process is running. It is an error if that
// process, or any other that the runtime left, such as its gofer, runs a file outside the build.
func (s *Sandbox) Executable(build spec.Build) (string, error) {
	var name string
	for _, process := range s.Processes() {
		exe := filepath.Join(process, "exe")
		digest, err := s.Digests.Of(exe)
		if process != s.Proc && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)) {
			continue // a helper that has finished
		} else if err != nil {
			return "", fmt.Errorf("the sandbox's executable cannot be read: %w", err)
		}
		files := slices.Sorted(maps.Keys(build))
		pinned := slices.IndexFunc(files, func(file string) bool { return build[file] == digest })
		if pinned < 0 {
			target, _ := os.Readlink(exe) // only a hint for the message
			return "", fmt.Errorf("the runtime started %s (%s), which is not a pinned file", target,
				spec.ShortDigest(digest))
		}
		if process == s.Proc {
			name = files[pinned]
		}
	}
	if name == "" {
		return "", errors.New("the sandbox's process is gone")
	}
	return name, nil
}

// Flags returns the flags that the sandbox and its gofer are really running with, whoever added them. runsc hands each
// its whole configuration as flags, before the name of a subcommand.
func (s *Sandbox) Flags() ([]string, error) {
	var flags []string
	for _, process := range s.Processes() {
		command, err := os.ReadFile(filepath.Join(process, "cmdline"))
		if process == s.Proc && (err != nil || !bytes.Contains(command, []byte("\x00--root="))) {
			return nil, errors.New("the sandbox's command line does not show its flags")
		}
		for _, argument := range strings.Split(string(command), "\x00")[1:] {
			if spec.ParseFlag(argument).Name == "" {
				break
			}
			flags = append(flags, argument)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(flags))), nil
}

// Limits returns what the kernel holds the sandbox to.
func (s *Sandbox) Limits() cgroup.Limits { return s.Cgroup.Limits() }

// Counters returns what the kernel saw it do.
func (s *Sandbox) Counters() cgroup.Counters { return s.Cgroup.Counters() }

// CPU adds up the sandbox's processes where the runtime left them outside any cgroup of ours.
func (s *Sandbox) CPU() time.Duration {
	if used := s.Counters().CPU; used >= 0 {
		return used
	}
	var used time.Duration
	for _, process := range s.Processes() {
		used += sys.CPUOf(process)
	}
	return used
}

// Alive reports whether any of its processes is left.
func (s *Sandbox) Alive() bool { return len(s.Processes()) > 0 }

// HostProcesses counts the host's processes that have this text in their arguments.
func (*Sandbox) HostProcesses(text string) (count int) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range commands {
		if command, err := os.ReadFile(path); err == nil && bytes.Contains(command, []byte(text)) {
			count++
		}
	}
	return count
}
