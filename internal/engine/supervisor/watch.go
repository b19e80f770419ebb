package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// readBack holds all that the sandbox has to what was asked for. It catches what changed since the host was verified.
// A probe is never stopped by it, so the answer for one is always empty.
func (s *supervision) readBack(ctx context.Context, asked witness.Question) witness.Answer {
	started := asked.Started
	if s.Probe != nil && (s.hooks.Saw == nil || s.runtime.HostKernel || started && !s.hooks.Watched) {
		return witness.Answer{}
	}
	asked.Launch, asked.Build = s.sandbox.Spec(), s.runtime.Build
	answer := s.sandbox.Witness().Differences(ctx, asked)
	if started && ctx.Err() != nil {
		answer.Unread = nil // we stopped reading, and the task is being ended anyway
	}
	if s.Probe != nil {
		s.hooks.Saw(answer)
		return witness.Answer{}
	}
	return answer
}

var errUnwatched = verdict.HostCannot("the sandbox cannot be watched, since "+sys.ErrNoDescriptors.Error(),
	verdict.FixDescriptors)

func refusalFor(answer witness.Answer) error {
	switch problem := answer.Problem(); {
	case problem == "":
		return nil
	case errors.Is(answer.Unread, sys.ErrNoDescriptors):
		return &Refusal{verdict.HostUnhealthy, errUnwatched}
	case answer.Unpinned:
		return mismatch(verdict.BindingUnverified, errors.New(problem))
	default:
		return mismatch(verdict.NotDemonstrated, errors.New(problem))
	}
}

func mismatch(denial verdict.Denial, err error) error {
	return &Refusal{
		denial, &verdict.Error{
			Exit: verdict.ExitFailed, Problem: err.Error(), Fix: "repair the runtime on this host, and verify it again",
		},
	}
}

const watchInterval = 500 * time.Millisecond

// watch reads the sandbox again for as long as it runs, and calls end at the first change. What it returns stops the
// watch, and says what changed, or else why the watch could not go on.
func (s *supervision) watch(ctx context.Context, end func()) (stop func() (change string, err error)) {
	over, ended := make(chan struct{}), make(chan witness.Answer)
	go func() {
		var answer witness.Answer
		for last, pause := false, watchInterval; answer.Problem() == "" && !last; {
			select {
			case <-time.After(pause):
			case <-over:
				last = true // a limit may have been raised just before the task used it, and ended
			}
			began := time.Now()
			answer = s.readBack(ctx, witness.Question{Started: true, Watching: true})
			// A task with many processes takes longer to read, and must not make its supervisor spin.
			pause = min(max(watchInterval, 20*time.Since(began)), 10*watchInterval)
		}
		if answer.Problem() != "" {
			end()
		}
		ended <- answer
	}()
	return func() (string, error) {
		close(over)
		answer := <-ended
		if errors.Is(answer.Unread, sys.ErrNoDescriptors) {
			return "", errUnwatched
		}
		return answer.Problem(), nil
	}
}
