package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/spec"
)

func TestASlowSetUpIsARefusal(t *testing.T) {
	for name, slow := range map[string]func(*bench){
		"by the engine's clock": func(b *bench) { b.FailStart = engine.ErrSetUpExpired },
		"by our own":            func(b *bench) { supervisor.Hurry(b.t, time.Nanosecond) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			slow(b)
			outcome, err := b.run(t.Context())
			assert.Check(t, is.ErrorContains(err, "setting the sandbox up took over"))
			assert.Check(t, outcome.Cause == supervisor.Refused && len(b.Started()) == 0)
		})
	}
}

func TestTheDeadlineHoldsWithoutTheEngine(t *testing.T) {
	for name, broken := range map[string]func(*bench){
		"it keeps none":                        func(b *bench) { b.NoDeadline = true },
		"it never reports the end of the task": func(b *bench) { b.FailStart = errors.New("killed") },
	} {
		t.Run(name, func(t *testing.T) {
			supervisor.Hurry(t, time.Hour)
			b := newBench(t, untilKilled)
			b.Spec.Supervision.Wall = spec.Duration(time.Millisecond)
			broken(b)
			outcome, err := b.run(t.Context())
			assert.NilError(t, err)
			assert.Check(t, outcome.Cause == supervisor.Timeout && outcome.ExitCode == engine.KilledStatus)
		})
	}
}

func TestLostOutputIsAnError(t *testing.T) {
	for failure, want := range map[error]string{syscall.ENOSPC: "output was lost: no space left", syscall.EPIPE: ""} {
		b := newBench(t, func(_ context.Context, p *fake.Process) int {
			fmt.Fprint(p.Stdout, "the result")
			return 0
		})
		reader, writer := io.Pipe()
		reader.CloseWithError(failure)
		b.Stdout = writer
		if _, err := b.run(t.Context()); want == "" {
			assert.Check(t, err, "a reader that has had enough is no failure")
		} else {
			assert.Check(t, is.ErrorContains(err, want))
		}
	}
}
