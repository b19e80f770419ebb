package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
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
	Spec     *spec.Spec
	Run      *state.Run
	Watchdog *watchdog.Client
	// Cgroup is set by Create.
	Cgroup *cgroup.Group

	engine *Engine
	driver driver
	// onHostKernel is true for a baseline under runc.
	onHostKernel bool
	pid          int
	started      bool
	// linked is true once the sandbox has its link to a broker.
	linked bool
	// volumes maps a path in the sandbox to its volume.
	volumes map[string]volume
}

// Task is what a sandbox runs.
type Task struct {
	// Root and Env are the image's.
	Root      string
	Env, Args []string
}

// driver is all that differs between engines.
type driver interface {
	prepare(streams Streams) error
	overlay(path string) string
	// makeVolume returns the new volume's path as the runtime sees it, and as we do.
	makeVolume(name string, size spec.Size) (source, fromHost string, err error)
	create(ctx context.Context, task Task) error
	start(ctx context.Context) error
	wait(ctx context.Context) (int, error)
	expired() bool
	kill() error
	destroy()

	proc() string
	processes() []string
	launcherNetwork() string
	// sharedNetwork says whose the sandbox's network namespace is, if it is not its own.
	sharedNetwork(namespace string) error
}

var (
	// ErrUnbound means that the engine has no such runtime or image, and started nothing.
	ErrUnbound = errors.New("the engine refused")
	// ErrUnknownFlag means that the runtime cannot be had with a flag that was asked for.
	ErrUnknownFlag = errors.New("flag provided but not defined")
)

// RuntimeError means that a command of the runtime failed.
type RuntimeError struct {
	Command string
	Code    int
	// HostKernel is true for a baseline under runc.
	HostKernel bool
	// Output may repeat the task's arguments, so it is not part of Error.
	Output string
}

func (e *RuntimeError) Error() string {
	return fmt.Sprintf("the runtime's %s command failed with status %d", e.Command, e.Code)
}

// Prepare makes everything that a sandbox needs short of starting the runtime. The caller must call Destroy.
func (e *Engine) Prepare(ctx context.Context, launch *spec.Spec, runtime *runtimes.Installed, streams Streams) (*Sandbox, error) {
	run, err := e.State.NewRun()
	if err != nil {
		return nil, verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space")
	}
	sandbox := &Sandbox{Spec: launch.Clone(), Run: run, engine: e, onHostKernel: runtime.HostKernel, volumes: map[string]volume{}}
	if sandbox.driver = (&ociDriver{sandbox, runtime.Executable}); e.docker != nil {
		sandbox.driver = &dockerDriver{Sandbox: sandbox, dockerLaunch: e.docker}
	}
	if err = sandbox.startWatchdog(ctx, streams); err == nil {
		err = sandbox.driver.prepare(streams)
	}
	if err != nil {
		problem := strings.TrimSpace("cannot prepare a sandbox: " + err.Error() + " " + sandbox.log())
		return nil, errors.Join(verdict.HostCannot(problem, "run `sandvet doctor`; in a container, run privileged"), sandbox.Destroy())
	}
	return sandbox, nil
}

func (s *Sandbox) startWatchdog(ctx context.Context, streams Streams) error {
	var daemon string
	if s.engine.docker != nil {
		daemon = s.engine.docker.daemon.DaemonHost()
	}
	journal, err := s.Run.Journal(ctx, s.engine.Cgroups.Folders(s.Run.ID), daemon)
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

// Create builds the sandbox. Nothing of the task runs until Start.
func (s *Sandbox) Create(ctx context.Context, task Task) error { return s.driver.create(ctx, task) }

// Start sets the task's deadline, and then lets it run.
func (s *Sandbox) Start(ctx context.Context) error {
	if s.Watchdog.Expired() {
		return fmt.Errorf("setting the sandbox up took over %s", setUpAllowance)
	}
	if err := s.Watchdog.SetDeadline(time.Duration(s.Spec.Supervision.Wall)); err != nil {
		return err
	}
	s.started = true
	return s.driver.start(ctx)
}

// Wait returns the task's exit status, or the sandbox's own if that was killed.
func (s *Sandbox) Wait(ctx context.Context) (int, error) { return s.driver.wait(ctx) }

// Expired reports whether the deadline has passed.
func (s *Sandbox) Expired() bool { return s.Watchdog.Expired() || s.driver.expired() }

// Kill returns once nothing of the sandbox is alive.
func (s *Sandbox) Kill() error { return errors.Join(s.driver.kill(), s.Watchdog.KillAll()) }

// Destroy removes the sandbox and all that was made for it.
func (s *Sandbox) Destroy() error {
	if s.Watchdog != nil {
		s.driver.destroy()
		s.Watchdog.Close()
	}
	return s.Run.Remove()
}
