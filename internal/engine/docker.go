package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/spec"
)

// DockerName is what reports call the engine that goes through a Docker daemon.
const DockerName = "docker"

// Path is the way that a process gets into a container.
type Path string

// The paths.
const (
	StartPath Path = "start" // it is the container's first process
	ExecPath  Path = "exec"  // it is started in a container that is already running
)

// dockerLaunch is one user's container, in one daemon.
type dockerLaunch struct {
	daemon   *docker.Daemon
	settings *platform.Docker
	// base is the spec that says the same as settings.
	base *spec.Spec
	path Path
}

// ThroughDocker returns an engine that launches a user's own container, and the spec that fixtures start from. The
// workload must pass every control that Docker has a field for.
func (e *Engine) ThroughDocker(daemon *docker.Daemon, workload *platform.Workload, class *spec.Class) (*Engine, *spec.Spec, error) {
	asked, err := requestFor(workload.Docker)
	if err != nil {
		return nil, nil, err
	}
	launch := workload.Specs()[0]
	// Flags are added to the runtime that has this name. The budgets are for our own probes.
	launch.Runtime, launch.Supervision = spec.Runtime{Path: asked.host.Runtime}, class.Limits.Supervision
	launch.OCI.Process.Rlimits = asked.rlimits()
	launch.SetQuota(QuotaOf(cgroup.Limits{Quota: *launch.Resources().CPU.Quota, Period: int64(cmp.Or(*launch.Resources().CPU.Period, spec.CPUPeriod))}))
	through := *e
	through.docker = &dockerLaunch{daemon: daemon, settings: workload.Docker, base: launch.Clone(), path: StartPath}
	return &through, through.docker.base, nil
}

// Paths lists the ways into a sandbox that this engine has.
func (e *Engine) Paths() []Path {
	if e.docker == nil {
		return nil
	}
	return []Path{StartPath, ExecPath}
}

// By returns the engine taking one of its paths.
func (e *Engine) By(path Path) *Engine {
	other := *e
	other.docker = new(*e.docker)
	other.docker.path = path
	return &other
}

// OwnMounts lists the paths on which the engine mounts something of its own into every sandbox. The controls have
// ruled out a mount of the user's there.
func (e *Engine) OwnMounts() []string {
	if e.docker == nil {
		return nil
	}
	own := []string{"/dev", "/dev/mqueue", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/sbin/docker-init", "/usr/sbin/docker-init"}
	if e.docker.settings.Last("ipc").Value != "none" {
		own = append(own, "/dev/shm")
	}
	return own
}

// OwnVariables lists those that the engine sets where the image does not.
func (e *Engine) OwnVariables() []string {
	if e.docker == nil {
		return nil
	}
	return []string{"HOSTNAME", "HOME", "PATH"}
}

// AsCreated has the daemon make the user's container, never starts it, and returns what `docker inspect` says of it.
func (e *Engine) AsCreated(ctx context.Context) (inspected *document.Node, err error) {
	asked, err := requestFor(e.docker.settings)
	if err != nil {
		return nil, err
	}
	run, err := e.State.NewRun()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, run.Remove()) }()
	journal, err := run.Journal(ctx, nil, e.docker.daemon.DaemonHost())
	if err != nil {
		return nil, err
	}
	journal.Close()
	asked.config.Entrypoint, asked.config.Labels = []string{"never-started"}, docker.Labels(run.ID, time.Now().Add(setUpAllowance))
	id, err := asked.send(ctx, e.docker.daemon.MakerFor(run.Dir))
	if err != nil {
		return nil, err
	}
	answer, err := e.docker.daemon.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return nil, err
	}
	return document.FromJSON(answer.Raw)
}

// send has the daemon create the container.
func (r *request) send(ctx context.Context, maker *docker.Maker) (id string, err error) {
	id, err = maker.Container(ctx, &r.config, &r.host)
	if errdefs.IsNotFound(err) || err != nil && strings.Contains(strings.ToLower(err.Error()), "runtime") {
		return "", fmt.Errorf("%w: %w", ErrUnbound, err)
	}
	return id, err
}

// runtimeFor returns the name under which the daemon has what a leg asks for.
func (l *dockerLaunch) runtimeFor(launch *spec.Spec, onHostKernel bool) (string, error) {
	switch name := l.daemon.RuntimeLike(launch.Runtime.Path, launch.Runtime.Flags); {
	case onHostKernel:
		return "runc", nil
	case len(launch.Runtime.Flags) == 0:
		return launch.Runtime.Path, nil
	case name == "":
		return "", fmt.Errorf("%w: the daemon has no runtime with %s", ErrUnknownFlag, strings.Join(launch.Runtime.Flags, " "))
	default:
		return name, nil
	}
}
