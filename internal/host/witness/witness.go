// Package witness reads from the host what a sandbox really has, whoever started it. It writes nothing.
//
// A Sandbox says where to look, and Table.Sandboxes returns one for each that is running. A Reading is what one of
// its containers has. That is held field by field to what sandvet Declared or, where somebody else wrote the bundle,
// to the controls with Reading.Judge.
package witness

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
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
	// CheckOwnNetwork says whose the sandbox's network namespace is, if it is not its own. It is given the namespace's
	// name, such as net:[4026531840].
	CheckOwnNetwork func(namespace string) error
	// Link names the one interface that may be up there beside loopback, if any.
	Link string
	// Compare is the engine's own part of Differences.
	Compare func(reading *Reading, launch *spec.Spec) []string

	last *Reading
	held *remains
	// ownSockets has the inodes of those that are known not to have been handed in.
	ownSockets map[string]bool
	// These are set for a sandbox that was found in a Table.
	table *Table
	id    string
	isPod bool
	// later has the ID of each container that runsc has a record of in the sandbox.
	later []string
	// container is the ID of the one that Differences reads, where that is not the sandbox's first, and gofer its own.
	container, gofer string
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
		used += sys.ProcessAt(process).CPU
	}
	return used
}

// Alive reports whether any of its processes is left.
func (s *Sandbox) Alive() bool { return len(s.Processes()) > 0 }

// Ended reports whether the sandbox's own process has gone, or is on its way out. A Pod's outlives each container.
func (s *Sandbox) Ended() bool {
	return sys.ProcessAt(s.Proc).Gone || s.gofer != "" && sys.ProcessAt(s.gofer).Gone
}

// SocketIsIn reports whether the sandbox has been read, and runsc has no file for it outside a folder. Some builds put
// their socket in /run if its path would otherwise be too long.
func (s *Sandbox) SocketIsIn(folder string) bool {
	if s.last == nil {
		return false
	}
	socket := s.last.Sandbox.ControlSocketPath
	return socket == "" || strings.HasPrefix(socket, folder+"/")
}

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
