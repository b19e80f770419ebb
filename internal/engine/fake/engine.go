// Package fake is an engine for tests of verdicts, retries and receipts. It starts no process and needs no root: a task
// is a goroutine, which answers a probe as a kernel with that spec would. It shows nothing about any real runtime, and
// no command can choose it. Start with New.
package fake

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
)

// Name is the fake's.
const Name = "fake"

// Engine is honest until a test sets one of its fields.
type Engine struct {
	engine.NoService
	// Has are its traits.
	Has engine.Traits
	// Targets has it launch each of a class's targets, and not the class itself.
	Targets bool

	// Tamper is a runtime that changes what it was given. It is never called for a baseline on the host's kernel.
	Tamper func(launch *spec.Spec, path engine.Path)
	// Impostor makes every task a process of the host.
	Impostor bool
	// Unpinned is asked at each look at a sandbox's programs. DiesLate, asked at each task's end, fails it.
	Unpinned, DiesLate func() bool
	// FailCreate, FailRead and FailDestroy, if set, are asked about each sandbox.
	FailCreate, FailRead, FailDestroy func(args []string) error
	// FailStart is what Start returns, with the set-up's deadline past. NoDeadline has it keep none for the task.
	FailStart  error
	NoDeadline bool
	// Program plays each command that is not a probe, and returns its exit status. With none, that is 0.
	Program func(ctx context.Context, process *Process) int

	mutex   sync.Mutex
	started [][]string
}

// New returns one with the start path alone, and every trait that it can play but engine.Share. So each probe has a
// sandbox of its own, which a test can single out.
func New() *Engine {
	traits := engine.Complete()
	traits.Abilities &^= engine.Broker | engine.Restore | engine.Share
	traits.Words = engine.Words{Title: "The fake", Exec: "`fake exec`"}
	return &Engine{Has: traits}
}

// Name returns Name.
func (*Engine) Name() string { return Name }

// Traits returns Has.
func (e *Engine) Traits() engine.Traits { return e.Has }

// Started returns the command of each task that was started, in order.
func (e *Engine) Started() [][]string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return slices.Clone(e.started)
}

// Launchers gives a target the class's own spec, since only the way that it is reported is under test.
func (e *Engine) Launchers(ctx context.Context, class *engine.Class) (candidates []engine.Candidate, err error) {
	own := engine.Candidate{Subject: class.Subject}
	if class.MayLaunch() {
		host, err := class.OpenHost(ctx)
		if err == nil {
			own.Launcher = e.Launcher(host, class.Spec)
			own.Image, err = class.Unpack(ctx)
		}
		if err := own.KeepHostProblem(err); err != nil {
			return nil, err
		}
	}
	if !e.Targets {
		return []engine.Candidate{own}, nil
	}
	for _, target := range class.Targets {
		for i, workload := range target.Workloads {
			each := own
			each.Workload, each.Subject = workload, target.Subjects[i]
			each.Subject.Mutations, each.Subject.HostProblem = own.Subject.Mutations, own.Subject.HostProblem
			each.Subject.Runtime = own.Subject.Runtime
			candidates = append(candidates, each)
		}
	}
	return candidates, nil
}

type launcher struct {
	engine *Engine
	host   *engine.Host
	base   *spec.Spec
}

// Launcher returns the launcher for a spec.
func (e *Engine) Launcher(host *engine.Host, base *spec.Spec) engine.Launcher {
	return &launcher{e, host, base}
}

func (l *launcher) Traits() engine.Traits { return l.engine.Has }
func (l *launcher) Host() *engine.Host    { return l.host }
func (l *launcher) Spec() *spec.Spec      { return l.base }

// NewHost makes a state folder in dir, with a guest that is never run. It needs no root.
func NewHost(dir string) (*engine.Host, error) {
	opened, err := state.OpenAsAnyUser(dir, nil)
	if err != nil {
		return nil, err
	}
	program := []byte("the fake's guest")
	host := &engine.Host{
		State: opened, Cgroups: &cgroup.Hierarchy{}, Digests: runtimes.NewDigests(nil),
		Guest: guest.Installed(opened, spec.DigestOf(program)),
	}
	return host, os.WriteFile(host.Guest.Path, program, 0o600)
}

// User returns a user for a class on the fake. Only root can give a task's files to anybody but itself.
func User() specs.User {
	if os.Geteuid() == 0 {
		return specs.User{UID: 10001, GID: 10001}
	}
	return specs.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
}
