package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ociDriver has the watchdog start the runtime itself.
type ociDriver struct {
	*Sandbox
	runtime string
}

// scratch returns a path in the run's private tmpfs, as the watchdog and the runtime see it.
func (s *Sandbox) scratch(names ...string) string {
	return filepath.Join(append([]string{s.Run.Dir, "scratch"}, names...)...)
}

func (s *ociDriver) prepare(Streams) error {
	if err := os.Mkdir(s.scratch(), 0o700); err != nil {
		return err
	}
	// Only the runtime and our own probes write here, and a checkpoint needs the room.
	if err := s.Watchdog.Mount(watchdog.Mount{Type: "tmpfs", Target: s.scratch(), Options: "mode=0700,size=2g"}); err != nil {
		return err
	}
	for _, name := range []string{"upper", "work", "bundle", "bundle/rootfs", "volumes"} {
		if err := state.Mkdir(s.Watchdog.Path(s.scratch(name)), 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (s *ociDriver) overlay(path string) string { return s.Watchdog.Path(s.scratch("upper", path)) }

func (s *ociDriver) makeVolume(name string, size spec.Size) (source, fromHost string, err error) {
	source, user := s.scratch("volumes", name), s.Spec.Process().User
	if err := os.Mkdir(s.Watchdog.Path(source), 0o700); err != nil {
		return "", "", err
	}
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=0755,uid=%d,gid=%d", size, InodesFor(size), user.UID, user.GID)
	return source, s.Watchdog.Path(source), s.Watchdog.Mount(watchdog.Mount{Type: "tmpfs", Target: source, Options: options})
}

func (s *ociDriver) create(ctx context.Context, task Task) error {
	if err := s.writeBundle(task); err != nil {
		return verdict.HostCannot("cannot prepare a sandbox: "+err.Error(), "run `sandvet doctor`; in a container, run privileged")
	}
	return s.bringUp(ctx, "create")
}

func (s *ociDriver) writeBundle(task Task) error {
	config := s.Spec.Clone().OCI
	config.Process.Args = task.Args
	config.Process.Env = Environment(s.Spec, task.Env)
	config.Linux.CgroupsPath = s.engine.Cgroups.Path(s.Run.ID)
	if err := s.bindVolumes(config.Mounts, "/"); err != nil {
		return err
	}
	data, err := json.Marshal(config)
	return errors.Join(err, s.MountRoot(task.Root), os.WriteFile(s.Watchdog.Path(s.scratch("bundle", "config.json")), data, 0o600))
}

// MountRoot lays the run's own overlay on an image. Runtimes write into the root that they are given, and the image
// must stay as it was unpacked.
func (s *Sandbox) MountRoot(imageRoot string) error {
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", imageRoot, s.scratch("upper"), s.scratch("work"))
	return s.Watchdog.Mount(watchdog.Mount{Type: "overlay", Target: s.scratch("bundle", "rootfs"), Options: layers})
}

// bringUp runs a command that leaves a sandbox process behind, and finds that process.
func (s *ociDriver) bringUp(ctx context.Context, command string, flags ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, createPatience, fmt.Errorf("the runtime's %s command took over %s", command, createPatience))
	defer cancel()
	pidFile := s.scratch(command + ".pid")
	if err := s.command(ctx, true, command, append(flags, "--bundle", s.scratch("bundle"), "--pid-file", pidFile)...); err != nil {
		return err
	}
	text, err := os.ReadFile(s.Watchdog.Path(pidFile))
	if err == nil {
		s.pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	if err == nil {
		s.Cgroup, err = s.engine.Cgroups.GroupOf(s.Proc(), s.Run.ID)
	}
	if err != nil || s.pid <= 1 {
		return fmt.Errorf("the runtime's %s command succeeded, but left no sandbox process", command)
	}
	return nil
}

func (s *ociDriver) start(ctx context.Context) error       { return s.command(ctx, false, "start") }
func (s *ociDriver) wait(ctx context.Context) (int, error) { return s.Watchdog.Wait(ctx, s.pid) }

// The watchdog does both of these.
func (s *ociDriver) expired() bool { return false }
func (s *ociDriver) kill() error   { return nil }

// CheckpointAndRestore saves the running sandbox, ends it, and brings up another from what was saved.
func (s *Sandbox) CheckpointAndRestore(ctx context.Context) error {
	if own, ok := s.driver.(*ociDriver); ok {
		return own.checkpointAndRestore(ctx)
	}
	return errors.New("only sandvet's own launcher can restore a sandbox")
}

func (s *ociDriver) checkpointAndRestore(ctx context.Context) error {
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

// destroy gives the runtime its turn, in case a wrapper made something that we do not know of. We rely on nothing it does.
func (s *ociDriver) destroy() {
	if s.Watchdog.KillAll() == nil && s.pid != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), deletePatience)
		defer cancel()
		_ = s.command(ctx, false, "delete", "--force")
	}
}

// command starts the runtime with a clean environment: one variable is enough to make runsc load another kernel.
func (s *ociDriver) command(ctx context.Context, taskStreams bool, command string, flags ...string) error {
	argv := slices.Concat([]string{s.runtime, "--root", s.scratch("runtime")}, s.Spec.Runtime.Flags, []string{command}, flags, []string{s.Run.ID})
	pid, err := s.Watchdog.Spawn(watchdog.Program{Argv: argv, Env: []string{"PATH=" + runtimes.SystemPath}, TaskStreams: taskStreams})
	if err != nil {
		return err
	}
	code, err := s.Watchdog.Wait(ctx, pid)
	if err == nil && code != 0 {
		return &RuntimeError{Command: command, Code: code, HostKernel: s.onHostKernel, Output: s.log()}
	}
	return err
}

func (s *ociDriver) proc() string { return s.Watchdog.Path("/proc/" + strconv.Itoa(s.pid)) }

// processes returns everything in the watchdog's namespace but itself.
func (s *ociDriver) processes() []string {
	folders, _ := filepath.Glob(s.Watchdog.Path("/proc/[0-9]*")) // the pattern is valid
	return slices.DeleteFunc(folders, func(folder string) bool { return filepath.Base(folder) == "1" })
}

func (s *ociDriver) launcherNetwork() string { return s.Watchdog.Proc() + "/ns/net" }

func (s *ociDriver) sharedNetwork(namespace string) error {
	if s.InLauncherNetwork() {
		return errors.New("the sandbox is in its launcher's network namespace")
	}
	// Outside its pid namespace the runtime can reach a network namespace only through a mount, such as /run/netns/NAME.
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), " "+namespace+" ") {
		return errors.New("the sandbox joined a network namespace that already existed")
	}
	return nil
}
