package docker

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

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// sandbox has the daemon run a container. Docker cannot create one without starting it, so the guest goes first, as a
// gate that waits for the host.
type sandbox struct {
	*local.Sandbox
	launcher *launcher
	path     engine.Path
	// onHostKernel is true for a baseline under runc.
	onHostKernel bool
	streams      engine.Streams

	id   string
	pid  int
	task engine.Task
	// sent is what the daemon was asked for.
	sent *request
	// attached is the container's own streams, and joined those of a task that was started by exec.
	attached, joined client.HijackedResponse
	// stopped is closed when the container has ended. ended is when the task has, and all its output has been passed
	// on.
	stopped, ended chan struct{}
	stopWaiting    func()
	// firstStatus is that of the container, and status that of the task.
	firstStatus, status int
	timer               *time.Timer
	overdue             atomic.Bool
	// isLost says that stopped was closed because the daemon hung up, and that the container may still be running.
	isLost bool
}

func (s *sandbox) prepare(base *local.Sandbox, streams engine.Streams) (err error) {
	s.Sandbox = base
	s.stopped, s.ended = make(chan struct{}), make(chan struct{})
	s.Seen.Processes, s.Seen.CheckOwnNetwork, s.Seen.Compare = s.processes, s.Seen.CheckNotHostNetwork, s.compare
	s.streams, err = local.Duplicate(streams)
	return errors.Join(err, s.KeepOnDisk())
}

func (s *sandbox) Create(ctx context.Context, task engine.Task) error {
	s.task = task
	maker := s.launcher.daemon.MakerFor(s.Run().Dir)
	asked, err := s.request(ctx, maker)
	if err != nil {
		return err
	}
	s.sent = asked
	if s.id, err = asked.send(ctx, maker); err != nil {
		return err
	}
	attaching, cancel := context.WithTimeout(ctx, local.CreateTimeout)
	defer cancel()
	// The client heeds no context once it has connected for this.
	s.attached, err = bounded.Call(attaching, func() (client.HijackedResponse, error) {
		answer, err := s.launcher.daemon.ContainerAttach(attaching, s.id,
			client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
		return answer.HijackedResponse, err
	})
	if err != nil {
		return err
	}
	var waiting context.Context
	waiting, s.stopWaiting = context.WithCancel(context.WithoutCancel(ctx))
	exit := s.launcher.daemon.ContainerWait(waiting, s.id,
		client.ContainerWaitOptions{Condition: container.WaitConditionNextExit})
	go s.awaitExit(exit)
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), local.CreateTimeout)
	defer cancel()
	if _, err := s.launcher.daemon.ContainerStart(starting, s.id, client.ContainerStartOptions{}); err != nil {
		// The daemon takes any name with a dot for that of a shim, and looks for it only now.
		if strings.Contains(err.Error(), "binary not installed") {
			return fmt.Errorf("%w: %w", engine.ErrUnbound, err)
		}
		return &engine.RuntimeError{Command: "start", Code: 1, HostKernel: s.onHostKernel, Output: err.Error()}
	}
	return s.findProcess(ctx)
}

func (s *sandbox) request(ctx context.Context, maker *Maker) (*request, error) {
	asked, err := requestFor(s.launcher.settings)
	if err == nil {
		asked.host.Runtime, err = s.launcher.runtimeFor(s.Spec(), s.onHostKernel)
	}
	if err != nil {
		return nil, err
	}
	added, _ := os.ReadDir(s.Overlay(spec.ScaffoldDir))
	if len(added) == 0 {
		err = s.AddGuest()
	}
	edited := s.Spec().Clone()
	err = errors.Join(err, s.BindVolumes(edited.OCI.Mounts, spec.ScaffoldDir+"/"), asked.edit(s.launcher.base, edited))
	if err != nil {
		return nil, err
	}

	lifetime := engine.SetUpTimeout + time.Duration(s.Spec().Supervision.Wall)
	config := &asked.config
	config.Labels = Labels(s.Run().ID, time.Now().Add(lifetime))
	// Anything but the guest's own mount point has to be part of the root.
	if len(added) > 1 {
		config.Image, err = maker.WithLayer(context.WithoutCancel(ctx), config.Image, s.Upper, config.Labels)
		if err != nil {
			return nil, fmt.Errorf("laying a fixture's files over the image: %w", err)
		}
	}
	config.Entrypoint = []string{spec.GuestPath, probe.GateCommand, lifetime.String()}
	if s.path == engine.StartPath {
		config.Cmd = s.task.Args
	}
	// A health check would be the image's own code, and a log would keep what a smoke command prints.
	config.Healthcheck, asked.host.LogConfig.Type = &container.HealthConfig{Test: []string{"NONE"}}, "none"
	config.OpenStdin, config.StdinOnce = true, true
	config.AttachStdin, config.AttachStdout, config.AttachStderr = true, true, true
	return asked, nil
}

func (s *sandbox) awaitExit(exit client.ContainerWaitResult) {
	s.firstStatus = engine.KilledStatus
	select {
	case result := <-exit.Result:
		s.firstStatus = int(result.StatusCode)
	case err := <-exit.Error:
		s.isLost = err != nil
	}
	close(s.stopped)
}

