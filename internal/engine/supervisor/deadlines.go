package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Tests shorten these.
var (
	// stepTimeout bounds each step around the task: setting up, collecting artifacts, and passing on the last output.
	stepTimeout = engine.SetUpTimeout
	// overdueGrace is how long the engine gets to end a task at its deadline, before we do.
	overdueGrace = 5 * time.Second
)

var errOverdue = errors.New("the task outlived its deadline")

func setUpTooSlow() error {
	return &Refusal{verdict.HostUnhealthy, &verdict.Error{
		Exit: verdict.ExitFailed, Problem: fmt.Sprintf("setting the sandbox up took over %s", stepTimeout),
		Fix: "check the host's load, and the disk that holds the inputs",
	}}
}

func withinStep(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, stepTimeout, fmt.Errorf("it took over %s", stepTimeout))
}

// withinWall is a second deadline, for an engine that fails to keep the first. The grace is counted from when we see
// the time run out, so a supervisor that was itself stopped first hears what happened meanwhile.
func withinWall(ctx context.Context, wall time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	grace := overdueGrace
	timer := time.AfterFunc(wall, func() { time.AfterFunc(grace, func() { cancel(errOverdue) }) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
