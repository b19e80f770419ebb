package witness

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Question is what a sandbox is compared with.
type Question struct {
	Launch *spec.Spec
	Build  spec.Build
	// Started is false until the task has been started, and Watching until its streams have been connected.
	Started, Watching bool
}

// Answer is the result of that comparison. It is empty only if everything was read, and is as it was asked for.
type Answer struct {
	// Differences hold none of the task's arguments, and no variable's value.
	Differences []string
	// Unpinned says that one of them is a program from outside the build.
	Unpinned bool
	// Unread says what could not be read, so there may be more differences.
	Unread error
}

// Problem puts the answer in a sentence, or returns "".
func (a Answer) Problem() string {
	if len(a.Differences) == 0 && a.Unread != nil {
		return strings.ReplaceAll(a.Unread.Error(), "\n", "; ")
	}
	return strings.Join(a.Differences, "; ")
}

// settleTimeout bounds the wait for a sandbox that is still setting itself up, or is half way through its exit.
const settleTimeout = 10 * time.Second

// Differences reads all that the sandbox has, and names each way in which that is not what was asked for. It reads
// again only while it has found none, and something cannot be read yet.
func (s *Sandbox) Differences(ctx context.Context, asked Question) Answer {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for pause := time.Millisecond / 4; ; pause = min(pause*3/2, 100*time.Millisecond) {
		shortages := sys.Shortages()
		reading := s.read(asked.Build, asked.Watching)
		ended := s.Ended() // after the reading, since an end explains whatever is missing from it
		answer := s.answer(reading, asked, ended)
		if ended && asked.Started && len(answer.Differences) == 0 {
			// A task is allowed to end, so only what was kept readable is asked for.
			answer = Answer{}
			if s.remains != nil {
				answer = s.answer(s.readRemains(), asked, true)
			}
		}
		if sys.Shortages() != shortages {
			answer = Answer{Unread: sys.ErrNoDescriptors} // what seems to be missing may only be unread
		} else if len(answer.Differences) > 0 || answer.Unread == nil || ended {
			return answer
		}
		select {
		case <-ctx.Done():
			return answer
		case <-time.After(pause):
		}
	}
}

// answer compares one reading with what was asked for.
func (s *Sandbox) answer(r *Reading, asked Question, ended bool) Answer {
	mismatches := unpinned(r.programs, asked.Build)
	answer := Answer{Unpinned: len(mismatches) > 0}
	// An engine that removes the cgroup itself may change it once the task is over.
	if !ended || !s.Cgroup.Remembers() {
		mismatches = append(mismatches, LimitMismatch(r.limits, asked.Launch, asked.Started))
	}
	if asked.Launch.NamespaceIndex(specs.NetworkNamespace) >= 0 {
		mismatches = append(mismatches, r.network)
	}
	for _, mismatch := range mismatches {
		if mismatch != nil {
			answer.Differences = append(answer.Differences, mismatch.Error())
		}
	}
	for _, violation := range r.violations {
		answer.Differences = append(answer.Differences, violation.Message)
	}
	answer.Differences = slices.Compact(append(answer.Differences, s.Compare(r, asked.Launch)...))
	answer.Unread = r.Unread // Compare reads more
	return answer
}

// listing returns one sentence that names the first few items of a list, or no sentence for an empty list.
func listing(what string, items []string) []string {
	if len(items) == 0 {
		return nil
	}
	return []string{what + ": " + safetext.FirstFew(items, 8)}
}
