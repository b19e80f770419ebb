// Package witness reads from the host what a sandbox really has, whoever started it. It writes nothing.
//
// A Sandbox says where to look, and Table.Sandboxes returns one for each that is running. A Reading is what one of
// its containers has. Declared.Differences compares a reading, field by field, with what sandvet wrote. Where somebody
// else wrote the bundle, Reading.Judge runs the controls on it.
package witness

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Sandbox says where to look. Whoever started the sandbox fills it in.
type Sandbox struct {
	// Proc is the /proc folder of the sandbox's process. Processes lists the folder of each process of the runtime.
	Proc      string
	Processes func() []string
	Cgroup    *cgroup.Group
	Digests   *runtimes.Digests
	// CheckOwnNetwork returns an error if the sandbox shares its network namespace. It is given the namespace's name,
	// such as net:[4026531840].
	CheckOwnNetwork func(namespace string) error
	// Link names the one interface that may be up beside loopback, if any.
	Link string
	// Compare is the engine's own part of Differences.
	Compare func(reading *Reading, launch *spec.Spec) []string

	host host
	// container is the ID of the container to read. If it is empty, the sandbox's first container is read.
	container string
	// gofer is the /proc folder of that container's gofer, if FindContainer found it.
	gofer string
	// fromAgent says that a node's agent is reading, which has no right to enter a network namespace.
	fromAgent, isPod bool

	last    *Reading
	remains *remains
	// ownSockets has the inode of each socket that is known not to have been handed in.
	ownSockets map[string]bool
}

// Limits returns the limits of the sandbox's cgroup.
func (s *Sandbox) Limits() cgroup.Limits { return s.Cgroup.Limits() }

// Counters returns the counters of the sandbox's cgroup.
func (s *Sandbox) Counters() cgroup.Counters { return s.Cgroup.Counters() }

// CPU returns the time that the sandbox has used. If it has no cgroup of its own, its processes are added up.
func (s *Sandbox) CPU() time.Duration {
	if used := s.Cgroup.CPU(); used >= 0 {
		return used
	}
	var used time.Duration
	for _, process := range s.Processes() {
		used += sys.ProcessAt(process).CPU
	}
	return used
}

// Alive reports whether any process of the sandbox is left.
func (s *Sandbox) Alive() bool { return len(s.Processes()) > 0 }

// Ended reports whether the sandbox's process, or the gofer of a Pod's container, has exited or is exiting.
func (s *Sandbox) Ended() bool { return isGone(s.Proc) || s.gofer != "" && isGone(s.gofer) }

// SocketIsIn reports whether the sandbox has been read, and has no control socket outside a folder. Some builds put
// their socket in /run if its path would otherwise be too long.
func (s *Sandbox) SocketIsIn(folder string) bool {
	return s.last != nil && strings.HasPrefix(cmp.Or(s.last.Sandbox.ControlSocketPath, folder+"/"), folder+"/")
}

// HostProcesses counts the host's processes that have this text in their arguments.
func (s *Sandbox) HostProcesses(text string) (count int) {
	for _, folder := range s.host.processFolders() {
		if command, err := sys.ReadFile(folder + "/cmdline"); err == nil && bytes.Contains(command, []byte(text)) {
			count++
		}
	}
	return count
}
