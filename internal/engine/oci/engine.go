// Package oci is sandvet's own launcher: the watchdog starts an OCI runtime on a bundle that we write. It is the engine
// behind `sandvet run`.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Name is what reports and receipts call this engine.
const Name = "oci"

// Engine launches each class from its own spec.
type Engine struct{ engine.NoService }

// New returns the engine.
func New() engine.Engine { return Engine{} }

// Name returns Name.
func (Engine) Name() string { return Name }

// Launchers returns one, for the class itself.
func (Engine) Launchers(ctx context.Context, class *engine.Class) ([]engine.Candidate, error) {
	candidate := engine.Candidate{Subject: class.Subject}
	if !class.MayLaunch() {
		return []engine.Candidate{candidate}, nil
	}
	host, err := class.OpenHost(ctx)
	if err == nil {
		err = requireAble(host, class.Spec)
	}
	if err == nil {
		candidate.Launcher = NewLauncher(host, class.Spec)
		candidate.Image, err = class.Unpack(ctx)
	}
	err = candidate.KeepHostProblem(err)
	return []engine.Candidate{candidate}, err
}

type launcher struct {
	host *engine.Host
	base *spec.Spec
}

// NewLauncher returns the launcher for a spec.
func NewLauncher(host *engine.Host, base *spec.Spec) engine.Launcher { return &launcher{host, base} }

func (l *launcher) Host() *engine.Host { return l.host }
func (l *launcher) Spec() *spec.Spec   { return l.base }

func (l *launcher) Prepare(ctx context.Context, request engine.Request) (engine.Sandbox, error) {
	prepared, err := l.prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	return prepared, nil
}

func (l *launcher) prepare(ctx context.Context, request engine.Request) (*sandbox, error) {
	if cmp.Or(request.Path, engine.StartPath) != engine.StartPath {
		return nil, engine.CannotExpress("the path " + string(request.Path))
	}
	if err := requireAble(l.host, request.Spec); err != nil {
		return nil, err
	}
	s := &sandbox{launcher: l, runtime: request.Runtime}
	if err := s.noteStreams(request.Streams); err != nil {
		return nil, err
	}
	_, err := local.Prepare(ctx, l.host, request, nil, s.prepare)
	return s, err
}

// requireAble finds what would stop the runtime half way, before anything is touched.
func requireAble(host *engine.Host, launch *spec.Spec) error {
	if id := launch.Process().User.UID; !sys.HasUser(id) {
		return verdict.HostCannot(fmt.Sprintf("this user namespace has no uid %d for the task", id),
			"run sandvet as the machine's own root; rootless containers are not supported")
	}
	return host.Cgroups.RequireRoom()
}

// Rehearse does all that a launch does short of starting a runtime.
func Rehearse(ctx context.Context, host *engine.Host, launch *spec.Spec) error {
	nothing, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer nothing.Close()
	streams := engine.Streams{Stdin: nothing, Stdout: nothing, Stderr: nothing}
	s, err := (&launcher{host: host}).prepare(ctx, engine.Request{Spec: launch, Streams: streams})
	if err != nil {
		return err
	}
	if err = s.mountRoot(host.State.Path(state.Guests)); err != nil {
		err = verdict.HostCannot(err.Error(),
			"load the overlay module, and keep the state folder on a local file system")
	}
	return errors.Join(err, s.Destroy())
}
