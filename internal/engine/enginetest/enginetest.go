// Package enginetest holds the tests that every engine must pass, the fake included. They use only the interface, and
// only sandvet's own probes. An engine's tests call Engine and Launcher.
package enginetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Setup is a launcher of a class that keeps the defaults for its root, /tmp and limits, with all that it needs.
type Setup struct {
	Launcher engine.Launcher
	Runtime  *runtimes.Installed
	Image    *image.Unpacked
}

// Launcher runs the tests that need sandboxes. It returns when they have all ended.
func Launcher(t *testing.T, setup Setup) {
	tests := map[string]func(*testing.T, Setup){
		"the deadline ends a task":            deadline,
		"a sandbox that is never started":     neverStarted,
		"traits are true of its sandboxes":    traits,
		"what cannot be had starts nothing":   unavailable,
		"an edit takes effect, or is refused": edits,
	}
	for _, path := range setup.Launcher.Traits().Paths {
		tests["a task's life by "+string(path)] = func(t *testing.T, setup Setup) { life(t, setup, path) }
		tests["a task is killed by "+string(path)] = func(t *testing.T, setup Setup) { killed(t, setup, path) }
	}
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) { tests[name](t, setup) })
	}
}

func life(t *testing.T, setup Setup, path engine.Path) {
	const flooded = 100_000
	task := setup.prepare(t, path, nil)
	assert.NilError(t, task.create(probe.Request{Name: probe.Flood, Bytes: flooded, Hold: true}))
	seen := task.Witness()
	_, err := seen.Executable(setup.Runtime.Build)
	assert.Check(t, err)
	_, err = seen.Executable(spec.Build{"other": spec.DigestOf(nil)})
	assert.Check(t, is.ErrorContains(err, "not a pinned file"))
	assert.Check(t, witness.LimitMismatch(seen.Limits(), task.Spec(), false))
	assert.Check(t, seen.NetworkMismatch())
	flags, err := seen.Flags()
	unlisted, hidden := witness.UnlistedFlags(flags, task.Spec())
	assert.Check(t, is.Len(unlisted, 0))
	assert.Check(t, errors.Join(err, hidden))
	asked := witness.Question{Launch: task.Spec(), Build: setup.Runtime.Build}
	assert.Check(t, is.Equal(seen.Differences(t.Context(), asked).Problem(), ""))
	assert.Check(t, task.fact(probe.Started) == nil, "the task ran before Start")

	assert.NilError(t, task.Start(t.Context()))
	task.await(probe.Finished)
	assert.Check(t, seen.Alive(), "the task ended before its input did")
	assert.Check(t, witness.LimitMismatch(seen.Limits(), task.Spec(), true))
	asked.Started = true
	assert.Check(t, is.Equal(seen.Differences(t.Context(), asked).Problem(), ""))
	asked.Build = spec.Build{"other": spec.DigestOf(nil)}
	assert.Check(t, seen.Differences(t.Context(), asked).Unpinned)
	assert.Check(t, is.Equal(seen.HostProcesses(task.nonce), 0), "the task is a process of the host")
	assert.Check(t, task.input.Close())
	assert.Check(t, is.Equal(task.wait(), 0))
	assert.Check(t, !task.Expired())
	assert.Check(t, task.Kill())
	task.destroy()
	assert.Check(t, is.Equal(task.errorBytes, int64(flooded)))
}

var forEver = probe.Request{Name: probe.Linger, Duration: timeout}

func killed(t *testing.T, setup Setup, path engine.Path) {
	task := setup.prepare(t, path, nil)
	assert.NilError(t, task.create(forEver))
	assert.NilError(t, task.Start(t.Context()))
	task.await(probe.Started)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := task.Wait(cancelled)
	assert.Check(t, is.ErrorIs(err, context.Canceled))

	assert.Check(t, task.Kill())
	assert.Check(t, task.wait() != 0)
	assert.Check(t, !task.Expired())
	assert.Check(t, task.Kill(), "a second Kill does nothing")
	task.destroy()
	assert.Check(t, task.fact(probe.Finished) == nil)
}

