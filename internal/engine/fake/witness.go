package fake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
)

// seen is the witness. It reads the spec that the sandbox has, after any tampering.
type seen struct{ *sandbox }

func (w seen) Executable(build spec.Build) (string, error) {
	swapped := w.launcher.engine.Unpinned != nil && w.launcher.engine.Unpinned()
	if installed := w.request.Runtime.Build; !swapped && len(installed) > 0 && installed.In([]spec.Build{build}) {
		return slices.Min(slices.Collect(maps.Keys(build))), nil
	}
	return "", fmt.Errorf("the runtime started a program which is %w", witness.ErrUnpinned)
}

func (w seen) Differences(_ context.Context, asked witness.Question) (answer witness.Answer) {
	want, unread := w.Config(asked.Launch, w.task)
	flags, _ := w.Flags()
	_, unpinned := w.Executable(asked.Build)
	answer = witness.Answer{Unpinned: unpinned != nil, Unread: unread}
	if fail := w.launcher.engine.FailRead; fail != nil {
		answer.Unread = fail(w.process.Args)
	}
	for _, err := range []error{unpinned, witness.LimitMismatch(w.Limits(), asked.Launch, asked.Started)} {
		if err != nil {
			answer.Differences = append(answer.Differences, err.Error())
		}
	}
	answer.Differences = slices.Concat(answer.Differences, witness.FlagDifferences(flags, asked.Launch),
		witness.ConfigDifferences(want, w.process.Spec.OCI))
	return answer
}

func (w seen) Flags() ([]string, error) {
	return append([]string{"--root=" + w.Run().Dir}, w.process.Spec.Runtime.Flags...), nil
}

func (w seen) Limits() cgroup.Limits { return w.process.limits() }

func (w seen) Counters() cgroup.Counters {
	return cgroup.Counters{PeakMemory: w.process.peakMemory.Load(), OOMKills: w.process.oomKills.Load()}
}

func (w seen) Alive() bool {
	select {
	case <-w.ended:
		return false
	default:
		return true
	}
}

func (w seen) HostProcesses(text string) int {
	onHost := w.request.Runtime.HostKernel || w.launcher.engine.Impostor
	if onHost && w.Alive() && strings.Contains(strings.Join(w.process.Args, " "), text) {
		return 1
	}
	return 0
}

func (w seen) NetworkMismatch() error {
	if w.process.Spec.NamespaceIndex(specs.NetworkNamespace) < 0 {
		return errors.New("the sandbox is in its launcher's network namespace")
	}
	return nil
}

func (seen) CPU() time.Duration { return 0 }
func (seen) Network() string    { return "" }
func (seen) UDPSockets() int    { return -1 }
