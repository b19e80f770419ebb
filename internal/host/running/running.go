// Package running judges the sandboxes that are on this host now, with what the witness reads. It starts no sandbox,
// and changes nothing. Start with Judge.
package running

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Container is one that an engine says is running. None of it is evidence of a sandbox.
type Container struct {
	ID, Name string
	Pid      int
	// Runtime is the name that it was started with, and Program what the engine has under that name now.
	Runtime, Program string
	// Image is the reference that it was started with, and Digests are those that the engine knows that image by.
	Image             string
	Digests, ImageEnv []string
	// HasConfig is set where Digests lack that of the image's config. It is slow.
	HasConfig func(ctx context.Context, digest string) bool
	// Lapses are those that only the engine can see.
	Lapses []witness.Lapse
	// StillRuns asks the engine again.
	StillRuns func(ctx context.Context) bool
}

// Request says what to judge.
type Request struct {
	// Class may be nil.
	Class *spec.Class
	// Listed must be from before the call, so that each is either found or has ended.
	Listed []Container
	// OnlyListed leaves out every other sandbox, and takes each of Listed to claim gVisor.
	OnlyListed bool
	Cgroups    *cgroup.Hierarchy
	Digests    *runtimes.Digests
}

// Judge returns a subject, with no decision yet, for each running container of a gVisor sandbox, and for each listed
// one that claims gVisor and is not on it.
func Judge(ctx context.Context, request Request) (subjects []verdict.Subject) {
	sandboxes := witness.ReadTable().Sandboxes(request.Digests)
	if request.OnlyListed {
		sandboxes = slices.DeleteFunc(sandboxes, func(s *witness.Sandbox) bool { return request.listedAt(s) == nil })
	}
	readings := make([][]*witness.Reading, len(sandboxes))
	judged := make([][]verdict.Subject, len(sandboxes))
	defaults := &runtimes.Defaults{}
	var workers sync.WaitGroup
	// Some wait for a sandbox that is starting or ending, so there are more than cores.
	slots := make(chan struct{}, 4*runtime.GOMAXPROCS(0))
	for i, sandbox := range sandboxes {
		slots <- struct{}{}
		workers.Go(func() {
			defer func() { <-slots }()
			readings[i] = withoutPause(sandbox.Containers(ctx, request.Cgroups))
			for _, reading := range readings[i] {
				known := request.known(ctx, reading, request.listedAt(sandbox))
				known.AppliesSeccomp = reading.NeedsSeccompDefault() && defaults.AppliesSeccomp(ctx, reading.Gofer())
				judged[i] = append(judged[i], reading.Judge(request.Class, known))
			}
		})
	}
	workers.Wait()
	objectToSharing(readings, judged)

	subjects = slices.Concat(judged...)
	for _, listed := range request.Listed {
		isFound := func(s *witness.Sandbox) bool { return s.Is(listed.Pid, listed.ID) }
		if request.claimsGVisor(listed) && !slices.ContainsFunc(sandboxes, isFound) {
			subjects = append(subjects, impostor(ctx, listed)...)
		}
	}
	slices.SortStableFunc(subjects, func(a, b verdict.Subject) int { return cmp.Compare(a.Name, b.Name) })
	return subjects
}

func (r Request) listedAt(sandbox *witness.Sandbox) *Container {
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

func (r Request) known(ctx context.Context, reading *witness.Reading, listed *Container) witness.Known {
	if listed == nil {
		return reading.Unpacked()
	}
	known := witness.Known{Name: listed.Name, Image: listed.Image, ImageEnv: listed.ImageEnv, Lapses: listed.Lapses}
	// What runs is the class's image, whatever it was called when it was started.
	if r.Class != nil {
		_, pinned := spec.SplitImage(r.Class.Image)
		isClasss := func(digest string) bool { return digest == pinned || slices.Contains(r.Class.Manifests, digest) }
		if slices.ContainsFunc(listed.Digests, isClasss) ||
			image.IsArchive(r.Class.Image) && listed.HasConfig != nil && listed.HasConfig(ctx, pinned) {
			known.Image = r.Class.Image
		}
	}
	return known
}

// objectToSharing finds a cgroup or a volume that looks like one sandbox's own, and that another has too.
func objectToSharing(readings [][]*witness.Reading, judged [][]verdict.Subject) {
	users := map[string]map[int]bool{}
	for sandbox, containers := range readings {
		for _, reading := range containers {
			for thing := range reading.Own() {
				if users[thing] == nil {
					users[thing] = map[int]bool{}
				}
				users[thing][sandbox] = true
			}
		}
	}
	for sandbox, containers := range readings {
		for i, reading := range containers {
			subject, own := &judged[sandbox][i], reading.Own()
			for _, thing := range slices.Sorted(maps.Keys(own)) {
				if len(users[thing]) > 1 {
					subject.Control(own[thing]).Add(verdict.Finding{
						Rule: "shared", Result: verdict.Fail, Position: subject.Position,
						Message: "another sandbox has " + thing + " too", Fix: "give each its own",
					})
				}
			}
		}
	}
}

// claimsGVisor goes by names, which only ever add to what must be shown.
func (r Request) claimsGVisor(listed Container) bool {
	names := strings.ToLower(listed.Runtime + " " + listed.Program)
	return r.OnlyListed || strings.Contains(names, "runsc") || strings.Contains(names, "gvisor") ||
		r.Class != nil && slices.Contains([]string{listed.Runtime, listed.Program}, r.Class.Runtime.Path)
}

// impostor returns nothing for a container that has ended since it was listed.
func impostor(ctx context.Context, listed Container) []verdict.Subject {
	process := fmt.Sprint("/proc/", listed.Pid)
	cgroups, _ := os.ReadFile(process + "/cgroup")
	if strings.Contains(string(cgroups), listed.ID) && !sys.ProcessAt(process).Gone {
		return []verdict.Subject{witness.Unseen(listed.Name, verdict.Fail,
			fmt.Sprintf("its runtime is called %s, but it runs on the host's kernel, as the process %d",
				listed.Runtime, listed.Pid),
			"have that name lead to gVisor in the engine's settings, and then start the container again: "+
				"it keeps the runtime that it was started with")}
	}
	if !listed.StillRuns(ctx) {
		return nil
	}
	return []verdict.Subject{witness.Unseen(listed.Name, verdict.NotShown,
		"the engine says that it runs under "+listed.Runtime+", and no process of it can be seen from here",
		"run sandvet on the engine's own machine, outside any container")}
}
