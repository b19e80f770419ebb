package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// sandbox has the daemon run a container, behind a gate.
type sandbox struct {
	*local.Sandbox
	*foreign.Gate
	launcher *launcher

	id  string
	pid int
	// sent is what the daemon was asked for, and attached has the container's own streams.
	sent     *request
	attached client.HijackedResponse
	// stopped is closed when the container has ended. Then exitStatus is set.
	stopped    chan struct{}
	exitStatus int
	// isLost says that stopped was closed because the daemon hung up, and that the container may still be running.
	isLost bool
}

func (s *sandbox) prepare(base *local.Sandbox) error {
	s.Sandbox = base
	s.Seen.Processes, s.Seen.CheckOwnNetwork, s.Seen.Compare = s.processes, s.Seen.CheckNotHostNetwork, s.compare
	return s.KeepOnDisk()
}

func (s *sandbox) Create(ctx context.Context, task engine.Task) (err error) {
	s.Hold(task, s.Spec())
	maker := &Maker{daemon: s.launcher.daemon, dir: s.Run().Dir}
	if s.sent, err = s.request(ctx, maker); err != nil {
		return err
	}
	if s.id, err = s.sent.send(ctx, maker); err != nil {
		return err
	}
	s.attached, err = s.attach(ctx, func(ctx context.Context) (client.HijackedResponse, error) {
		answer, err := s.launcher.daemon.ContainerAttach(ctx, s.id,
			client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
		return answer.HijackedResponse, err
	})
	if err != nil {
		return err
	}
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	s.OnClose(stopWaiting)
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
		return &engine.RuntimeError{Command: "start", Code: 1, HostKernel: s.OnHostKernel, Output: err.Error()}
	}
	return s.findProcess(ctx)
}

// request returns the user's container with the fixture's edits and files, and with the gate as its command.
func (s *sandbox) request(ctx context.Context, maker *Maker) (*request, error) {
	asked, err := requestFor(s.launcher.settings)
	if err != nil {
		return nil, err
	}
	added, _ := os.ReadDir(s.Overlay(spec.ScaffoldDir))
	if len(added) == 0 {
		err = s.AddGuest()
	}
	base, edited := s.launcher.base, s.Spec().Clone()
	if s.OnHostKernel { // runc takes the place of the runtime and its flags
		asked.host.Runtime, edited.Runtime.Path, edited.Runtime.Flags = "runc", base.Runtime.Path, base.Runtime.Flags
	}
	err = errors.Join(err, s.BindVolumes(edited.OCI.Mounts, spec.ScaffoldDir+"/"),
		asked.editor(s.launcher.daemon).Apply(base, edited))
	if err != nil {
		return nil, err
	}

	config := &asked.config
	config.Labels = Labels(s.Run().ID, time.Now().Add(s.Lifetime()))
	// Anything but the guest's own mount point has to be part of the root.
	if len(added) > 1 {
		config.Image, err = maker.WithLayer(context.WithoutCancel(ctx), config.Image, s.Upper, config.Labels)
		if err != nil {
			return nil, fmt.Errorf("laying a fixture's files over the image: %w", err)
		}
	}
	config.Entrypoint, config.Cmd = s.Command()
	// A health check would be the image's own code, and a log would keep what a smoke command prints.
	config.Healthcheck, asked.host.LogConfig.Type = &container.HealthConfig{Test: []string{"NONE"}}, "none"
	config.OpenStdin, config.StdinOnce = true, true
	config.AttachStdin, config.AttachStdout, config.AttachStderr = true, true, true
	return asked, nil
}

func (s *sandbox) awaitExit(exit client.ContainerWaitResult) {
	s.exitStatus = engine.KilledStatus
	select {
	case result := <-exit.Result:
		s.exitStatus = int(result.StatusCode)
	case err := <-exit.Error:
		s.isLost = err != nil
	}
	close(s.stopped)
}

// findProcess finds the container's process and cgroup. It checks that the daemon's pid is one of this host's, since a
// socket can lead to another machine.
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
		// The daemon hears of a container's end after the host does.
		select {
		case <-s.stopped:
			return fmt.Errorf("the container ended at once, with status %d", s.exitStatus)
		case <-time.After(5 * time.Second):
		case <-ctx.Done():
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
	return s.Open(s.killContainer, func() (foreign.Relay, error) {
		if err := s.SetDeadline(); err != nil {
			return nil, err
		}
		if s.Path == engine.ExecPath {
			return s.startByExec(ctx)
		}
		_, err := io.WriteString(s.attached.Conn, foreign.OpenSignal)
		return func() int {
			s.relay(s.attached, s.sent.config.Tty)
			<-s.stopped
			return s.exitStatus
		}, err
	})
}

func (s *sandbox) Expired() bool { return s.Watchdog.Expired() || s.Gate.Expired() }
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

// hasEnded reports whether the container has ended. It asks the host if the daemon can no longer say.
func (s *sandbox) hasEnded() bool {
	select {
	case <-s.stopped:
		return !s.isLost || sys.ProcessAt(s.Seen.Proc).Gone
	default:
		return false
	}
}

// Destroy removes the container through the run's journal, as after a crash.
func (s *sandbox) Destroy() error {
	s.Close()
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