// hasStopped gives the daemon a moment, since it hears of a container's end after the host does.
func (s *sandbox) hasStopped(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	select {
	case <-s.stopped:
		return true
	case <-ctx.Done():
		return false
	}
}

// findProcess also makes sure that the daemon's pids are ours. A socket can lead to another machine.
func (s *sandbox) findProcess(ctx context.Context) error {
	answer, err := s.launcher.daemon.ContainerInspect(ctx, s.id, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	s.pid = answer.Container.State.Pid
	s.Seen.Proc = fmt.Sprint("/proc/", s.pid)
	ours := func(text string) bool { return strings.Contains(text, s.id) }
	membership, _ := os.ReadFile(filepath.Join(s.Seen.Proc, "cgroup"))
	if s.pid <= 1 || !ours(strings.Join(sys.ArgumentsAt(s.Seen.Proc), " ")+string(membership)) {
		if s.hasStopped(ctx) {
			return fmt.Errorf("the container ended at once, with status %d", s.firstStatus)
		}
		return verdict.HostCannot(
			"the daemon's containers are not processes of this machine, so the host can witness nothing",
			"run sandvet on the daemon's own machine, outside any container")
	}
	if s.Seen.Cgroup, err = s.launcher.host.Cgroups.GroupWhere(s.Seen.Proc, ours); err != nil {
		return err
	}
	return s.Seen.Cgroup.Remember(s.pid)
}

func (s *sandbox) Start(ctx context.Context) error {
	if err := s.SetDeadline(); err != nil {
		return s.neverStarted(err)
	}
	s.timer = time.AfterFunc(time.Duration(s.Spec().Supervision.Wall), func() {
		s.overdue.Store(true)
		_ = s.killContainer() // Kill is called again, and reports
	})
	if s.path == engine.ExecPath {
		return s.startByExec(ctx)
	}
	_, err := s.attached.Conn.Write([]byte{'\n'})
	go s.relay(s.attached, s.sent.config.Tty, func() int {
		<-s.stopped
		return s.firstStatus
	})
	return err
}

// neverStarted ends a task that no relay will, since Wait may still be called.
func (s *sandbox) neverStarted(reason error) error {
	s.status = engine.KilledStatus
	close(s.ended)
	return reason
}

// endOfInput is Control-D. A terminal's input cannot be closed, and each of these ends only one read.
const endOfInput = "\x04\x04\x04\x04"

func (s *sandbox) relay(task client.HijackedResponse, isTerminal bool, awaitStatus func() int) {
	defer close(s.ended)
	defer task.Close()
	go func() {
		_, _ = io.Copy(task.Conn, s.streams.Stdin) // a task need not read its input
		if isTerminal {
			_, _ = task.Conn.Write([]byte(endOfInput))
		} else {
			_ = task.CloseWrite()
		}
	}()
	// The supervisor counts what arrives.
	if isTerminal {
		_, _ = io.Copy(io.MultiWriter(s.streams.Stdout, s.streams.Stderr), task.Reader) // it has one stream for both
	} else {
		_, _ = stdcopy.StdCopy(s.streams.Stdout, s.streams.Stderr, task.Reader)
	}
	s.status = awaitStatus()
}

func (s *sandbox) Wait(ctx context.Context) (int, error) {
	select {
	case <-s.ended:
		return s.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *sandbox) Expired() bool { return s.Watchdog.Expired() || s.overdue.Load() }
func (s *sandbox) Kill() error   { return errors.Join(s.killContainer(), s.Watchdog.KillAll()) }

func (s *sandbox) killContainer() error {
	if s.pid <= 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), local.CreateTimeout)
	defer cancel()
	if !s.hasEnded() {
		_, _ = s.launcher.daemon.ContainerKill(ctx, s.id, client.ContainerKillOptions{}) // it may have just ended
	}
	for ; !s.hasEnded(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			return errors.New("the daemon did not end the container")
		}
	}
	return nil
}

// hasEnded asks the host if the daemon can no longer say.
func (s *sandbox) hasEnded() bool {
	select {
	case <-s.stopped:
		return !s.isLost || sys.ProcessAt(s.Seen.Proc).Gone
	default:
		return false
	}
}

// Destroy leaves the container to the run's journal, as after a crash.
func (s *sandbox) Destroy() error {
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.stopWaiting != nil {
		s.stopWaiting()
	}
	for _, connection := range []client.HijackedResponse{s.attached, s.joined} {
		if connection.Conn != nil {
			connection.Close()
		}
	}
	s.streams.Close()
	return s.Sandbox.Destroy()
}

// StartCanary gives the host's own pid, since that is the namespace that a container can share.
func (s *sandbox) StartCanary(request probe.Request, uid uint32) (engine.Canary, error) {
	canary, err := s.Sandbox.StartCanary(request, uid)
	canary.Pid = s.Watchdog.HostPid(canary.Pid)
	return canary, err
}

// processes returns what the container's shim has started, and all below that.
func (s *sandbox) processes() []string {
	shim := sys.ParentOf(s.pid)
	if shim <= 1 {
		return nil
	}
	return witness.ProcessesUnderShim(fmt.Sprint("/proc/", shim), s.id)
}

// LauncherNetwork is the namespace that Docker made for the container: with the host's network stack, that is where a
// task's packets go. The daemon's own is never used.
func (s *sandbox) LauncherNetwork() string { return s.Seen.Proc + "/ns/net" }
