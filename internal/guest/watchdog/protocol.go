// Package watchdog is the process that every sandbox descends from. It is pid 1 of a new pid namespace, with a mount
// table and an empty network of its own, and it starts the runtime on its supervisor's behalf.
//
// That makes clean-up the kernel's job. When the watchdog ends, for any reason, every process, mount and namespace of
// the run goes with it. It ends at once when its supervisor dies, and it kills the sandbox at the deadline even if the
// supervisor is stopped. Start is the supervisor's side, and Serve the watchdog's.
//
// The package is linked into the guest, so it must not import net or os/user.
package watchdog

import (
	"embed"
	"syscall"
	"time"
)

// Source lets a guest show that it was built from the same code as its caller.
//
//go:embed protocol.go serve_linux.go wake_linux.go
var Source embed.FS

// Command is the guest's first argument when it is to be the watchdog.
const Command = "watchdog"

// The descriptors that the watchdog inherits, after its requests on 0, its events on 1 and its log on 2.
const (
	taskStdin = 3 + iota
	taskStdout
	taskStderr
	journalLock
	firstFree
)

// Mount is a file system to mount, with nodev, in the watchdog's mount table.
type Mount struct{ Type, Target, Options string }

// Program is something for the watchdog to start.
type Program struct {
	Argv, Env []string
	// TaskStreams gives it the task's standard streams. Otherwise it writes to the watchdog's log.
	TaskStreams bool
	UID         uint32
}

// request has one field set, and gets one reply.
type request struct {
	Mount    *Mount        `json:",omitempty"`
	Spawn    *Program      `json:",omitempty"`
	Deadline time.Duration `json:",omitempty"`
	// KillAll kills and reaps every process, and lets go of the task's streams.
	KillAll bool `json:",omitempty"`
}

type eventKind string

const (
	replied eventKind = "replied"
	exited  eventKind = "exited"
	expired eventKind = "expired"
)

type event struct {
	Kind eventKind
	// Number is a pid, or in the reply to Deadline the timer's descriptor.
	Number int
	// Code is an exit status, or 128 plus a signal.
	Code int
	// Signal is the one that killed the process, if any did.
	Signal syscall.Signal
	Error  string
}
