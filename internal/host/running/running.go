// Package running judges the sandboxes that are on this host now, with what the witness reads. It starts no sandbox,
// and changes nothing. Start with Judge.
package running

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Request says what to judge.
type Request struct {
	// Class may be nil.
	Class *spec.Class
	// Listed must be from before the call, so that each is either found or has ended.
	Listed []Container
	// OnlyListed leaves out every other sandbox, and takes each of Listed to be meant for one.
	OnlyListed bool
	// A listed container is also meant for one if it runs the image of one of Classes, or one of Workloads names it.
	Classes   []*spec.Class
	Workloads []string
	Cgroups   *cgroup.Hierarchy
	Digests   *runtimes.Digests
}

// Judged is a subject with no decision yet.
type Judged struct {
	verdict.Subject
	// Listed has only the name where no engine listed the container.
	Listed Container

	cgroup string
}

// Judge returns each running container of a gVisor sandbox, and each listed one that is meant for a sandbox and is not
// in one. It also returns the rest of those that were listed.
func Judge(ctx context.Context, request Request) (judged []Judged, others []Container) {
	return JudgeIn(ctx, witness.ReadTable(), request)
}

// JudgeIn is Judge for the processes in a table, which must have been read after the containers were listed.
func JudgeIn(ctx context.Context, table *witness.Table, request Request) (judged []Judged, others []Container) {
	sandboxes := table.Sandboxes(request.Digests)
	if request.OnlyListed {
		sandboxes = slices.DeleteFunc(sandboxes, func(s *witness.Found) bool { return request.listedAt(s) == nil })
	}
	j := judge{Request: request, table: table, defaults: &runtimes.Defaults{}}
	bySandbox := make([][]Judged, len(sandboxes))
	var workers errgroup.Group
	// Some wait for a sandbox that is starting or ending, so there are more than cores.
	workers.SetLimit(4 * runtime.GOMAXPROCS(0))
	for i, sandbox := range sandboxes {
		workers.Go(func() error {
			bySandbox[i] = j.judgeSandbox(ctx, sandbox)
			return nil
		})
	}
	_ = workers.Wait() // none fails
	failSharedCgroups(bySandbox)

	judged = slices.Concat(bySandbox...)
	for _, listed := range request.Listed {
		isIn := func(s *witness.Found) bool { return s.Is(listed.Pid, listed.ID) || s.HasContainer(listed.ID) }
		if slices.ContainsFunc(sandboxes, isIn) {
			continue
		}
		if reason := request.whyMeantForSandbox(ctx, listed); reason == "" {
			others = append(others, listed)
		} else if subject := judgeUnsandboxed(ctx, listed, reason); subject != nil {
			judged = append(judged, Judged{Subject: *subject, Listed: listed})
		}
	}
	slices.SortStableFunc(judged, func(a, b Judged) int { return cmp.Compare(a.Name, b.Name) })
	return judged, others
}

// judge is what all the sandboxes of one request share.
type judge struct {
	Request
	table    *witness.Table
	defaults *runtimes.Defaults
}

// judgeSandbox judges each running container of one sandbox.
func (j judge) judgeSandbox(ctx context.Context, sandbox *witness.Found) (judged []Judged) {
	listed := j.listedAt(sandbox)
	for _, reading := range withoutPause(sandbox.ReadContainers(ctx, j.Cgroups)) {
		facts := j.factsOf(ctx, reading, listed)
		facts.AppliesSeccomp = reading.NeedsSeccompDefault() && j.defaults.AppliesSeccomp(ctx, reading.Gofer)
		each := Judged{Subject: reading.Judge(j.Class, facts), cgroup: reading.Cgroup}
		each.Listed.Name = each.Name
		if listed != nil && !listed.isFromHost {
			each.Listed = *listed
			listed.addNamesInFile(&each.Subject)
		}
		// The end of a container explains whatever could not be read of it.
		if !slices.ContainsFunc(facts.Findings, isNotShown) || !reading.EndsSoon(ctx) {
			judged = append(judged, each)
		}
	}
	return judged
}

func isNotShown(found verdict.Consequence) bool { return found.Result == verdict.NotShown }

// listedAt returns the listed container that a sandbox was made for, or nil.
func (r Request) listedAt(sandbox *witness.Found) *Container {
	if at := slices.IndexFunc(r.Listed, func(c Container) bool { return sandbox.Is(c.Pid, c.ID) }); at >= 0 {
		return &r.Listed[at]
	}
	return nil
}

