// Package engines lists the engines. It is the one place that names them all.
package engines

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/verdict"
)

// all lists every engine. The first is the default. A cluster's is last, so that all that this host lacks is known
// before any node is visited, and a class with both kinds of target is described by what was measured here.
var all = []func() engine.Engine{
	oci.New,
	docker.New,
	kubernetes.New,
}

// Names lists the engines' names.
func Names() (names []string) {
	for _, newEngine := range all {
		names = append(names, newEngine().Name())
	}
	return names
}

// Default is the name of the engine for a class that has no target to launch.
func Default() string { return Names()[0] }

// New returns the engine with this name. An empty one is Default.
func New(name string) (engine.Engine, error) {
	index := slices.Index(Names(), cmp.Or(name, Default()))
	if index < 0 {
		return nil, verdict.BadUsage(fmt.Sprintf("there is no engine %q", name), document.Suggest(name, Names()))
	}
	return all[index](), nil
}

// RunningAnywhere lists the containers of each engine that it finds on this host.
func RunningAnywhere(ctx context.Context) ([]running.Container, error) {
	table := witness.ReadTable()
	containers, err := docker.RunningAnywhere(ctx, table)
	return append(containers, running.Monitored(table)...), err
}

// OpenState opens a state folder so that it can remove what a run of any engine left.
func OpenState(path string) (*state.Dir, error) {
	removers := map[string]state.Remover{}
	for _, newEngine := range all {
		each := newEngine()
		removers[each.Name()] = each.RemoveRun
	}
	return state.Open(path, removers)
}

// OpenHost is engine.OpenHost for the state folder at a path.
func OpenHost(ctx context.Context, statePath string, digests *runtimes.Digests) (*engine.Host, error) {
	dir, err := OpenState(statePath)
	if err != nil {
		return nil, err
	}
	return engine.OpenHost(ctx, dir, digests)
}
