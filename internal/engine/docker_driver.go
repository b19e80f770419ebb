package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// dockerDriver has a daemon run the sandbox. Docker cannot create one without starting it, so the guest goes first, as
// a gate that waits for the host.
type dockerDriver struct {
	*Sandbox
	*dockerLaunch
	streams Streams

	id   string
	args []string
	// attached is the container's own streams.
	attached client.HijackedResponse
	// stopped is closed when the container has ended, and ended when the task has, and its output has all been passed on.
	stopped, ended chan struct{}
	status         int
	timer          *time.Timer
	overdue        atomic.Bool
}

func (d *dockerDriver) prepare(streams Streams) (err error) {
	d.stopped, d.ended = make(chan struct{}), make(chan struct{})
	// The daemon does not share the watchdog's mount table, so these are on the host's own disk.
	for _, name := range []string{"upper", "volumes"} {
		err = errors.Join(err, state.Mkdir(filepath.Join(d.Run.Dir, name), 0o700))
	}
	var failures [3]error
	d.streams.Stdin, failures[0] = sys.Duplicate(streams.Stdin)
	d.streams.Stdout, failures[1] = sys.Duplicate(streams.Stdout)
	d.streams.Stderr, failures[2] = sys.Duplicate(streams.Stderr)
	return errors.Join(append(failures[:], err)...)
}

func (d *dockerDriver) overlay(path string) string { return filepath.Join(d.Run.Dir, "upper", path) }

// makeVolume has no size. Only our own probes write to one, and they stop by themselves.
func (d *dockerDriver) makeVolume(name string, _ spec.Size) (source, fromHost string, err error) {
	folder, user := filepath.Join(d.Run.Dir, "volumes", name), d.Spec.Process().User
	return folder, folder, errors.Join(state.Mkdir(folder, 0o755), os.Chown(folder, int(user.UID), int(user.GID)))
}

func (d *dockerDriver) create(ctx context.Context, task Task) error {
	d.args = task.Args
	maker := d.daemon.MakerFor(d.Run.Dir)
	asked, err := d.request(ctx, maker)
	if err != nil {
		return err
	}
	if d.id, err = asked.send(ctx, maker); err != nil {
		return err
	}
	attached, err := d.daemon.ContainerAttach(ctx, d.id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return err
	}
	d.attached = attached.HijackedResponse
	exit := d.daemon.ContainerWait(context.WithoutCancel(ctx), d.id, client.ContainerWaitOptions{Condition: container.WaitConditionNextExit})
	go d.awaitExit(exit)
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), createPatience)
	defer cancel()
	if _, err := d.daemon.ContainerStart(starting, d.id, client.ContainerStartOptions{}); err != nil {
		return &RuntimeError{Command: "start", Code: 1, HostKernel: d.onHostKernel, Output: err.Error()}
	}
	return d.findProcess(ctx)
}

func (d *dockerDriver) request(ctx context.Context, maker *docker.Maker) (*request, error) {
	asked, err := requestFor(d.settings)
	if err == nil {
		asked.host.Runtime, err = d.runtimeFor(d.Spec, d.onHostKernel)
	}
	if err != nil {
		return nil, err
	}
	props, _ := os.ReadDir(d.overlay(spec.ScaffoldDir))
	if len(props) == 0 {
		err = d.AddGuest()
	}
	edited := d.Spec.Clone()
	if err = errors.Join(err, d.bindVolumes(edited.OCI.Mounts, spec.ScaffoldDir+"/"), asked.edit(d.base, edited)); err != nil {
		return nil, err
	}
	lifetime := setUpAllowance + time.Duration(d.Spec.Supervision.Wall)
	config := &asked.config
	config.Labels = docker.Labels(d.Run.ID, time.Now().Add(lifetime))
	// Anything but the guest's own mount point is a prop that has to be part of the root.
	if len(props) > 1 {
		if config.Image, err = maker.WithLayer(context.WithoutCancel(ctx), config.Image, d.overlay("/"), config.Labels); err != nil {
			return nil, fmt.Errorf("laying a prop over the image: %w", err)
		}
	}
	if config.Entrypoint = []string{spec.GuestPath, probe.GateCommand, lifetime.String()}; d.path == StartPath {
		config.Cmd = d.args
	}
	// A health check would be the image's own code, and a log would keep what a smoke command prints.
	config.Healthcheck, asked.host.LogConfig.Type = &container.HealthConfig{Test: []string{"NONE"}}, "none"
	config.OpenStdin, config.StdinOnce, config.AttachStdin, config.AttachStdout, config.AttachStderr = true, true, true, true, true
	return asked, nil
}

func (d *dockerDriver) awaitExit(exit client.ContainerWaitResult) {
	status := killedStatus
	select {
	case result := <-exit.Result:
		status = int(result.StatusCode)
	case <-exit.Error: //nolint:errcheck // however the daemon was lost, the container counts as killed
	}
	if d.path == StartPath {
		d.status = status
	}
	close(d.stopped)
}

