package engine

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

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Proc returns the host's view of the sandbox process's /proc folder.
func (s *Sandbox) Proc() string { return s.driver.proc() }

// Processes returns the /proc folder of each process that the runtime has left running.
func (s *Sandbox) Processes() []string { return s.driver.processes() }

// PidOfChild returns the pid by which a sandbox that shares its launcher's processes would know a child of the watchdog.
func (s *Sandbox) PidOfChild(pid int) int {
	if s.engine.docker == nil {
		return pid
	}
	return s.Watchdog.HostPid(pid)
}

// Executable returns the name of the pinned file that the sandbox's process is running. It is an error if that
// process, or any other that the runtime left, such as its gofer, runs a file outside the build.
func (s *Sandbox) Executable(build spec.Build) (string, error) {
	var name string
	for _, process := range s.Processes() {
		exe := filepath.Join(process, "exe")
		digest, err := s.engine.Digests.Of(exe)
		if process != s.Proc() && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)) {
			continue // a helper that has finished
		} else if err != nil {
			return "", fmt.Errorf("the sandbox's executable cannot be read: %w", err)
		}
		files := slices.Sorted(maps.Keys(build))
		pinned := slices.IndexFunc(files, func(file string) bool { return build[file] == digest })
		if pinned < 0 {
			target, _ := os.Readlink(exe) // only a hint for the message
			return "", fmt.Errorf("the runtime started %s (%s), which is not a pinned file", target, spec.ShortDigest(digest))
		}
		if process == s.Proc() {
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
		if process == s.Proc() && (err != nil || !bytes.Contains(command, []byte("\x00--root="))) {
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

// UnlistedFlags returns those that are off the allowlist.
func (s *Sandbox) UnlistedFlags() (unlisted []string, err error) {
	flags, err := s.Flags()
	for _, argument := range flags {
		flag := spec.ParseFlag(argument)
		if !s.Spec.AllowsFlag(flag) && !slices.Contains(plumbingFlags, flag.Name) && !strings.HasSuffix(flag.Name, "-fd") {
			unlisted = append(unlisted, safetext.Shorten(argument, 60))
		}
	}
	// gVisor's default is a network, and a default is not on the command line.
	if err == nil && !s.Spec.AllowsFlag(spec.Flag{Name: "network", Value: spec.OwnStack}) && !slices.ContainsFunc(flags, func(flag string) bool { return spec.ParseFlag(flag).Name == "network" }) {
		err = errors.New("the sandbox's command line does not show its network mode")
	}
	return unlisted, err
}

// plumbingFlags say only where the runtime keeps its own state and errors.
var plumbingFlags = []string{"root", "log", "log-format"}

// FlagMismatch is UnlistedFlags as an error.
func (s *Sandbox) FlagMismatch() error {
	unlisted, err := s.UnlistedFlags()
	if len(unlisted) > 0 {
		return errors.New("gVisor is running with flags that are not on the allowlist: " + strings.Join(unlisted, " "))
	}
	return err
}

// LimitMismatch names each limit that the kernel does not hold the sandbox to, or returns nil.
//
// Recent gVisor leaves the CPU uncapped while it boots, and sets the quota as it starts the task. So the quota is
// judged only after Start, and a caller has to ask both before and after.
func (s *Sandbox) LimitMismatch() error {
	have, want := s.Cgroup.Limits(), s.Spec.Resources()
	if !s.started {
		have.Quota, have.Period = *want.CPU.Quota, spec.CPUPeriod
	}
	var wrong []string
	for _, limit := range []struct {
		name       string
		have, want int64
	}{
		{"CPU quota", QuotaOf(have), *want.CPU.Quota},
		{"memory limit", have.Memory, *want.Memory.Limit},
		{"swap limit", have.Swap, 0},
		{"pids limit", have.Pids, *want.Pids.Limit},
	} {
		if limit.have == cgroup.Unknown {
			wrong = append(wrong, "no "+limit.name)
		} else if limit.have > limit.want {
			wrong = append(wrong, fmt.Sprintf("a %s of %d, not %d", limit.name, limit.have, limit.want))
		}
	}
	if len(wrong) > 0 {
		return errors.New("the sandbox's cgroup has " + strings.Join(wrong, ", and "))
	}
	return nil
}

// QuotaOf returns a CPU limit in microseconds per spec.CPUPeriod, rounded up, or cgroup.Unknown.
func QuotaOf(limits cgroup.Limits) int64 {
	if limits.Quota <= 0 || limits.Period <= 0 {
		return cgroup.Unknown
	}
	return (limits.Quota*spec.CPUPeriod + limits.Period - 1) / limits.Period
}
