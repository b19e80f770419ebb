package verify

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (c *Class) readTargets(ctx context.Context) { c.readTargetsWith(ctx, c.ambientOf) }

func (c *Class) readTargetsWith(ctx context.Context, ambientOf func(profile.Target) *target.Ambient) {
	if c.session.options.Image != "" || c.session.options.NoTargets {
		return // a target names the profile's image, and no other
	}
	for _, declared := range c.declared.Targets {
		declared.Context = slices.Concat(declared.Context, absolute(c.session.options.Context))
		read := target.Read(ctx, declared, ambientOf(declared), c.session.profile.Path, c.Policy, c.session.began)
		c.Targets = append(c.Targets, read)
	}
}

// launcherOf returns the one that a workload has, or nil.
func (c *Class) launcherOf(workload *format.Workload) *launcher {
	if i := slices.IndexFunc(c.launchers, func(l *launcher) bool { return l.Workload == workload }); i >= 0 {
		return c.launchers[i]
	}
	return nil
}

// markOf returns nil for a workload that is of no target.
func (c *Class) markOf(workload *format.Workload) *verdict.Target {
	for _, each := range c.Targets {
		if slices.Contains(each.Workloads, workload) {
			return each.Mark(workload)
		}
	}
	return nil
}

// absolute keeps paths from the command line from being read as the profile's are.
func absolute(paths []string) (all []string) {
	for _, path := range paths {
		path, _ = filepath.Abs(path) // reading it reports a failure
		all = append(all, path)
	}
	return all
}

func (c *Class) decideTargets() (subjects []verdict.Subject, inputs []verdict.Input) {
	only := c.session.options.Only
	if c.session.options.Live {
		only = nil
	}
	for _, each := range c.Targets {
		inputs = append(inputs, each.Inputs...)
		for i, subject := range each.Subjects {
			if c.launcherOf(each.Workloads[i]) != nil || subject.Cluster != nil {
				continue // its launcher or its dry run gives its subject
			}
			if decided, anything := decideWorkload(subject, only); anything {
				subjects = append(subjects, decided)
			}
		}
	}
	for _, run := range c.DryRuns {
		subjects = append(subjects, run.Subject)
	}
	return subjects, inputs
}

// decideWorkload runs no mutations: they test our controls, which a user's file does not change. It reports whether
// --only left anything to decide.
func decideWorkload(subject verdict.Subject, only []string) (verdict.Subject, bool) {
	required := verdict.Required{Controls: control.IDs(), Filtered: len(only) > 0}
	keepOnly(only, &subject, &required)
	verdict.Decide(&subject, required)
	return subject, len(required.Controls) > 0
}

// Ceilings returns the class that options name for files to stay within, or nil.
func Ceilings(options Options) (*spec.Class, error) {
	if options.Profile == "" && options.Class == "" {
		return nil, nil
	}
	class, _, err := Render(cmp.Or(options.Profile, profile.DefaultPath), options.Class)
	return class, err
}
