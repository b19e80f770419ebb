package format

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Workload is one service, object or container of a user's file.
type Workload struct {
	Name, Format string
	verdict.Position
	// Variant tells apart the ways in which one service may be merged, as in "with compose.debug.yaml".
	Variant string
	Notes   []string
	// Context is what is known of the engine or cluster that will launch it.
	Context *Context
	// Settings are in the terms of the format's own package, for an engine that launches the workload. They may be nil.
	Settings any

	// Build makes a launch spec for each container.
	Build func(context *Context) []*Draft
	// Hide takes the values of variables out of a message.
	Hide *strings.Replacer

	// Merged lists the files that it is put together from, for a format that has more than one.
	Merged []string
	// Included lists the other files that its settings come from.
	Included []string

	// IsUnread is true for a launch that was seen, and could not be read.
	IsUnread bool
	// Through is set on one that only starts what is in other files. It is dropped if those were read.
	Through func(Missing) bool
	// Fixer is nil where sandvet cannot edit the workload.
	Fixer *Fixer
}

// Is reports whether a user could mean this workload by a name, with or without its kind.
func (w *Workload) Is(name string) bool {
	return w.Name == name || w.Format == Kubernetes && strings.HasSuffix(w.Name, "/"+name)
}

// Files returns those that a target must name to have the workload.
func (w *Workload) Files() []string {
	if w.Merged != nil {
		return w.Merged
	}
	return []string{w.File}
}

// Specs returns the launch spec of each container.
func (w *Workload) Specs() (specs []*spec.Spec) {
	for _, each := range w.Build(w.Context) {
		specs = append(specs, each.Spec)
	}
	return specs
}

const mostWarnings = 100

var wordings = map[string]spec.Wording{OCI: spec.ForOCI, Compose: spec.ForCompose, Kubernetes: spec.ForKubernetes}

// Subject runs the controls on every container. With a class its values are the ceilings.
func (w *Workload) Subject(class *spec.Class) verdict.Subject {
	subject := verdict.Subject{
		Name: w.Name, Variant: w.Variant, Format: w.Format, Position: w.Position, Notes: slices.Clone(w.Notes),
		Mutations: []verdict.Mutation{}, Fixtures: []verdict.Fixture{},
	}
	if class != nil {
		subject.Class, subject.UserNamespaces = class.Name, class.UserNamespaces
	}
	subject.Controls = make([]verdict.Control, 0, len(control.All))
	drafts := w.Build(w.Context)
	for _, each := range drafts {
		each.Wording = cmp.Or(wordings[w.Format], spec.ForDocker)
	}
	for _, check := range control.All {
		subject.Controls = append(subject.Controls, w.merge(check, drafts, class))
	}
	subject.ImageReference, subject.Image = spec.SplitImage(drafts[0].Image)
	subject.Image = cmp.Or(subject.Image, spec.ImageID(subject.ImageReference))
	subject.ImageReference = w.withoutValues(subject.ImageReference)
	subject.Kind = w.kind(drafts[0], class)
	for _, each := range drafts {
		for _, warning := range each.warnings {
			warning.Message = w.withoutValues(warning.Message)
			if len(subject.Warnings) < mostWarnings && !slices.ContainsFunc(subject.Warnings, warning.SameAs) {
				subject.Warnings = append(subject.Warnings, warning)
			}
		}
	}
	return subject
}

func (w *Workload) kind(first *Draft, class *spec.Class) verdict.Kind {
	switch {
	case w.IsUnread:
		return verdict.Unread
	// An OCI config is written for a runtime, and cannot say which.
	case first.AsksForGVisor, w.Format == OCI, class != nil && first.Runtime.Path == class.Runtime.Path:
		return verdict.AsksForGVisor
	default:
		return verdict.OtherWorkload
	}
}

// check runs one control on one container.
func (d *Draft) check(check control.Control, class *spec.Class) verdict.Control {
	outcome := d.Doubt.apply(check.Check(d.Spec, class))
	for i, finding := range outcome.Findings {
		if fix, hasOwn := d.ownFixes[control.RuleOf(check.ID, finding)]; hasOwn {
			outcome.Findings[i].Fix = fix
		}
	}
	return outcome
}

// merge gives a finding once if every container has it, and otherwise names the container.
func (w *Workload) merge(check control.Control, drafts []*Draft, class *spec.Class) verdict.Control {
	if len(drafts) == 1 {
		outcome := drafts[0].check(check, class)
		for i, finding := range outcome.Findings {
			outcome.Findings[i].Message, outcome.Findings[i].Field = w.withoutValues(finding.Message), ""
		}
		return outcome
	}
	type identity struct {
		message string
		verdict.Position
	}
	merged := verdict.Control{ID: check.ID, Result: verdict.Pass, Findings: []verdict.Finding{}}
	outcomes, containers := make([]verdict.Control, len(drafts)), map[identity]map[int]bool{}
	for i, each := range drafts {
		outcomes[i] = each.check(check, class)
		for _, finding := range outcomes[i].Findings {
			key := identity{finding.Message, finding.Position}
			if containers[key] == nil {
				containers[key] = map[int]bool{}
			}
			containers[key][i] = true
		}
	}
	for i, outcome := range outcomes {
		merged.Result, merged.Note = merged.Result.Worse(outcome.Result), outcome.Note
		for _, finding := range outcome.Findings {
			shared := len(containers[identity{finding.Message, finding.Position}]) == len(drafts)
			if shared && i > 0 {
				continue
			} else if !shared {
				finding.Message = "container " + drafts[i].Name + ": " + finding.Message
				finding.About = append(slices.Clone(finding.About), "container:"+drafts[i].Name)
			}
			finding.Message, finding.Field = w.withoutValues(finding.Message), ""
			merged.Findings = append(merged.Findings, finding)
		}
	}
	if merged.Result != verdict.Pass {
		merged.Note = ""
	}
	return merged
}

func (w *Workload) withoutValues(text string) string {
	if w.Hide == nil {
		return text
	}
	return w.Hide.Replace(text)
}
