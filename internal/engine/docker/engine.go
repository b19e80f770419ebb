// Package docker is the engine that launches a user's own container, through a Docker daemon on this machine. Start
// with Engine.Launchers.
package docker

import (
	"context"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/format"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Name is what reports and journals call this engine.
const Name = target.Docker

// Engine launches each target that is a Docker container.
type Engine struct {
	// daemon is nil until Connect or Running has worked.
	daemon *Daemon
	client *clientSettings
}

// New returns the engine.
func New() engine.Engine { return &Engine{} }

// Name returns Name.
func (*Engine) Name() string { return Name }

// Connect reaches the daemon, and removes what earlier runs left past their deadline.
func (e *Engine) Connect(ctx context.Context) (err error) {
	if err := state.RequireRoot(); err != nil {
		return err
	}
	if e.daemon, err = e.connect(ctx); err != nil {
		return err
	}
	if _, err := e.daemon.Sweep(ctx); err != nil {
		return verdict.HostCannot("cannot remove a container that an earlier run left: "+err.Error(),
			"remove what is holding it, and run `sandvet reconcile --engine docker`")
	}
	return nil
}

// RuntimePath returns the daemon's program for a runtime, which need not be on anybody's PATH.
func (e *Engine) RuntimePath(name string) (path string) {
	if e.daemon != nil {
		path, _ = e.daemon.Runtime(name)
	}
	return path
}

// Describe gives the daemon's version.
func (e *Engine) Describe(machine *verdict.Machine) {
	if e.daemon != nil {
		machine.Docker = e.daemon.info.ServerVersion
	}
}

// Sweep removes what is past its deadline. It goes by the labels, so the run may have had another state folder.
func (*Engine) Sweep(ctx context.Context) ([]string, error) {
	daemon, err := Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer daemon.Close()
	return daemon.Sweep(ctx)
}

// Close removes the images that were pulled.
func (e *Engine) Close() {
	if e.daemon != nil {
		e.daemon.removePulled()
	}
}

// Launchers returns a candidate for each of the class's targets that Docker launches, or else one for the class itself.
func (e *Engine) Launchers(ctx context.Context, class *engine.Class) (candidates []engine.Candidate, err error) {
	var containers []*candidate
	unreadable := false
	for _, each := range class.Targets {
		unreadable = unreadable || verdict.AnyProblem(each.Inputs)
		for _, workload := range each.Workloads {
			if target.EngineOf(workload) == Name {
				containers = append(containers, e.newCandidate(class, workload, each.Waivers))
			}
		}
	}
	if len(containers) == 0 && !unreadable {
		own := rendered(class)
		own.Notes = []string{"Your own launcher was not tested: this is the class as `sandvet render --as " +
			"docker` gives it. To test yours, and to waive what Docker cannot do, name its Compose file or " +
			"`docker run` line under `targets`."}
		containers = append(containers, e.newCandidate(class, own, nil))
	}
	for _, each := range containers {
		if err := each.setUp(ctx); err != nil {
			return nil, err
		}
		candidates = append(candidates, each.Candidate)
	}
	return candidates, nil
}

// rendered returns the class as `render --as docker` gives it.
func rendered(class *engine.Class) *format.Workload {
	settings := dockerformat.ContainerFor(class.Policy, class.Subject.Position)
	return dockerformat.NewWorkload(class.Policy.Name, format.DockerRun, class.Subject.Position, settings)
}
