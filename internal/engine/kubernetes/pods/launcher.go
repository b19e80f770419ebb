// Package pods launches one workload's Pods on one node, and looks at them from there. Start with Open.
//
// A launch with no edit is the user's own Pod, in the user's own namespace. Any edit makes it a Pod in sandvet's, since
// the user's admission is there to refuse just that.
package pods

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Plan is one workload, as any node is told of it.
type Plan struct {
	// Class has no builds of the runtime if the lock pins none.
	Class        *spec.Class
	RuntimeFiles []string
	// Pod is the user's, less what is waived. Returned is what a dry run made of it, and Spec says the same as that.
	Pod, Returned *core.Pod
	Spec          *spec.Spec
	// Variables are those of the image, by platform.
	Variables map[string][]string
	// Waived are the controls that are, and Untested those of them whose fixtures would not be about the user's Pod.
	Waived, Untested []string
}

// Site is one visit to one node.
type Site struct {
	Node, Platform string
	// Namespace is sandvet's own, and Probe the image with the guest.
	Namespace, Probe string
	// Run labels all that is made for the visit, which goes by itself after Lifetime.
	Run      string
	Lifetime time.Duration
}

// Launcher is a Plan at a Site.
type Launcher struct {
	*Visit
	plan Plan
	// byInit says that an init container brings the guest, and not an image volume.
	byInit bool
	// Found is what the first Pod showed.
	Found Found
}

// Found is empty where nobody can look at the node.
type Found struct {
	// Runtime has no build if the Pod was not on gVisor.
	Runtime runtimes.Installed
	Flags   []string
	// Pids is the node's ceiling for a Pod, or cgroup.Unknown.
	Pids int64
}

// Visit is what the launchers at one Site share. The caller must call Close.
type Visit struct {
	Site
	client *kubeapi.Client
	host   *engine.Host
	// node is nil where blind says why.
	node    *node
	blind   string
	holders holders
	// fullSince is when a Pod began to wait for room, and is nil while none is waiting.
	fullSince atomic.Pointer[time.Time]
}

// Launcher starts the workload's Pod once, to find how the guest can get in, and what the node runs it on.
func (v *Visit) Launcher(ctx context.Context, plan Plan) (*Launcher, error) {
	plan.Spec.Foreign = true
	// The first thing that a Pod runs must be what sends the first packet.
	l := &Launcher{Visit: v, plan: plan, byInit: len(plan.Returned.Spec.InitContainers) > 0}
	err := l.survey(ctx)
	if _, refused := errors.AsType[*notStarted](err); refused && !l.byInit {
		l.byInit = true
		err = l.survey(ctx)
	}
	if failure, refused := errors.AsType[*notStarted](err); refused {
		return l, verdict.HostCannot(failure.problem, failure.fix)
	}
	return l, err
}

// survey starts the user's Pod with no task, and fills in Found.
func (l *Launcher) survey(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, engine.SetUpTimeout,
		verdict.HostCannot("the Pod did not start within "+engine.SetUpTimeout.String(), fixNotStarted))
	defer cancel()
	s, err := l.prepare(engine.Request{Spec: l.plan.Spec, Runtime: &runtimes.Installed{}, Path: engine.ExecPath})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Destroy()) }()
	if err := s.Create(ctx, engine.Task{}); err != nil || l.node == nil {
		return err
	}
	seen, class := s.seen[0], l.plan.Class
	l.Found.Pids = s.nodesPids
	runsc, err := seen.RunscPath(nodeRoot)
	if runsc == "" {
		return err
	}
	// A wrapper has ended by now, so it can only be taken from where the profile says that it is.
	if len(l.plan.RuntimeFiles) > 0 {
		runsc = class.Runtime.Path
	}
	measured, err := runtimes.MeasureBelow(nodeRoot, class.Runtime.Path, runsc, l.plan.RuntimeFiles, l.host.Digests)
	if err == nil {
		l.Found.Runtime = *measured
		l.Found.Flags, err = seen.IsolationFlags()
	}
	return err
}

// Note says how the guest gets in, where that is not the usual way.
func (l *Launcher) Note() string {
	if !l.byInit || len(l.plan.Returned.Spec.InitContainers) > 0 {
		return ""
	}
	return "An init container brought the probe in, since a Pod with an image volume did not start."
}

// Host is the agent's own folder and guest.
func (l *Launcher) Host() *engine.Host { return l.host }

// Spec says the same as the user's Pod.
func (l *Launcher) Spec() *spec.Spec { return l.plan.Spec }

// Variables returns the image's variables on this node's platform.
func (l *Launcher) Variables() []string { return l.plan.Variables[l.Platform] }

// serviceVariables are set in every Pod, even with no service links.
var serviceVariables = strings.Fields(`KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT KUBERNETES_SERVICE_PORT_HTTPS
	KUBERNETES_PORT KUBERNETES_PORT_443_TCP KUBERNETES_PORT_443_TCP_PROTO KUBERNETES_PORT_443_TCP_PORT
	KUBERNETES_PORT_443_TCP_ADDR`)

// Prepare makes a sandbox's folder, and nothing in the cluster.
func (l *Launcher) Prepare(_ context.Context, request engine.Request) (engine.Sandbox, error) {
	s, err := l.prepare(request)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (l *Launcher) prepare(request engine.Request) (*sandbox, error) {
	gate, err := foreign.NewGate(request, l.Traits().Paths)
	if err != nil {
		return nil, err
	}
	contents, err := local.NewContents(l.host, request.Spec)
	if err != nil {
		gate.Close()
		return nil, err
	}
	contents.Upper = filepath.Join(contents.Run().Dir, "upper")
	s := &sandbox{Contents: contents, Gate: gate, launcher: l, volumes: map[string]string{}}
	if err := os.MkdirAll(s.Overlay(spec.ScaffoldDir), 0o700); err != nil {
		return nil, errors.Join(err, s.Destroy())
	}
	return s, nil
}
