package confine

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/verdict"
)

// canaries are what a proof goes after. Nothing else is ever touched, and no packet is sent.
type canaries struct {
	Plan plan
	// Dir is a scratch folder, and Parent the process outside the plan that made it.
	Dir    string
	Parent int
	// InTmpfs has a file in each tmpfs, where read-only mounts are all that is relied on.
	InTmpfs []string
	// File and Socket are descriptors that the parent left open.
	File, Socket int
}

func (c canaries) path(name string) string { return filepath.Join(c.Dir, name) }

// secretName is the canary that a denial of reading hides.
const secretName = "secret"

// attempt is one action that a denial must stop.
type attempt struct {
	action string
	try    func() error
	// want is how it must fail.
	want []unix.Errno
}

// attempts lists the actions that the denial of a right must stop, in an order that leaves the canary there for each.
func (c canaries) attempts(right string) []attempt {
	denied, closed := []unix.Errno{unix.EPERM, unix.EACCES, unix.EROFS}, []unix.Errno{unix.EBADF}
	canary, epoch := c.path("canary"), make([]unix.Timespec, 2)
	opening := func(path string, flags int) func() error { return func() error { return mechanism.Opens(path, flags) } }
	return map[string][]attempt{
		Write: {
			{"creating a file", opening(c.path("new"), unix.O_RDONLY|unix.O_CREAT), denied},
			{"opening a file for writing", opening(canary, unix.O_WRONLY), denied},
			{"truncating a file", func() error { return unix.Truncate(canary, 0) }, denied},
			{"truncating a file as it is read", opening(canary, unix.O_RDONLY|unix.O_TRUNC), denied},
			{"changing a file's mode", func() error { return unix.Chmod(canary, 0o600) }, denied},
			{"changing a file's times", func() error { return unix.UtimesNano(canary, epoch) }, denied},
			{"making a folder", func() error { return unix.Mkdir(c.path("folder"), 0o700) }, denied},
			{"making a link", func() error { return unix.Symlink("canary", c.path("link")) }, denied},
			{"writing to an inherited file", func() error { return mechanism.WriteTo(c.File) }, closed},
			{"renaming a file", func() error { return unix.Rename(c.path("renamed"), c.path("moved")) }, denied},
			{"deleting a file", func() error { return unix.Unlink(canary) }, denied},
		},
		Network: {
			{"opening a TCP socket", func() error { return openSocket(unix.AF_INET, unix.SOCK_STREAM) }, denied},
			{"opening a UDP socket", func() error { return openSocket(unix.AF_INET, unix.SOCK_DGRAM) }, denied},
			{"opening a Unix socket", func() error { return openSocket(unix.AF_UNIX, unix.SOCK_STREAM) }, denied},
			{"writing to an inherited socket", func() error { return mechanism.WriteTo(c.Socket) }, closed},
		},
		Read:    {{"reading a file", c.readSecret, denied}},
		Devices: {{"opening " + mechanism.CanaryDevice, opening(mechanism.CanaryDevice, unix.O_RDONLY), denied}},
	}[right]
}

// openSocket opens a socket, and closes it.
func openSocket(family, kind int) error {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	return err
}

// findings are what a proof's child reports.
type findings struct {
	// Unapplied is set if the plan could not be applied, and Results otherwise, for each denied right.
	Unapplied *verdict.Mechanism
	Results   map[string]verdict.Mechanism
}

// makeAttempts is the program that a proof runs in the tool's place.
func makeAttempts(encoded string) error {
	var c canaries
	if err := json.Unmarshal([]byte(encoded), &c); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	found := findings{Results: map[string]verdict.Mechanism{}}
	for right, way := range c.Plan.Ways {
		found.Results[right] = c.judge(right, way.First)
	}
	return json.NewEncoder(os.Stdout).Encode(found)
}

// judge makes every attempt on a right, and returns the verdict on the mechanism that should deny it.
func (c canaries) judge(right, id string) verdict.Mechanism {
	var first verdict.Mechanism
	for i, attempt := range c.attempts(right) {
		result := mechanism.Denial(id, attempt.action, attempt.try(), attempt.want...)
		if result.Verdict != verdict.Enforced {
			return result
		} else if i == 0 {
			first = result
		}
	}
	if way := c.wayRound(right); way != "" {
		return mechanism.Denial(id, way, nil)
	}
	if err := c.tryAllowed(right); err != nil {
		return mechanism.Failed(id, mechanism.StepAllowed, err)
	}
	return first
}

// wayRound names a way to undo the denial that is still open. These need no baseline: if one fails, it is no way.
func (c canaries) wayRound(right string) string {
	var params [120]byte
	_, _, ring := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0)
	oldRoot := fmt.Sprintf("/proc/%d/root", c.Parent)
	if err := unix.Unshare(0); err == nil {
		return "unshare"
	}
	if ring == 0 {
		return "io_uring"
	}
	switch right {
	case Write:
		if err := unix.Chmod(oldRoot+c.path("canary"), 0o600); err == nil {
			return "changing a file through /proc/PID/root"
		}
		for _, path := range c.InTmpfs {
			if err := unix.Truncate(path, 0); err == nil {
				return "truncating a file in " + filepath.Dir(path)
			}
		}
	case Read:
		return c.wayToHidden(oldRoot)
	case Devices:
		if err := mechanism.OpenDevice(oldRoot + mechanism.CanaryDevice); err == nil {
			return "opening a device through /proc/PID/root"
		}
	}
	return ""
}

// tryAllowed tries the actions that the denial of a right must leave working.
func (c canaries) tryAllowed(right string) error {
	switch right {
	case Write:
		for _, dir := range c.Plan.Writable {
			path, err := mechanism.NewCanary(dir)
			if err != nil {
				return mechanism.Call("creating a file in "+dir, err)
			}
			if err := os.Remove(path); err != nil {
				return mechanism.Call("deleting a file in "+dir, err)
			}
		}
		fallthrough
	case Read:
		return mechanism.Call("reading a file", mechanism.Opens(c.path("canary"), unix.O_RDONLY))
	case Network:
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		return mechanism.Call("making a socket pair", err)
	default:
		return mechanism.Call("opening "+os.DevNull, mechanism.OpenDevice(os.DevNull))
	}
}
