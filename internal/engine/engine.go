// Package engine starts launch specs with an OCI runtime or through a Docker daemon, and looks at the result from outside. Start with
// Engine.Prepare, and follow the Sandbox through Create, Start, Wait, Kill and Destroy.
package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Name is what reports and receipts call this engine.
const Name = "oci"

// RequireKnown refuses a name that is no engine's. An empty one is Name.
func RequireKnown(name string) error {
	if known := []string{Name, DockerName}; name != "" && !slices.Contains(known, name) {
		return verdict.BadUsage(fmt.Sprintf("there is no engine %q", name), document.Suggest(name, known))
	}
	return nil
}

// Engine is what all sandboxes on this host share.
type Engine struct {
	State   *state.Dir
	Cgroups *cgroup.Hierarchy
	Guest   *guest.Guest
	Digests *runtimes.Digests

	// docker is nil for the engine that starts the runtime itself.
	docker *dockerLaunch
}

// Open checks that this host can start sandboxes, and first sweeps up after any run that was killed.
func Open(ctx context.Context, stateDir string, digests *runtimes.Digests) (*Engine, error) {
	engine, err := OpenWithoutGuest(stateDir, digests)
	if err != nil {
		return nil, err
	}
	engine.Guest, err = guest.Install(ctx, engine.State)
	return engine, err
}

// OpenWithoutGuest is Open for a caller that knows which installed guest it wants.
func OpenWithoutGuest(stateDir string, digests *runtimes.Digests) (*Engine, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, err
	}
	if _, err := dir.Reconcile(); err != nil {
		return nil, verdict.HostCannot(err.Error(), "mend that, and run `sandvet reconcile`")
	}
	cgroups, err := cgroup.Detect()
	if err != nil {
		return nil, err
	}
	return &Engine{State: dir, Cgroups: cgroups, Digests: digests}, nil
}