func deadline(t *testing.T, setup Setup) {
	task := setup.prepare(t, "", func(launch *spec.Spec) { launch.Supervision.Wall = spec.Duration(time.Second / 4) })
	assert.NilError(t, task.create(forEver))
	// On a busy host the deadline can pass, and kill the command, before the start is over.
	if err := task.Start(t.Context()); err != nil {
		assert.Assert(t, task.Expired(), "%v", err)
	}
	assert.Check(t, task.wait() != 0)
	assert.Check(t, task.Expired())
}

func neverStarted(t *testing.T, setup Setup) {
	setup.prepare(t, "", nil).destroy()

	task := setup.prepare(t, "", nil)
	assert.NilError(t, task.create(probe.Request{Name: probe.Idle}))
	task.destroy()
	assert.Check(t, task.fact(probe.Started) == nil)
}

func traits(t *testing.T, setup Setup) {
	has := setup.Launcher.Traits()
	assert.Assert(t, len(has.Paths) > 0 && has.Paths[0] == engine.StartPath && has.Words.Title != "")
	assert.Check(t, !slices.Contains(has.Paths, engine.ExecPath) || has.Words.Exec != "")
	assert.Check(t, !has.Has(engine.UserSettings) || has.Words.GoodSeccomp != "")
	assert.Check(t, !has.Can(engine.EarnReceipt) || has.Can(engine.Supervise),
		"`sandvet run` keeps budgets and a record")

	task := setup.prepare(t, "", nil)
	_, supervised := task.Sandbox.(engine.Supervised)
	_, brokered := task.Sandbox.(engine.Brokered)
	_, restorable := task.Sandbox.(engine.Restorable)
	_, filtered := task.Sandbox.(engine.Filtered)
	assert.Check(t, is.DeepEqual([]bool{supervised, brokered, restorable, filtered}, []bool{
		has.Can(engine.Supervise), has.Can(engine.Broker), has.Can(engine.Restore),
		has.CanLift(engine.LiftNetworkFilter),
	}))

	_, err := setup.Launcher.Prepare(t.Context(),
		engine.Request{Spec: task.Spec(), Runtime: setup.Runtime, Path: "no-such-path"})
	assert.Check(t, is.ErrorIs(err, engine.ErrCannotExpress))
}

// Engine runs the tests that need no host. It must be given an engine that has not been connected.
func Engine(t *testing.T, under engine.Engine) {
	defer under.Close()
	assert.Check(t, is.Regexp(`^[a-z]+$`, under.Name()))
	assert.Check(t, !slices.Contains([]string{"schema", "cgroups"}, under.Name()), "a journal has that key already")

	for name, spoil := range map[string]func(*engine.Class){
		"fails a control": func(class *engine.Class) {
			class.Subject.Control("user").Add(verdict.Finding{Result: verdict.Fail})
		},
		"is on a host that cannot": func(class *engine.Class) {
			class.Subject.HostProblem = &verdict.Finding{Message: "no"}
		},
	} {
		t.Run("nothing is launched for a class that "+name, func(t *testing.T) {
			policy := &profile.Defaults().Class
			policy.Image += "@" + spec.DigestOf(nil)
			policy.Runtime.Builds = []spec.Build{{"runsc": spec.DigestOf(nil)}}
			class := &engine.Class{Policy: policy, Spec: policy.Spec()}
			class.Subject.Controls = control.CheckAll(class.Spec, policy)
			assert.Assert(t, class.MayLaunch())
			spoil(class)

			// With no OpenHost and no Unpack, an engine that went on would panic.
			candidates, err := under.Launchers(t.Context(), class)
			assert.NilError(t, err)
			assert.Assert(t, is.Len(candidates, 1))
			assert.Check(t, candidates[0].Launcher == nil)
			assert.Check(t, is.Equal(candidates[0].Subject.HostProblem, class.Subject.HostProblem))
			assert.Check(t, is.Len(candidates[0].Subject.Controls, len(control.All)))
		})
	}
}