const killedStatus = 137

// findProcess also makes sure that the daemon's pids are ours. A socket can lead to another machine.
func (d *dockerDriver) findProcess(ctx context.Context) error {
	answer, err := d.daemon.ContainerInspect(ctx, d.id, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	if d.pid = answer.Container.State.Pid; d.pid <= 1 {
		return fmt.Errorf("the container ended at once, with status %d", answer.Container.State.ExitCode)
	}
	ours := func(text string) bool { return strings.Contains(text, d.id) }
	command, _ := os.ReadFile(filepath.Join(d.proc(), "cmdline"))
	membership, _ := os.ReadFile(filepath.Join(d.proc(), "cgroup"))
	if !ours(string(command) + string(membership)) {
		return verdict.HostCannot("the daemon's containers are not processes of this machine, so the host can witness nothing",
			"run sandvet on the daemon's own machine, outside any container")
	}
	if d.Cgroup, err = d.engine.Cgroups.GroupWhere(d.proc(), ours); err != nil {
		return err
	}
	// The daemon removes the cgroup as soon as it hears of the death, so we have to hear of it first.
	d.Cgroup.Remember()
	return sys.OnExit(d.pid, d.Cgroup.Remember)
}

func (d *dockerDriver) start(ctx context.Context) error {
	d.timer = time.AfterFunc(time.Duration(d.Spec.Supervision.Wall), func() {
		d.overdue.Store(true)
		_ = d.kill() // Kill is called again, and reports
	})
	if d.path == StartPath {
		_, err := d.attached.Conn.Write([]byte{'\n'})
		go d.relay(d.attached, func() { <-d.stopped })
		return err
	}
	made, err := d.daemon.ExecCreate(ctx, d.id, client.ExecCreateOptions{Cmd: d.args, AttachStdin: true, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	attached, err := d.daemon.ExecAttach(ctx, made.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	go d.relay(attached.HijackedResponse, func() {
		for d.status = killedStatus; ; time.Sleep(5 * time.Millisecond) {
			if process, err := d.daemon.ExecInspect(ctx, made.ID, client.ExecInspectOptions{}); err != nil {
				return
			} else if !process.Running {
				d.status = process.ExitCode
				return
			}
		}
	})
	return nil
}

func (d *dockerDriver) relay(task client.HijackedResponse, awaitStatus func()) {
	defer close(d.ended)
	defer task.Close()
	go func() {
		_, _ = io.Copy(task.Conn, d.streams.Stdin) // a task need not read its input
		_ = task.CloseWrite()
	}()
	_, _ = stdcopy.StdCopy(d.streams.Stdout, d.streams.Stderr, task.Reader) // the supervisor counts what arrives
	awaitStatus()
}

func (d *dockerDriver) wait(ctx context.Context) (int, error) {
	select {
	case <-d.ended:
		return d.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (d *dockerDriver) expired() bool { return d.overdue.Load() }

func (d *dockerDriver) kill() error {
	if d.pid <= 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), createPatience)
	defer cancel()
	select {
	case <-d.stopped:
	default:
		_, _ = d.daemon.ContainerKill(ctx, d.id, client.ContainerKillOptions{}) // it may have just ended
	}
	select {
	case <-d.stopped:
		return nil
	case <-ctx.Done():
		return errors.New("the daemon did not end the container")
	}
}

// destroy leaves the container to the run's journal, as after a crash.
func (d *dockerDriver) destroy() {
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.attached.Conn != nil {
		d.attached.Close()
	}
	for _, stream := range []*os.File{d.streams.Stdin, d.streams.Stdout, d.streams.Stderr} {
		stream.Close()
	}
}

func (d *dockerDriver) proc() string { return fmt.Sprint("/proc/", d.pid) }

// processes returns what the container's shim has started, and all below that.
func (d *dockerDriver) processes() []string {
	shim := sys.ParentOf(d.pid)
	if shim <= 1 {
		return nil
	}
	var folders []string
	for _, pid := range sys.Descendants(shim) {
		folders = append(folders, fmt.Sprint("/proc/", pid))
	}
	return folders
}

// launcherNetwork is the namespace that Docker made for the container: with the host's network stack, that is where a
// task's packets go. The daemon's own is never used.
func (d *dockerDriver) launcherNetwork() string { return d.proc() + "/ns/net" }

func (d *dockerDriver) sharedNetwork(string) error {
	for _, outside := range []string{"/proc/self/ns/net", fmt.Sprintf("/proc/%d/ns/net", sys.ParentOf(d.pid))} {
		if sameNamespace(outside, d.launcherNetwork()) {
			return errors.New("the sandbox is in the host's network namespace")
		}
	}
	return nil
}
