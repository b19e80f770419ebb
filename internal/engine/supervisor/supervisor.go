// Package supervisor takes one task from nothing to nothing, and holds it to its budgets from outside. Fixtures and
// `sandvet run` both go through Run, so what was proven is what runs.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Cause is why a task ended.
type Cause string

// The causes.
const (
	Exited    Cause = "exited"
	Timeout   Cause = "timeout"
	OOM       Cause = "oom"
	Pids      Cause = "pids"
	Output    Cause = "output"
	Artifacts Cause = "artifacts"
	Cancelled Cause = "cancelled"
	Refused   Cause = "refused"
	// Changed means that the sandbox stopped being as it was declared.
	Changed Cause = "changed"
	// Crashed means that gVisor itself failed, or was killed.
	Crashed Cause = "crashed"
)

// Task is one command in one sandbox.
type Task struct {
	Spec *spec.Spec
	// Runtime and Image are asked for at each launch. If either fails, nothing is started.
	Runtime func() (*runtimes.Installed, error)
	Image   func(ctx context.Context) (*image.Unpacked, error)
	Args    []string
	// Path is empty for the sandbox's first process.
	Path engine.Path

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// In is copied into the first volume, and artifacts are copied from there to Out. Either may be nil.
	In  filetree.Source
	Out filetree.Destination
	// Skip has glob patterns for the paths in that volume that are not collected, and not counted.
	Skip []string
	// Gone, if set, is called once the sandbox has been removed, which may be long before its output has been read.
	Gone func()

	// Outside is what lies behind the broker, for a spec that has one.
	Outside broker.Outside
	// NeedsGuest is set for a command that starts with the guest, and goes on to the image's code.
	NeedsGuest bool
	// Probe is set only when the command is our own guest.
	Probe *Probe
}

// Probe lets a fixture set a sandbox up, and watch it. A probe is bounded and harmless, and is there to show what a
// missing restriction lets through, so it starts even where the read-back would refuse a task.
type Probe struct {
	// Args adds the guest and a fixture's files to a sandbox that is not yet created, and returns the command to run.
	Args                                  func(sandbox engine.Sandbox) ([]string, error)
	BeforeStart, WhileRunning, AfterDeath Hook
	// Saw, if set, is given what the read-back finds. Watched has the sandbox read while it runs too, as a task's is.
	Saw     func(answer witness.Answer)
	Watched bool
}

// Hook is one step of a fixture, and may be nil. An error ends the run.
type Hook func(ctx context.Context, sandbox engine.Sandbox) error

func (h Hook) call(ctx context.Context, sandbox engine.Sandbox) error {
	if h == nil {
		return nil
	}
	return h(ctx, sandbox)
}

// Outcome is what the host saw.
type Outcome struct {
	Cause    Cause
	ExitCode int
	Elapsed  time.Duration
	Counters cgroup.Counters
	// OutputBytes is how much of both streams was passed on.
	OutputBytes int64
	Collected
	// Egress is nil for a task that had no broker.
	Egress *broker.Record
	// Limit is nil unless one is the cause.
	Limit *Limit
	// Change says how, if the cause is Changed.
	Change string
	// Crash says how, if the cause is Crashed.
	Crash string
	// Cleanup is nil when nothing was left behind.
	Cleanup error
}

