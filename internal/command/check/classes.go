// Package check is `sandvet check`: the controls and mutations, on a profile or on files, with no root and no runtime.
// Start with Profile or Files.
package check

import (
	"context"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to check.
type Options struct {
	// Profile and Class may be empty for Files, which then holds the files to no class.
	Profile, Class string
	Only           []string
	// Context names files that describe the engine or the cluster.
	Context []string
	Cluster project.Cluster
	Search  Search
}

func (o Options) ofProject() project.Options {
	return project.Options{Profile: o.Profile, Class: o.Class, Only: o.Only, Context: o.Context, Cluster: o.Cluster}
}

// Class is a class of a project, with what a cluster said of its Pods.
type Class struct {
	*project.Class
	// DryRuns has one for each Pod that was sent to a cluster.
	DryRuns []DryRun
}

// Profile checks the classes of a profile, and their targets.
func Profile(ctx context.Context, options Options) (*report.Report, error) {
	p, classes, err := Open(ctx, options.ofProject())
	if err != nil {
		return nil, err
	}
	var subjects, ofTargets []verdict.Subject
	var inputs []verdict.Input
	for _, class := range classes {
		subjects, inputs = append(subjects, class.Decide(nil)...), append(inputs, class.Inputs()...)
		ofTargets = append(ofTargets, class.DecideTargets(options.Only)...)
	}
	return p.Report(false, append(subjects, ofTargets...), inputs...), ctx.Err()
}

// Open loads a project, checks its classes and reads their targets. It asks the cluster if the options say so, and
// connects no engine.
func Open(ctx context.Context, options project.Options) (p *project.Project, classes []*Class, err error) {
	if p, err = project.Load(options); err != nil {
		return nil, nil, err
	}
	if err := p.ValidateOnly(false); err != nil {
		return nil, nil, err
	}
	for _, class := range p.Classes {
		class.ReadTargets(ctx)
		class.Check()
		class.CheckReleaseName()
		classes = append(classes, &Class{Class: class})
	}
	if options.Cluster.Ask {
		err = sendClasses(ctx, p, classes)
	}
	return p, classes, err
}

// Decide returns the class's own subject, or none where its Pods' dry runs stand for it. suiteProblem may be nil.
func (c *Class) Decide(suiteProblem *verdict.Finding) []verdict.Subject {
	subject := c.Subject
	subject.SuiteProblem = suiteProblem
	hasChecks := report.DecideStatic(&subject, mutation.IDs(c.Declared.AllMutations()), c.Project.Options.Only)
	if c.IsLeftOut() || len(c.DryRuns) > 0 && !hasChecks {
		return nil
	}
	return []verdict.Subject{subject}
}

// DecideTargets returns a subject for each workload that was only read, and then the dry runs. Those go through none
// of our mutations, which test our controls and not a user's file.
func (c *Class) DecideTargets(only []string) (subjects []verdict.Subject) {
	for _, each := range c.Targets {
		for _, subject := range each.Subjects {
			isOnlyRead := subject.Engine == "" && subject.Cluster == nil
			if isOnlyRead && report.DecideStatic(&subject, nil, only) {
				subjects = append(subjects, subject)
			}
		}
	}
	for _, run := range c.DryRuns {
		subjects = append(subjects, run.Subject)
	}
	return subjects
}
