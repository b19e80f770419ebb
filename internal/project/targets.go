package project

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ReadTargets reads the class's targets, holds them to the class as it is pinned so far, and chooses its engines.
func (c *Class) ReadTargets(ctx context.Context) {
	c.readTargets(ctx, c.handedOver)
	c.chooseEngines()
}

func (c *Class) readTargets(ctx context.Context, ambientOf func(profile.Target) *target.Ambient) {
	p := c.Project
	c.Policy, c.Spec = c.Declared.Pinned(p.Lock)
	if p.Options.Image != "" || p.Options.NoTargets {
		return // a target names the profile's image, and no other
	}
	for _, declared := range c.Declared.Targets {
		declared.Context = slices.Concat(declared.Context, p.contextFiles())
		read := target.Read(ctx, declared, ambientOf(declared), p.Profile.Path, c.Policy, p.Began)
		c.Targets = append(c.Targets, read)
	}
}

// contextFiles makes the paths from the command line absolute, so that they are not read from the profile's folder.
func (p *Project) contextFiles() (all []string) {
	for _, path := range p.Options.Context {
		path, _ = filepath.Abs(path) // reading it reports a failure
		all = append(all, path)
	}
	return all
}

// liveTargets leaves out those that are only read.
func (c *Class) liveTargets() []*target.Target {
	return slices.DeleteFunc(slices.Clone(c.Targets), func(each *target.Target) bool { return each.OnlyRead })
}

// Inputs lists the files that the class's targets were read from, each with its problem, if it has one.
func (c *Class) Inputs() (inputs []verdict.Input) {
	for _, each := range c.Targets {
		inputs = append(inputs, each.Inputs...)
	}
	return inputs
}

// ReplaceSubject puts what an engine or a cluster knows of a workload in the place of what its file says. It returns
// the workload's target, or nil if it has none.
func (c *Class) ReplaceSubject(workload *format.Workload, subject verdict.Subject) *target.Target {
	for _, each := range c.Targets {
		if i := slices.Index(each.Workloads, workload); i >= 0 {
			each.Subjects[i] = subject
			return each
		}
	}
	return nil
}

// LeftOut names each of the class's targets that a live run did not launch.
func (c *Class) LeftOut() (all []verdict.LeftOut) {
	if c.Project.Options.Image != "" {
		for _, each := range c.Declared.Targets {
			all = append(all, verdict.LeftOut{Name: each.Source(), Class: c.Name, Why: "another image was given"})
		}
	}
	for _, each := range c.Targets {
		for i, workload := range each.Workloads {
			why := "the run was narrowed to the engine " + c.Engines[0].Name()
			switch {
			case each.Subjects[i].Engine != "":
				continue
			case each.OnlyRead:
				why = "its target has `live: false`"
			case !each.IsLive(workload):
				why = "an OCI config names no launcher"
			}
			all = append(all, verdict.LeftOut{Name: workload.Name + " in " + each.Source(), Class: c.Name, Why: why})
		}
	}
	return all
}

// Placements returns where the Pods of the selected classes go, with no namespace settled yet. Their targets must have
// been read.
func (p *Project) Placements(ctx context.Context) (selected []*target.Placement, err error) {
	// A class that was not selected is still a neighbour of those that were.
	var all []*target.Placement
	for _, declared := range p.Profile.Classes {
		i := slices.IndexFunc(p.Classes, func(class *Class) bool { return class.Declared == declared })
		class := &Class{Project: p, Declared: declared}
		if i >= 0 {
			class = p.Classes[i]
		} else {
			class.readTargets(ctx, func(profile.Target) *target.Ambient { return nil })
		}
		pods, err := target.PodsOf(class.Policy, class.Targets, p.contextFiles())
		if err != nil {
			return nil, err
		}
		placements, err := target.Place(class.Policy, pods)
		if err != nil {
			return nil, err
		} else if i >= 0 {
			selected = append(selected, placements...)
		}
		all = append(all, placements...)
	}
	return selected, target.Introduce(all)
}