// Refusal is an error from before the task was connected to anything.
type Refusal struct {
	Denial verdict.Denial
	Err    error
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Run launches a task and waits for it. The outcome is never nil, and says whether clean-up worked even after an error.
func Run(ctx context.Context, launcher engine.Launcher, task Task) (*Outcome, error) {
	outcome := &Outcome{Cause: Refused}
	runtime, err := task.Runtime()
	if err != nil {
		return outcome, &Refusal{verdict.BindingUnverified, err}
	}
	unpacked, err := task.Image(ctx)
	if err != nil {
		return outcome, &Refusal{verdict.BindingUnverified, err}
	}
	streams, err := newStreams(int64(task.Spec.Supervision.Output))
	if err != nil {
		return outcome, &Refusal{verdict.HostUnhealthy, err}
	}
	defer streams.close()
	settingUp, cancel := withinStep(ctx)
	defer cancel()
	sandbox, err := launcher.Prepare(settingUp, engine.Request{
		Spec: task.Spec, Runtime: runtime, Path: task.Path, Streams: streams.task,
	})
	streams.task.Close()
	if err != nil {
		return outcome, &Refusal{verdict.HostUnhealthy, err}
	}

	run := supervision{
		Task: task, sandbox: sandbox, streams: streams, outcome: outcome, runtime: runtime, imageRoot: unpacked.Root,
	}
	if task.Probe != nil {
		run.hooks = *task.Probe
	}
	switch err = run.create(settingUp, unpacked); {
	case settingUp.Err() != nil && ctx.Err() == nil:
		err = setUpTooSlow()
	case err == nil:
		err = run.execute(ctx)
	}
	if run.broker != nil {
		outcome.Egress = run.broker.Close()
	}
	outcome.Cleanup = sandbox.Destroy()
	if task.Gone != nil {
		task.Gone()
	}

	// Output is waited for last, so that a reader who is slow or gone cannot hold up clean-up.
	if lost := streams.drain(ctx); err == nil {
		err = lost
	}
	outcome.OutputBytes = streams.passedOn()
	if outcome.Cause == Exited && streams.overflowed() {
		outcome.Cause = Output
	}
	outcome.Limit = run.limit()
	if failure, ok := errors.AsType[*engine.RuntimeError](err); ok && outcome.Cause == Refused {
		err = explainRuntimeError(failure, failure.Output+streams.unreadErrors(), task, unpacked.Env)
	}
	return outcome, err
}

type supervision struct {
	Task
	hooks     Probe
	sandbox   engine.Sandbox
	runtime   *runtimes.Installed
	streams   *streams
	inputs    map[string]input
	imageRoot string
	broker    *broker.Broker
	outcome   *Outcome
}

func (s *supervision) create(ctx context.Context, unpacked *image.Unpacked) (err error) {
	if s.inputs, err = copyInputs(ctx, s.In, s.sandbox); err != nil {
		return &Refusal{verdict.MalformedRequest, err}
	}
	if s.Probe != nil {
		if s.Args, err = s.Probe.Args(s.sandbox); err != nil {
			return err
		}
	}
	if s.NeedsGuest {
		if err := s.sandbox.AddGuest(); err != nil {
			return &Refusal{verdict.HostUnhealthy, err}
		}
	}
	err = s.sandbox.Create(ctx, engine.Task{Root: unpacked.Root, Env: unpacked.Env, Args: s.Args})
	if errors.Is(err, engine.ErrUnbound) {
		return &Refusal{verdict.BindingUnverified, err}
	} else if err != nil {
		return &Refusal{verdict.HostUnhealthy, err}
	}
	if err := s.startBroker(); err != nil {
		return mismatch(verdict.NotDemonstrated, err)
	}
	if err := refusalFor(s.readBack(ctx, witness.Question{})); err != nil {
		return err
	}
	return s.hooks.BeforeStart.call(ctx, s.sandbox)
}

// startBroker never links a baseline that is on the host's network stack.
func (s *supervision) startBroker() error {
	launch := s.sandbox.Spec()
	if mode, _ := launch.Runtime.Flag("network"); launch.Egress == nil || mode != spec.OwnStack {
		return nil
	}
	brokered, err := engine.As[engine.Brokered](s.sandbox)
	if err != nil {
		return err
	}
	listener, err := brokered.LinkToBroker()
	if err == nil {
		s.broker = broker.Serve(listener, *launch.Egress, s.Outside)
	}
	return err
}

func (s *supervision) execute(ctx context.Context) error {
	began := time.Now()
	inTime, cancel := withinWall(ctx, time.Duration(s.sandbox.Spec().Supervision.Wall))
	defer cancel()
	switch err := s.sandbox.Start(inTime); {
	case errors.Is(err, engine.ErrSetUpExpired):
		return setUpTooSlow()
	// A sandbox that we stopped half way through its start is not yet as declared, and that is our own doing.
	case err != nil && ctx.Err() != nil:
		s.outcome.Cause, s.outcome.ExitCode, s.outcome.Elapsed = Cancelled, engine.KilledStatus, time.Since(began)
		return s.sandbox.Kill()
	// If the start command was killed, the task may well have run: that is a death, not a refusal.
	case err != nil && inTime.Err() == nil && !s.diedOfLimit():
		return &Refusal{verdict.HostUnhealthy, err}
	}
	// A task that is refused here has run for a moment, but it has had no input, and nothing that it did is kept.
	if inTime.Err() == nil && !s.diedOfLimit() {
		if err := refusalFor(s.readBack(ctx, witness.Question{Started: true})); err != nil {
			return err
		}
	}
	running, stop := context.WithCancel(inTime)
	defer stop()
	s.streams.connect(s.Stdin, s.Stdout, s.Stderr, stop)
	endWatch := s.watch(ctx, stop)

	failure := s.hooks.WhileRunning.call(running, s.sandbox)
	if failure != nil {
		stop()
	}
	code, err := s.sandbox.Wait(running)
	s.outcome.ExitCode, s.outcome.Elapsed = code, time.Since(began)
	var crash string
	if err != nil {
		s.outcome.ExitCode = engine.KilledStatus
	} else if crashable, is := s.sandbox.(engine.Crashable); is {
		crash = crashable.Crash(ctx)
	}
	change, unwatched := endWatch()
	s.outcome.Change = change
	// From here on nothing of the task is alive to race with.
	failure = errors.Join(failure, unwatched, s.sandbox.Kill(), s.streams.inputError())
	s.outcome.Counters = s.sandbox.Witness().Counters()
	s.outcome.Cause = s.cause(err, crash != "")
	if s.outcome.Cause == Crashed {
		s.outcome.Crash = crash
	}
	if failure != nil || ctx.Err() != nil || s.outcome.Cause == Changed || s.outcome.Cause == Crashed {
		return failure
	}
	return s.takeResult(ctx)
}

// takeResult collects the artifacts of a dead task. What is left behind is a loss only if a result was asked for.
func (s *supervision) takeResult(ctx context.Context) (err error) {
	if s.outcome.Collected, err = s.collect(ctx); err != nil {
		return fmt.Errorf("not every artifact was collected: %w", err)
	}
	if s.outcome.Cause == Exited && (s.outcome.OverBudget != nil || s.Out != nil && s.outcome.SkippedCount > 0) {
		s.outcome.Cause = Artifacts
	}
	return s.hooks.AfterDeath.call(ctx, s.sandbox)
}

func (s *supervision) diedOfLimit() bool {
	counters := s.sandbox.Witness().Counters()
	return s.sandbox.Expired() || counters.OOMKills > 0 || counters.RefusedByPids > 0
}

// cause trusts only the host's own counters: the exit status of a killed sandbox looks like any other. stopped
// is why we gave up waiting for the task, if we did.
func (s *supervision) cause(stopped error, crashed bool) Cause {
	failed := s.outcome.ExitCode != 0 || crashed
	switch {
	case s.outcome.Change != "":
		return Changed
	case failed && s.sandbox.Expired(), errors.Is(stopped, errOverdue):
		return Timeout
	case s.streams.overflowed():
		return Output
	case stopped != nil:
		return Cancelled
	case failed && s.outcome.Counters.OOMKills > 0:
		return OOM
	case failed && s.outcome.Counters.RefusedByPids > 0:
		return Pids
	case crashed:
		return Crashed
	default:
		return Exited
	}
}
