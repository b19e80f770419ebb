// Package engine is the boundary between what decides and what starts sandboxes. An Engine turns a class into
// Launchers, a Launcher prepares Sandboxes, and a Sandbox has a Witness. Start with Engine.
//
// Each engine is a package below this one, and a line in package engines. It must pass the tests in package enginetest.
package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Engine is one way of starting sandboxes. Each value serves one session, and its caller must call Close.
type Engine interface {
	// Name is what --engine, reports and journals call it.
	Name() string
	// Traits are those that all its launchers share. They are known before anything is asked of the host.
	Traits() Traits
	// Connect reaches whatever the engine works through. After an error, Launchers is called with a class that has that
	// as its HostProblem.
	Connect(ctx context.Context) error
	// RuntimePath returns the program that the engine itself knows under a runtime's name, or "".
	RuntimePath(name string) string
	// Launchers returns a candidate for each way that the engine launches the class. What the host lacks is no error:
	// it goes in the candidate's subject.
	Launchers(ctx context.Context, class *Class) ([]Candidate, error)
	// Describe adds what the engine knows of the machine.
	Describe(machine *verdict.Machine)

	// RemoveRun is the engine's state.Remover. It needs no Connect.
	RemoveRun(address, runDir string) error
	// Sweep removes what any run made in the engine and is past its deadline, and returns those runs' IDs. It needs no
	// Connect either.
	Sweep(ctx context.Context) ([]string, error)
	// Running lists the containers that the engine says it is running. It needs no Connect, and changes nothing.
	Running(ctx context.Context) ([]running.Container, error)
	Close()
}

// Class is what an engine is told of one class.
type Class struct {
	// Policy and Spec are the class as it is pinned.
	Policy *spec.Class
	Spec   *spec.Spec
	// Subject has the results of the class's own controls and mutations.
	Subject verdict.Subject
	// Targets leaves out those that are only read.
	Targets []*target.Target
	// SharesImage says that another class of the profile has the same one.
	SharesImage bool

	// Began is the time that waivers are judged at. PullTimeout is zero for the default.
	Began       time.Time
	PullTimeout time.Duration
	// Progress is told what is going on.
	Progress func(line string)

	// These do their work only when they are called, since not every engine needs them.
	OpenHost func(ctx context.Context) (*Host, error)
	Unpack   func(ctx context.Context) (*image.Unpacked, error)
	Layers   func(ctx context.Context) ([]string, error)
}

// MayLaunch reports whether the class passes every control, and the host lacks nothing so far.
func (c *Class) MayLaunch() bool {
	return c.Subject.HostProblem == nil && len(c.Subject.FailedControls()) == 0
}

// Candidate is one workload on one host, which is yet to be verified.
type Candidate struct {
	// Subject has the workload's controls, with its waivers, and no decision.
	Subject verdict.Subject
	// Workload is nil where the class's own spec is what is launched.
	Workload *format.Workload
	// Launcher is nil where nothing may be launched, and Subject then says why.
	Launcher Launcher
	Image    *image.Unpacked
	// Runtime is set where the engine has measured that itself.
	Runtime *runtimes.Installed
}

// PassesStatically reports whether no control objects, apart from those that the workload's format cannot show.
func (c *Candidate) PassesStatically() bool {
	return !slices.ContainsFunc(c.Subject.Controls, func(control verdict.Control) bool { return !control.Holds(false) })
}

// KeepHostProblem makes what the host lacks a result of the candidate's, and returns any other error.
func (c *Candidate) KeepHostProblem(err error) error {
	if verdict.ExitOf(err) != verdict.ExitHostCannot {
		return err
	}
	c.Subject.HostProblem, c.Launcher = verdict.FindingOf(err), nil
	return nil
}

// NoService has the methods of an Engine that works through no daemon and no cluster.
type NoService struct{}

// Connect has nothing to reach.
func (NoService) Connect(context.Context) error { return nil }

// RuntimePath knows no runtime.
func (NoService) RuntimePath(string) string { return "" }

// Describe has nothing to add.
func (NoService) Describe(*verdict.Machine) {}

// RemoveRun has nothing to remove.
func (NoService) RemoveRun(string, string) error { return nil }

// Sweep has nothing to remove.
func (NoService) Sweep(context.Context) ([]string, error) { return nil, nil }

// Running knows of nothing that the host does not show.
func (NoService) Running(context.Context) ([]running.Container, error) { return nil, nil }

// Close has nothing to give back.
func (NoService) Close() {}