// withoutPause keeps a Pod's pause container only where there is nothing else to judge.
func withoutPause(readings []*witness.Reading) []*witness.Reading {
	if len(readings) < 2 {
		return readings
	}
	return slices.DeleteFunc(readings, (*witness.Reading).IsPause)
}

// factsOf collects what the engine and gVisor can tell about a container. listed may be nil.
func (j judge) factsOf(ctx context.Context, reading *witness.Reading, listed *Container) witness.EngineFacts {
	facts := reading.SandvetFacts()
	if listed != nil && !listed.isFromHost {
		facts = witness.EngineFacts{
			Name: listed.Name, Image: listed.Image, ImageEnv: listed.ImageEnv, Violations: listed.Violations,
		}
		// What runs is the class's image, whatever it was called when it was started.
		if j.Class != nil && listed.runsPinned(ctx, j.Class) {
			facts.Image = j.Class.Image
		}
		if listed.Findings != nil {
			facts.Findings = listed.Findings(ctx)
		}
	}
	// The engine's words are the better ones, since it knows the command that did it.
	engines := slices.Clone(facts.Findings)
	for _, found := range slices.Concat(reading.CheckTasks(j.Class), reading.SharedVolumes(j.table)) {
		isSameControl := func(other witness.Violation) bool { return other.Rule.Control().String() == found.Control }
		isSameVolume := func(other verdict.Consequence) bool {
			return found.SharedVolume != "" && other.SharedVolume == found.SharedVolume
		}
		if !slices.ContainsFunc(facts.Violations, isSameControl) && !slices.ContainsFunc(engines, isSameVolume) {
			facts.Findings = append(facts.Findings, found)
		}
	}
	return facts
}

// failSharedCgroups fails each sandbox whose cgroup looks like its own, and is another sandbox's too.
func failSharedCgroups(bySandbox [][]Judged) {
	users := map[string]int{}
	for _, containers := range bySandbox {
		if len(containers) > 0 {
			users[containers[0].cgroup]++
		}
	}
	for _, containers := range bySandbox {
		for i := range containers {
			if each := &containers[i]; each.cgroup != "" && users[each.cgroup] > 1 {
				each.Control("memory").Add(verdict.Finding{
					Rule: control.MemoryShared.Name(), Result: verdict.Fail, Position: each.Position,
					Message: "another sandbox has the cgroup " + each.cgroup + " too", Fix: "give each its own",
				})
			}
		}
	}
}

// whyMeantForSandbox says why a container should be in a sandbox, or returns "". It goes by names, which only ever add
// to what must be shown.
func (r Request) whyMeantForSandbox(ctx context.Context, listed Container) string {
	names := strings.ToLower(listed.Runtime + " " + listed.Program)
	if r.OnlyListed || strings.Contains(names, "runsc") || strings.Contains(names, "gvisor") ||
		r.Class != nil && slices.Contains([]string{listed.Runtime, listed.Program}, r.Class.Runtime.Path) {
		return "its runtime is called " + listed.Runtime
	}
	for _, class := range r.Classes {
		if listed.runsImageOf(ctx, class) {
			return "it has the image of the class " + class.Name
		}
	}
	if slices.ContainsFunc(r.Workloads, listed.IsCalled) {
		return "it was named as a workload"
	}
	return ""
}

// judgeUnsandboxed returns the subject for a container that should be in a sandbox, and was found in none. It returns
// nil if the container has ended since it was listed.
func judgeUnsandboxed(ctx context.Context, listed Container, reason string) *verdict.Subject {
	process := fmt.Sprint("/proc/", listed.Pid)
	cgroups, _ := os.ReadFile(process + "/cgroup")
	if (listed.isFromHost || strings.Contains(string(cgroups), listed.ID)) && !sys.ProcessAt(process).Gone {
		return new(witness.UnreadSubject(listed.Name, verdict.Fail,
			fmt.Sprintf("%s, but it runs on the host's kernel, as the process %d", reason, listed.Pid),
			"give it a runtime that leads to gVisor in the engine's settings, and then start it again: "+
				"a container keeps the runtime that it was started with"))
	}
	if listed.isFromHost {
		return nil
	}
	switch listed.Fate(ctx) {
	case Ended:
		return nil
	case Restarts:
		return new(witness.UnreadSubject(listed.Name, verdict.NotShown,
			"it is being restarted under "+listed.Runtime+", so what it runs in cannot be read",
			"remove it, or have it stay up; then try again"))
	default:
		return new(witness.UnreadSubject(listed.Name, verdict.NotShown,
			"the engine says that it runs under "+listed.Runtime+", and no process of it can be seen from here",
			"run sandvet on the engine's own machine, outside any container"))
	}
}
