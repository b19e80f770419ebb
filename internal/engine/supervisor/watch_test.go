package supervisor_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAnyOneFieldIsRefused(t *testing.T) {
	b := newBench(t, nil)
	testkit.Property(t, func(drawn *rapid.T) {
		change, field := testkit.AnyFieldChange(drawn), ""
		b.Tamper = func(launch *spec.Spec, _ engine.Path) { field = change.Apply(&launch.OCI) }
		if outcome, _ := b.run(t.Context()); outcome.Cause != supervisor.Refused || len(b.Started()) > 0 {
			drawn.Fatalf("the task started with %s changed", field)
		}
	})
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	// The first read is before the start, and the second before the task is connected.
	for reads := range int64(2) {
		b := newBench(t, untilKilled)
		var count atomic.Int64
		b.FailRead = func([]string) error {
			if count.Add(1) > reads {
				return errors.New("there is no record")
			}
			return nil
		}
		_, err := b.run(t.Context())
		requireRefusal(t, err, verdict.NotDemonstrated, "there is no record")
		assert.Check(t, is.Len(b.Started(), int(reads)))
	}
}

func TestAChangeEndsATaskAndKeepsNothing(t *testing.T) {
	for name, then := range map[string]func(context.Context, *fake.Process) int{
		"while it runs":       untilKilled,
		"just before it ends": func(context.Context, *fake.Process) int { return 0 },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, func(ctx context.Context, p *fake.Process) int {
				testkit.Must(p.Stdin.Read(make([]byte, 1)))
				write(p, "result", "x")
				p.RaiseMemory(1)
				return then(ctx, p)
			})
			b.Stdin = strings.NewReader("once it is connected")
			outcome, err := b.run(t.Context())
			assert.NilError(t, err)
			assert.Check(t, is.Equal(outcome.Cause, supervisor.Changed))
			assert.Check(t, is.Contains(outcome.Change, "a memory limit of 805306369, not 805306368"))
			assert.Check(t, is.Len(testkit.Must(os.ReadDir(b.out)), 0))
		})
	}
}

// The runtime's start command is then still there, outside the cgroup, and has not set the quota yet.
func TestAStartThatWeCutShortIsNoChange(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b, reads := newBench(t, nil), 0
	b.FailStart, b.FailRead = context.Canceled, func([]string) error {
		cancel()
		reads++
		return nil
	}
	outcome, err := b.run(ctx)
	assert.NilError(t, err)
	assert.Check(t, is.Equal(reads, 1), "a sandbox that never started was held to what a running one has")
	assert.Check(t, outcome.Cause == supervisor.Cancelled && outcome.ExitCode == engine.KilledStatus)
}
