package witness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Question is what a sandbox is held to.
type Question struct {
	Launch *spec.Spec
	Build  spec.Build
	// Started is false until the task has been let run, and Watching until it has been connected.
	Started, Watching bool
}

// Answer is empty only if all was read, and all is as it was asked for.
type Answer struct {
	// Differences hold none of the task's arguments, and no variable's value.
	Differences []string
	// Unpinned says that one of them is a program from outside the build.
	Unpinned bool
	// Unread is why there may be more.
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
		reading := s.read(s.ownRecord, asked.Build, asked.Watching)
		ended := s.Ended() // after the reading, since an end explains whatever is missing from it
		answer := s.answer(reading, asked, ended)
		if ended && asked.Started && len(answer.Differences) == 0 {
			answer = s.answerAfterEnd(asked)
		}
		if sys.Shortages() != shortages {
			answer = Answer{Unread: sys.ErrNoDescriptors} // what seems to be missing may only be unread
		} else if len(answer.Differences) > 0 || answer.Unread == nil || ended {
			return answer
		}
		reading.awaitGofer(ctx)
		select {
		case <-ctx.Done():
			return answer
		case <-time.After(pause):
		}
	}
}

func (s *Sandbox) answer(r *Reading, asked Question, ended bool) Answer {
	answer := Answer{Unread: r.Unread}
	add := func(err error) {
		if err != nil {
			answer.Differences = append(answer.Differences, err.Error())
		}
	}
	for _, each := range r.programs {
		_, err := each.nameIn(asked.Build)
		answer.Unpinned = answer.Unpinned || err != nil
		add(err)
	}
	// An engine that removes the cgroup itself may change it once the task is over.
	if !ended || !s.Cgroup.Remembers() {
		add(LimitMismatch(r.Limits, asked.Launch, asked.Started))
	}
	if asked.Launch.NamespaceIndex(specs.NetworkNamespace) >= 0 {
		add(r.Network)
	}
	for _, lapse := range r.Violations {
		answer.Differences = append(answer.Differences, lapse.Message)
	}
	answer.Differences = slices.Compact(append(answer.Differences, s.Compare(r, asked.Launch)...))
	return answer
}

// answerAfterEnd asks no more than can be read, since a task is allowed to end.
func (s *Sandbox) answerAfterEnd(asked Question) Answer {
	if s.held == nil {
		return Answer{}
	}
	return s.answer(s.readRemains(), asked, true)
}

// listing returns one sentence for a list, or none for an empty one.
func listing(what string, items []string) []string {
	const most = 8
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	if len(items) == 0 {
		return nil
	}
	return []string{what + ": " + strings.Join(items, ", ")}
}
