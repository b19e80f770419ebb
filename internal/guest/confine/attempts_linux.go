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
	try    func(c canaries) error
	// want is how it must fail. By default that is one of the errnos that the mechanisms give.
	want []unix.Errno
}

func opensSocket(family, kind int) func(canaries) error {
	return func(canaries) error {
		fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			unix.Close(fd)
		}
		return err
	}
}

func usesDescriptor(fd int) error {
	_, err := unix.Write(fd, []byte("x"))
	return err
}

var closed = []unix.Errno{unix.EBADF}

// attempts go in this order, so that the canary is still there for each.
var attempts = map[string][]attempt{
	Write: {
		{
			action: "creating a file", try: func(c canaries) error {
				return mechanism.Opens(c.path("new"), unix.O_RDONLY|unix.O_CREAT)
			},
		},
		{
			action: "opening a file for writing", try: func(c canaries) error {
				return mechanism.Opens(c.path("canary"), unix.O_WRONLY)
			},
		},
		{action: "truncating a file", try: func(c canaries) error { return unix.Truncate(c.path("canary"), 0) }},
		{
			action: "truncating a file as it is read", try: func(c canaries) error {
				return mechanism.Opens(c.path("canary"), unix.O_RDONLY|unix.O_TRUNC)
			},
		},
		{action: "changing a file's mode", try: func(c canaries) error { return unix.Chmod(c.path("canary"), 0o600) }},
		{
			action: "changing a file's times", try: func(c canaries) error {
				return unix.UtimesNano(c.path("canary"), make([]unix.Timespec, 2))
			},
		},
		{action: "making a folder", try: func(c canaries) error { return unix.Mkdir(c.path("folder"), 0o700) }},
		{action: "making a link", try: func(c canaries) error { return unix.Symlink("canary", c.path("link")) }},
		{
			action: "writing to an inherited file", try: func(c canaries) error { return usesDescriptor(c.File) },
			want: closed,
		},
		{
			action: "renaming a file", try: func(c canaries) error {
				return unix.Rename(c.path("renamed"), c.path("moved"))
			},
		},
		{action: "deleting a file", try: func(c canaries) error { return unix.Unlink(c.path("canary")) }},
	},
	Network: {
		{action: "opening a TCP socket", try: opensSocket(unix.AF_INET, unix.SOCK_STREAM)},
		{action: "opening a UDP socket", try: opensSocket(unix.AF_INET, unix.SOCK_DGRAM)},
		{action: "opening a Unix socket", try: opensSocket(unix.AF_UNIX, unix.SOCK_STREAM)},
		{
			action: "writing to an inherited socket", try: func(c canaries) error { return usesDescriptor(c.Socket) },
			want: closed,
		},
	},
	Read: {{action: "reading a file", try: readCanary}},
	Devices: {
		{
			action: "opening " + mechanism.CanaryDevice, try: func(canaries) error {
				return mechanism.OpenDevice(mechanism.CanaryDevice)
			},
		},
	},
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

func (c canaries) judge(right, id string) verdict.Mechanism {
	var first verdict.Mechanism
	for i, attempt := range attempts[right] {
		want := attempt.want
		if want == nil {
			want = []unix.Errno{unix.EPERM, unix.EACCES, unix.EROFS}
		}
		if result := mechanism.Denial(id, attempt.action, attempt.try(c), want...); result.Verdict != verdict.Enforced {
			return result
		} else if i == 0 {
			first = result
		}
	}
	if way := c.wayRound(right); way != "" {
		return mechanism.Denial(id, way, nil)
	}
	if err := c.stillAllowed(right); err != nil {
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

func (c canaries) stillAllowed(right string) error {
	switch right {
	case Write:
		for _, dir := range c.Plan.Writable {
			file, err := os.CreateTemp(dir, mechanism.CanaryPrefix)
			if err != nil {
				return mechanism.Call("creating a file in "+dir, err)
			}
			file.Close()
			if err := os.Remove(file.Name()); err != nil {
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
