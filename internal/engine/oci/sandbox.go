package oci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

const deleteTimeout = 2 * time.Second

// sandbox has the watchdog start the runtime.
type sandbox struct {
	*local.Sandbox
	launcher *launcher
	runtime  *runtimes.Installed
	// pid is that of the sandbox's process, in the watchdog's namespace.
	pid int
	// These are set by Create.
	task     engine.Task
	written  specs.Spec
	declared witness.Declared
	root     *os.File
}

// scratch returns a path in the run's private tmpfs, as the watchdog and the runtime see it.
func (s *sandbox) scratch(names ...string) string {
	return filepath.Join(append([]string{s.Run().Dir, "scratch"}, names...)...)
}

func (s *sandbox) prepare(base *local.Sandbox) error {
	s.Sandbox = base
	s.Upper, s.MakeVolume = s.Watchdog.Path(s.scratch("upper")), s.makeVolume
	s.ServesTmpfs = s.launcher.Traits().Has(engine.HostTmpfs)
	s.Seen.Processes, s.Seen.CheckOwnNetwork, s.Seen.Compare = s.processes, s.sharedNetwork, s.compare
	if err := os.Mkdir(s.scratch(), 0o700); err != nil {
		return err
	}
	// Only the runtime and our own probes write here, and a checkpoint needs the room.
	scratch := watchdog.Mount{Type: "tmpfs", Target: s.scratch(), Options: "mode=0700,size=2g"}
	if err := s.Watchdog.Mount(scratch); err != nil {
		return err
	}
	for _, name := range []string{"upper", "work", "bundle", "bundle/rootfs", "volumes"} {
		if err := state.Mkdir(s.Watchdog.Path(s.scratch(name)), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (s *sandbox) makeVolume(name string, size spec.Size) (source, fromHost string, err error) {
	source, user := s.scratch("volumes", name), s.Spec().Process().User
	fromHost = s.Watchdog.Path(source)
	if err := os.Mkdir(fromHost, 0o700); err != nil {
		return "", "", err
	}
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=0755,uid=%d,gid=%d", size, spec.InodesFor(size), user.UID,
		user.GID)
	return source, fromHost, s.Watchdog.Mount(watchdog.Mount{Type: "tmpfs", Target: source, Options: options})
}

func (s *sandbox) Create(ctx context.Context, task engine.Task) error {
	if err := engine.RequireExpressed(local.AsBundle(s.launcher.base, s.Spec()), s.Spec()); err != nil {
		return err
	}
	s.task = task
	if err := s.writeBundle(); errors.Is(err, engine.ErrCannotExpress) {
		return err
	} else if err != nil {
		return local.CannotPrepare(err.Error())
	}
	return s.bringUp(ctx, "create")
}

// mountRoot lays the run's own overlay on an image. Runtimes write into the root that they are given, and the image
// must stay as it was unpacked.
func (s *sandbox) mountRoot(imageRoot string) error {
	if err := s.Use(imageRoot); err != nil {
		return err
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", imageRoot, s.scratch("upper"), s.scratch("work"))
	return s.Watchdog.Mount(watchdog.Mount{Type: "overlay", Target: s.scratch("bundle", "rootfs"), Options: layers})
}

// bringUp runs a command that leaves a sandbox process behind, and finds that process.
func (s *sandbox) bringUp(ctx context.Context, command string, flags ...string) error {
	pidFile := s.scratch(command + ".pid")
	flags = append(flags, "--bundle", s.scratch("bundle"), "--pid-file", pidFile)
	if err := s.command(ctx, true, command, flags...); err != nil {
		return err
	}
	text, err := sys.ReadFile(s.Watchdog.Path(pidFile))
	if err == nil {
		s.pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	if err == nil {
		s.Seen.Proc = s.Watchdog.Path("/proc/" + strconv.Itoa(s.pid))
		s.Seen.Cgroup, err = s.launcher.host.Cgroups.GroupOf(s.Seen.Proc, s.Run().ID)
	}
	if err != nil || s.pid <= 1 {
		return fmt.Errorf("the runtime's %s command succeeded, but left no sandbox process", command)
	}
	return nil
}

func (s *sandbox) Start(ctx context.Context) error {
	if err := s.SetDeadline(); err != nil {
		return err
	}
	s.Seen.KeepReadable()
	return s.command(ctx, false, "start")
}

func (s *sandbox) Wait(ctx context.Context) (int, error) { return s.Watchdog.Wait(ctx, s.pid) }
func (s *sandbox) Expired() bool                         { return s.Watchdog.Expired() }
func (s *sandbox) Kill() error                           { return s.Watchdog.KillAll() }

func (s *sandbox) CheckpointAndRestore(ctx context.Context) error {
	saved := s.scratch("checkpoint")
	if err := os.Mkdir(s.Watchdog.Path(saved), 0o700); err != nil {
		return err
	}
	if err := s.command(ctx, false, "checkpoint", "--image-path", saved); err != nil {
		return err
	}
	if _, err := s.Wait(ctx); err != nil {
		return err
	}
	if err := s.command(ctx, false, "delete", "--force"); err != nil {
		return err
	}
	return s.bringUp(ctx, "restore", "--detach", "--image-path", saved)
}

// Destroy gives the runtime its turn where it, or a wrapper, may have made something that the journal does not list. We
// rely on nothing that it does. Elsewhere that would only add a tenth to a short task's time.
func (s *sandbox) Destroy() error {
	s.Seen.Release()
	if err := s.Kill(); err == nil && s.pid != 0 && (s.runtime.HasWrapper() || !s.Seen.SocketIsIn(s.Run().Dir)) {
		ctx, cancel := context.WithTimeout(context.Background(), deleteTimeout)
		defer cancel()
		_ = s.command(ctx, false, "delete", "--force")
	}
	s.root.Close()
	return s.Sandbox.Destroy()
}

// command starts the runtime with a clean environment: one variable is enough to make runsc load another kernel.
func (s *sandbox) command(ctx context.Context, taskStreams bool, command string, flags ...string) error {
	tooSlow := fmt.Errorf("the runtime's %s command took over %s", command, local.CreateTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, local.CreateTimeout, tooSlow)
	defer cancel()
	argv := []string{s.runtime.Executable, "--root", s.scratch("runtime")}
	if s.takesGVisorFlags() {
		argv = append(argv, "--panic-log="+s.scratch(panicLog))
	}
	argv = slices.Concat(argv, s.Spec().Runtime.Flags, []string{command}, flags, []string{s.Run().ID})
	env := []string{"PATH=" + spec.SystemPath}
	pid, err := s.Watchdog.Spawn(watchdog.Program{Argv: argv, Env: env, TaskStreams: taskStreams})
	if err != nil {
		return err
	}
	code, err := s.Watchdog.Wait(ctx, pid)
	if err == nil && code != 0 {
		return &engine.RuntimeError{Command: command, Code: code, HostKernel: s.runtime.HostKernel, Output: s.Log()}
	}
	return err
}

// processes returns everything in the watchdog's namespace but itself and our canaries.
func (s *sandbox) processes() []string {
	entries, _ := sys.ReadDir(s.Watchdog.Path("/proc")) // with the watchdog gone, there are none
	var folders []string
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 && !slices.Contains(s.Canaries, pid) {
			folders = append(folders, s.Watchdog.Path("/proc/"+entry.Name()))
		}
	}
	return folders
}

// LauncherNetwork is the private namespace that the runtime is started in. To the runtime, that is the host's network.
func (s *sandbox) LauncherNetwork() string { return s.Watchdog.Proc() + "/ns/net" }

func (s *sandbox) sharedNetwork(namespace string) error {
	if witness.SameNamespace(s.LauncherNetwork(), s.Seen.Network()) {
		return errors.New("the sandbox is in its launcher's network namespace")
	}
	// Outside its pid namespace the runtime can reach a network namespace only through a mount, such as
	// /run/netns/NAME.
	mounts, err := sys.ReadFile("/proc/self/mountinfo")
	if err != nil || strings.Contains(string(mounts), " "+namespace+" ") {
		return errors.New("the sandbox joined a network namespace that already existed")
	}
	return nil
}

func (s *sandbox) TimeLeft() (time.Duration, error) { return s.Watchdog.TimeLeft() }
func (s *sandbox) Lifelines() []*os.File            { return []*os.File{s.Watchdog.Lifeline, s.Run().Lock} }

func (s *sandbox) HasMounts() bool {
	ours, _ := sys.ReadFile("/proc/self/mountinfo")
	private, _ := sys.ReadFile(s.Watchdog.Proc() + "/mountinfo") // unreadable once its namespace is gone
	return strings.Contains(string(ours)+string(private), s.Run().ID)
}
