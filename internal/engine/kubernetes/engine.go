// Package kubernetes is the engine that launches a user's own Pod, on each node of a cluster. This package is the
// coordinator's half, and needs only the API. Start with Engine.Launchers, and then Engine.Visit. The half that runs
// on a node is package pods.
package kubernetes

import (
	"context"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Name is what reports call this engine.
const Name = target.Kubernetes

// Nodes says how to visit them. Each field may be left empty.
type Nodes struct {
	// Selector narrows the run to a sample.
	Selector string
	// Parallel is how many are visited at once, and Timeout how long each may take.
	Parallel int
	Timeout  time.Duration
}

// The defaults for Nodes.
const (
	DefaultParallel = 10
	DefaultTimeout  = 15 * time.Minute
)

// Settings are set before Connect.
type Settings struct {
	kubeapi.Options
	// Namespace replaces that of the user's Pods.
	Namespace string
	Nodes     Nodes
	Pins      lockfile.Cluster
	// Variables returns those of an image, by platform.
	Variables func(ctx context.Context, image string) (map[string][]string, error)
}

// Engine gives a candidate with no launcher for each Pod, since none can be launched from here.
type Engine struct {
	engine.NoService
	Settings
	client    *kubeapi.Client
	workloads map[*format.Workload]*Workload
}

// New returns the engine.
func New() engine.Engine { return &Engine{workloads: map[*format.Workload]*Workload{}} }

// Name returns Name.
func (*Engine) Name() string { return Name }

// Traits returns those of every Pod.
func (*Engine) Traits() engine.Traits { return pods.Traits() }

// ErrNoPins means that the lock has no agent.
var ErrNoPins = verdict.HostCannot("the lock pins no agent for a cluster",
	"run `sandvet cluster init --registry REPOSITORY`, apply what it prints, and commit sandvet.lock")

// Connect reads the kubeconfig.
func (e *Engine) Connect(context.Context) (err error) {
	if e.client, err = kubeapi.New(e.Options); err == nil && e.Pins.Agent == "" {
		return ErrNoPins
	}
	return err
}

// Client is nil until Connect has read the kubeconfig.
func (e *Engine) Client() *kubeapi.Client { return e.client }

// Describe names the cluster. The machine that asks it is of no interest.
func (e *Engine) Describe(machine *verdict.Machine) {
	*machine = verdict.Machine{}
	if e.client != nil {
		machine.Name = e.client.Server
	}
}

// Running refuses, since the API does not say what a sandbox has.
func (*Engine) Running(context.Context) ([]running.Container, error) {
	return nil, verdict.BadUsage("an audit reads one host, and needs no engine to find its Pods",
		"run it on the node, with no --engine")
}
