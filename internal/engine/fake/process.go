package fake

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
)

// Process is a task in a fake sandbox.
type Process struct {
	// Spec is what the sandbox really has. Each volume in it is a bind mount of a real folder.
	Spec      *spec.Spec
	Args, Env []string
	engine.Streams
	// Crash is for a program to set, to play a failure of gVisor.
	Crash string

	peakMemory, oomKills, addedMemory atomic.Int64
}

// HostPath returns where a path in a volume is on the host, or "" for any other path.
func (p *Process) HostPath(inside string) string {
	if mount := p.mountOf(inside); spec.IsBind(mount) {
		return mount.Source + strings.TrimPrefix(inside, mount.Destination)
	}
	return ""
}

// Allocate reports whether the task lives through touching this much memory.
func (p *Process) Allocate(bytes int64) bool {
	if limit := p.limits().Memory; limit != cgroup.Unknown && bytes > limit {
		p.peakMemory.Store(limit)
		p.oomKills.Add(1)
		return false
	}
	p.peakMemory.Store(bytes)
	return true
}

func (p *Process) mountOf(inside string) specs.Mount {
	for _, mount := range slices.Backward(p.Spec.OCI.Mounts) {
		if strings.HasPrefix(inside+"/", mount.Destination+"/") {
			return mount
		}
	}
	return specs.Mount{}
}

func (p *Process) limits() cgroup.Limits {
	const none = cgroup.Unknown
	limits, has := cgroup.Limits{Quota: none, Period: none, Memory: none, Swap: none, Pids: none}, p.Spec.Resources()
	if cpu := has.CPU; cpu != nil && cpu.Quota != nil && cpu.Period != nil {
		limits.Quota, limits.Period = *cpu.Quota, int64(*cpu.Period)
	}
	if memory := has.Memory; memory != nil && memory.Limit != nil && memory.Swap != nil {
		limits.Memory, limits.Swap = *memory.Limit+p.addedMemory.Load(), *memory.Swap-*memory.Limit
	}
	if has.Pids != nil && has.Pids.Limit != nil {
		limits.Pids = *has.Pids.Limit
	}
	return limits
}

// RaiseMemory plays something on the host that changes the limit while the task runs.
func (p *Process) RaiseMemory(by int64) { p.addedMemory.Add(by) }

func (p *Process) rlimit(kind string) int64 {
	if limit, index := p.Spec.Rlimit(kind); index >= 0 {
		return int64(limit)
	}
	return cgroup.Unknown
}

func (p *Process) run(ctx context.Context, program func(context.Context, *Process) int) int {
	var request probe.Request
	isProbe := len(p.Args) == 3 && p.Args[1] == probe.Command
	switch {
	case !isProbe && program == nil:
		return 0
	case !isProbe:
		return program(ctx, p)
	}
	if err := json.Unmarshal([]byte(p.Args[2]), &request); err != nil || probes[request.Name] == nil {
		fmt.Fprintln(p.Stderr, "the fake cannot play", p.Args[2])
		return 2
	}
	report := json.NewEncoder(p.Stdout)
	_ = report.Encode(probe.Facts{probe.Started: true}) // like the guest, it goes on if nobody listens
	for index, part := range request.Parts {
		_ = report.Encode(probe.Facts{probe.Started: true}.OfPart(index))
		facts := probes[part.Name](ctx, p, part)
		if facts == nil {
			return engine.KilledStatus
		}
		facts[probe.Finished] = true
		_ = report.Encode(facts.OfPart(index))
	}
	facts := probes[request.Name](ctx, p, request)
	if facts == nil || ctx.Err() != nil {
		return engine.KilledStatus
	}
	facts[probe.Finished] = true
	_ = report.Encode(facts)
	if request.Hold {
		p.awaitEndOfInput(ctx)
	}
	return 0
}

func (p *Process) awaitEndOfInput(ctx context.Context) {
	ctx, ended := context.WithCancel(ctx)
	go func() {
		defer ended()
		_, _ = io.Copy(io.Discard, p.Stdin) // any end will do
	}()
	<-ctx.Done()
}
