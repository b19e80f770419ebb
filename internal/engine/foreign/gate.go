// Package foreign is for an engine whose sandboxes another program starts, such as a Docker daemon or a kubelet. A Gate
// holds the task until Start and keeps its deadline, an Editor carries a fixture's edits over, a Comparison holds a
// sandbox to what was asked for, and NoteWaived says which of the user's settings must not be launched.
package foreign

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
)

// OpenSignal is what the guest must read on its standard input before it runs the task on engine.StartPath.
const OpenSignal = "\n"

// Gate gives a sandbox its Wait and Expired. The other program cannot create a sandbox without starting it, so the
// guest runs first, and holds the task back while the host looks. The caller must call Close.
type Gate struct {
	Path engine.Path
	// OnHostKernel is true for a baseline that runs without gVisor.
	OnHostKernel bool
	// Streams are the gate's own copies of the task's.
	Streams engine.Streams
	// Task is set by Hold.
	Task engine.Task

	launch  *spec.Spec
	overdue atomic.Bool
	// ended is closed when the task has ended and all its output has been passed on. Then status is set.
	ended    chan struct{}
	status   int
	cleanups []func()
}

// NewGate returns the gate for a request, which must be for one of these paths.
func NewGate(request engine.Request, paths []engine.Path) (*Gate, error) {
	path := cmp.Or(request.Path, engine.StartPath)
	if !slices.Contains(paths, path) {
		return nil, engine.CannotExpress(fmt.Sprint("the path ", path))
	}
	g := &Gate{Path: path, OnHostKernel: request.Runtime.HostKernel, ended: make(chan struct{})}
	if request.Streams == (engine.Streams{}) {
		return g, nil // the sandbox is only to be looked at
	}
	var err error
	if g.Streams, err = local.Duplicate(request.Streams); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Hold puts a task behind the gate, with the deadline of its spec. It is the first step of Create.
func (g *Gate) Hold(task engine.Task, launch *spec.Spec) { g.Task, g.launch = task, launch }

// Lifetime is how long the guest lives, even if this process dies. The sandbox ends with the guest.
func (g *Gate) Lifetime() time.Duration {
	return engine.SetUpTimeout + time.Duration(g.launch.Supervision.Wall)
}

// Command returns the sandbox's first process, and its arguments. On engine.ExecPath there are none: the guest only
// waits, and the engine starts the task beside it.
func (g *Gate) Command() (guest, args []string) {
	guest = []string{spec.GuestPath, probe.GateCommand, g.Lifetime().String()}
	if g.Path == engine.ExecPath {
		return guest, nil
	}
	return guest, g.Task.Args
}

// Relay passes a task's streams on until the task ends, and returns its exit status.
type Relay func() (status int)

// Open starts the deadline, at which it calls kill, and then calls release to let the task run. If release gives no
// relay, the task counts as killed, since Wait may follow a Start that failed.
func (g *Gate) Open(kill func() error, release func() (Relay, error)) error {
	timer := time.AfterFunc(time.Duration(g.launch.Supervision.Wall), func() {
		g.overdue.Store(true)
		_ = kill() // the supervisor calls Kill too, and reports its error
	})
	g.OnClose(func() { timer.Stop() })
	relay, err := release()
	if relay == nil {
		relay = func() int { return engine.KilledStatus }
	}
	go func() {
		defer close(g.ended)
		g.status = relay()
	}()
	return err
}

// Wait returns the task's exit status.
func (g *Gate) Wait(ctx context.Context) (int, error) {
	select {
	case <-g.ended:
		return g.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// Expired reports whether the task's deadline has passed.
func (g *Gate) Expired() bool { return g.overdue.Load() }

// OnClose adds a step to Close, such as ending a connection to the sandbox.
func (g *Gate) OnClose(cleanup func()) { g.cleanups = append(g.cleanups, cleanup) }

// Close stops the deadline, runs each step of OnClose, and closes the streams. The engine then removes the sandbox.
func (g *Gate) Close() {
	for _, cleanup := range g.cleanups {
		cleanup()
	}
	g.Streams.Close()
}
