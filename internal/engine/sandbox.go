package engine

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

	"github.com/sandvet/sandvet/internal/cgroup"
	"github.com/sandvet/sandvet/internal/launch"
	"github.com/sandvet/sandvet/internal/runtimes"
	"github.com/sandvet/sandvet/internal/state"
	"github.com/sandvet/sandvet/internal/verdict"
	"github.com/sandvet/sandvet/internal/watchdog"
)

const (
	// setUpAllowance is the deadline until the task starts and gets its own.
	setUpAllowance = 5 * time.Minute
	createPatience = time.Minute
	deletePatience = 2 * time.Second
)

// Streams are the task's ends of its standard streams.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Sandbox is one run of one spec.
type Sandbox struct {
	// Spec is the sandbox's own copy. It may be edited until Create.
	Spec     *launch.Spec
	Run      *state.Run
	Watchdog *watchdog.Client
	// Cgroup is set by Create.
	Cgroup *cgroup.Group

	engine  *Engine
	runtime string
	pid     int
	started bool
	// volumes maps a path in the sandbox to the volume's path in the watchdog's mount table.
	volumes map[string]string
}

// RuntimeError means that a command of the runtime failed.
type RuntimeError struct {
	Command string
	Code    int
	// Output may repeat the task's arguments, so it is not part of Error.
	Output string
}

func (e *RuntimeError) Error() string {
	return fmt.Sprintf("the runtime's %s command failed with status %d", e.Command, e.Code)
}

// Prepare makes everything that a sandbox needs short of starting the runtime. The caller must call Destroy.
func (e *Engine) Prepare(ctx context.Context, spec *launch.Spec, runtime string, streams Streams) (*Sandbox, error) {
	run, err := e.State.NewRun()
	if err != nil {
		return nil, verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space")
	}
	sandbox := &Sandbox{Spec: spec.Clone(), Run: run, engine: e, runtime: runtime, volumes: map[string]string{}}
	if err = sandbox.startWatchdog(ctx, streams); err == nil {
		err = sandbox.makeScratch()
	}
	if err != nil {
		problem := strings.TrimSpace("cannot prepare a sandbox: " + err.Error() + " " + sandbox.log())
		return nil, errors.Join(verdict.HostCannot(problem, "run `sandvet doctor`; in a container, run privileged"), sandbox.Destroy())
	}
	return sandbox, nil
}

func (s *Sandbox) startWatchdog(ctx context.Context, streams Streams) error {
	journal, err := s.Run.Journal(ctx, s.engine.Cgroups.Folders(s.Run.ID))
	if err != nil {
		return err
	}
	defer journal.Close()
	log, err := os.OpenFile(filepath.Join(s.Run.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	s.Watchdog, err = watchdog.Start(s.engine.Guest.Path, watchdog.Files{
		Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Log: log, Journal: journal,
	})
	if err != nil {
		return err
	}
	return s.Watchdog.SetDeadline(setUpAllowance)
}

func (s *Sandbox) log() string {
	text, _ := os.ReadFile(filepath.Join(s.Run.Dir, "log")) // it only ever adds detail to another error
	return string(text)
}

// Create has the runtime build the sandbox. Nothing of the task runs until Start.
func (s *Sandbox) Create(ctx context.Context, imageRoot string, imageEnv, args []string) error {
	if err := s.writeBundle(imageRoot, imageEnv, args); err != nil {
		return verdict.HostCannot("cannot prepare a sandbox: "+err.Error(), "run `sandvet doctor`; in a container, run privileged")
	}
	return s.bringUp(ctx, "create")
}

// bringUp runs a command that leaves a sandbox process behind, and finds that process.
func (s *Sandbox) bringUp(ctx context.Context, command string, flags ...string) error {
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

// Start sets the task's deadline, and then lets it run.
func (s *Sandbox) Start(ctx context.Context) error {
	if s.Watchdog.Expired() {
		return fmt.Errorf("setting the sandbox up took over %s", setUpAllowance)
	}
	if err := s.Watchdog.SetDeadline(time.Duration(s.Spec.Supervision.Wall)); err != nil {
		return err
	}
	s.started = true
	return s.command(ctx, false, "start")
}

// Wait returns the exit status of the sandbox's process, which is the task's own unless the sandbox was killed.
func (s *Sandbox) Wait(ctx context.Context) (int, error) { return s.Watchdog.Wait(ctx, s.pid) }

// CheckpointAndRestore saves the running sandbox, ends it, and brings up another from what was saved.
func (s *Sandbox) CheckpointAndRestore(ctx context.Context) error {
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

// Destroy removes the sandbox and all that was made for it.
func (s *Sandbox) Destroy() error {
	if s.Watchdog != nil {
		// The runtime gets its turn in case a wrapper made something that we do not know of. We rely on nothing it does.
		if s.Watchdog.KillAll() == nil && s.pid != 0 {
			ctx, cancel := context.WithTimeout(context.Background(), deletePatience)
			_ = s.command(ctx, false, "delete", "--force")
			cancel()
		}
		s.Watchdog.Close()
	}
	return s.Run.Remove()
}

// command starts the runtime with a clean environment: one variable is enough to make runsc load another kernel.
func (s *Sandbox) command(ctx context.Context, taskStreams bool, command string, flags ...string) error {
	argv := slices.Concat([]string{s.runtime, "--root", s.scratch("runtime")}, s.Spec.Runtime.Flags, []string{command}, flags, []string{s.Run.ID})
	pid, err := s.Watchdog.Spawn(watchdog.Program{Argv: argv, Env: []string{"PATH=" + runtimes.SystemPath}, TaskStreams: taskStreams})
	if err != nil {
		return err
	}
	code, err := s.Watchdog.Wait(ctx, pid)
	if err == nil && code != 0 {
		return &RuntimeError{Command: command, Code: code, Output: s.log()}
	}
	return err
}
