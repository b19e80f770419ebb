package docker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/moby/moby/client"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/format"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

const shmPath = "/dev/shm"

// launcher is one user's container, in one daemon.
type launcher struct {
	host     *engine.Host
	daemon   *Daemon
	settings *dockerformat.Container
	// base is the spec that says the same as settings.
	base  *spec.Spec
	class *spec.Class
	// roundedFrom is the quota in settings, where the daemon gives a larger one.
	roundedFrom int64
	// unwaived applies the target's waivers to what the witness sees.
	unwaived func(seen verdict.Subject) []verdict.Consequence
}

// newLauncher returns the launcher for a workload that passes every control that Docker has a field for.
func newLauncher(host *engine.Host, daemon *Daemon, workload *format.Workload, class *spec.Class) (*launcher, error) {
	settings := dockerformat.Of(workload)
	asked, err := requestFor(settings)
	if err != nil {
		return nil, err
	}
	base := workload.Specs()[0]
	// Flags are added to the runtime that has this name. The budgets are for our own probes.
	base.Runtime, base.Supervision = spec.Runtime{Path: asked.host.Runtime}, class.Limits.Supervision
	base.OCI.Process.Rlimits = asked.rlimits()
	cpu := base.Resources().CPU
	quota := witness.QuotaOf(cgroup.Limits{Quota: *cpu.Quota, Period: int64(cmp.Or(*cpu.Period, spec.CPUPeriod))})
	made := &launcher{host: host, daemon: daemon, settings: settings, class: class}
	if rounded := witness.RoundLikeSystemd(quota); daemon.info.CgroupDriver == "systemd" && rounded != quota {
		made.roundedFrom, quota = quota, rounded
	}
	base.SetQuota(quota)
	made.base = base.Clone()
	return made, nil
}

// addOwnShm puts the /dev/shm that Docker gives by itself in the spec, so that it is filled like any other mount.
func (l *launcher) addOwnShm(created *dockerformat.Container) {
	size, _ := created.Last("shm-size").Bytes()
	isShm := func(mount specs.Mount) bool { return mount.Destination == shmPath }
	if size > 0 && slices.Contains(l.Traits().OwnMounts, shmPath) && !slices.ContainsFunc(l.base.OCI.Mounts, isShm) {
		l.base.OCI.Mounts = append(l.base.OCI.Mounts,
			spec.Writable{Path: shmPath, Kind: spec.Tmpfs, Size: spec.Size(size)}.Mount())
	}
}

func (l *launcher) Host() *engine.Host { return l.host }
func (l *launcher) Spec() *spec.Spec   { return l.base }

func (l *launcher) Prepare(ctx context.Context, request engine.Request) (engine.Sandbox, error) {
	gate, err := foreign.NewGate(request, l.Traits().Paths)
	if err != nil {
		return nil, err
	}
	s := &sandbox{Gate: gate, launcher: l, stopped: make(chan struct{})}
	if _, err := local.Prepare(ctx, l.host, request, l.services(), s.prepare); err != nil {
		gate.Close()
		return nil, err
	}
	return s, nil
}

// services is the journal's entry for the daemon.
func (l *launcher) services() map[string]string {
	return map[string]string{Name: l.daemon.DaemonHost()}
}

// withUnstarted has the daemon make the user's container, calls use with its ID, and removes it. It is never started.
func (l *launcher) withUnstarted(ctx context.Context, use func(id string) error) (err error) {
	asked, err := requestFor(l.settings)
	if err != nil {
		return err
	}
	run, err := l.host.State.NewRun()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Remove()) }()
	journal, err := run.Journal(ctx, nil, l.services())
	if err != nil {
		return err
	}
	journal.Close()
	asked.config.Entrypoint = []string{"never-started"}
	asked.config.Labels = Labels(run.ID, time.Now().Add(image.DefaultPullTimeout))
	id, err := asked.send(ctx, &Maker{daemon: l.daemon, dir: run.Dir})
	if err != nil {
		return err
	}
	return use(id)
}

// asCreated returns what `docker inspect` says of the user's container.
func (l *launcher) asCreated(ctx context.Context) (inspected *document.Node, err error) {
	err = l.withUnstarted(ctx, func(id string) error {
		answer, err := l.daemon.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
		if err == nil {
			inspected, err = document.FromJSON(answer.Raw)
		}
		return err
	})
	return inspected, err
}

// ImageChanges compares the files that the daemon gives a container with the layers of its image.
func (l *launcher) ImageChanges(ctx context.Context) (paths []string, err error) {
	err = l.withUnstarted(ctx, func(id string) error {
		paths, err = l.daemon.imageChanges(ctx, l.settings.Image(), id)
		return err
	})
	return paths, err
}
