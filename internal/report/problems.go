package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Problem is one reason why a subject did not hold, in the form that every renderer needs.
type Problem struct {
	Subject string
	// Kind is host, suite, control, mutation or fixture.
	Kind, ID, Outcome string
	verdict.Finding
}

// Title names the check and how it went.
func (p Problem) Title() string {
	if p.ID == p.Kind {
		return p.Outcome
	}
	return fmt.Sprintf("%s %s: %s", p.Kind, p.ID, p.Outcome)
}

// Problems lists them for all subjects, each subject's most telling first.
func (r *Report) Problems() (problems []Problem) {
	for i := range r.Subjects {
		problems = append(problems, r.problemsOf(&r.Subjects[i])...)
	}
	return problems
}

// problemsOf leaves out what was only not run because of another problem.
func (r *Report) problemsOf(subject *verdict.Subject) (problems []Problem) {
	add := func(kind, id, outcome string, finding verdict.Finding) {
		finding.Position = cmp.Or(finding.Position, subject.Position)
		problems = append(problems, Problem{subject.Name, kind, id, outcome, finding})
	}
	if subject.HostProblem != nil {
		add("host", "host", "this host cannot run the fixtures", *subject.HostProblem)
	}
	for _, control := range subject.Controls {
		for _, finding := range control.Findings {
			if subject.HostProblem == nil || control.ID != verdict.BindingControl || finding.Rule != verdict.RuleUnpinned {
				add("control", control.ID, string(control.Result), finding)
			}
		}
	}
	for _, mutation := range subject.Mutations {
		if !mutation.Denied && (!mutation.NotRun || len(subject.FailedControls()) == 0) {
			add("mutation", mutation.ID, mutationOutcome(mutation), verdict.Finding{Message: mutation.Message, Fix: mutationFix(mutation), Position: mutation.Position})
		}
	}
	for _, outcome := range []verdict.Verdict{verdict.NoEffect, verdict.Absent, verdict.NoPrivilege, verdict.Inconclusive, verdict.NotRun} {
		for _, fixture := range subject.Fixtures {
			if fixture.Verdict == outcome && r.counts(fixture) && fixture.Fix != "" {
				add("fixture", fixture.ID, string(outcome), verdict.Finding{Message: fixture.Message, Fix: fixture.Fix, Position: fixture.Position})
			}
		}
	}
	if subject.SuiteProblem != nil {
		add("suite", "suite", "the generated suite failed", *subject.SuiteProblem)
	}
	return problems
}

// counts reports whether a fixture bears on the status.
func (r *Report) counts(fixture verdict.Fixture) bool {
	return fixture.Skipped != verdict.SkipFiltered && (fixture.Mandatory || slices.Contains(r.Only, fixture.ID))
}

func mutationOutcome(mutation verdict.Mutation) string {
	if mutation.NotRun {
		return string(verdict.NotRun)
	}
	return "not denied as expected"
}

func mutationFix(mutation verdict.Mutation) string {
	switch {
	case mutation.NotRun:
		return "mend that first"
	case mutation.File != "":
		return "correct its `set` or its `denied-by`"
	default:
		return "this is a built-in mutation, so report it as a bug in sandvet"
	}
}

// Failed lists the IDs of the checks that have a problem, each once.
func (r *Report) Failed() (ids []string) {
	for _, problem := range r.Problems() {
		if !slices.Contains(ids, problem.ID) {
			ids = append(ids, problem.ID)
		}
	}
	return ids
}

// Relocate renames the file that every position is in, for a report that was made from another working folder.
func (r *Report) Relocate(file string) {
	move := func(position *verdict.Position) {
		if position.File != "" {
			position.File = file
		}
	}
	for i := range r.Subjects {
		subject := &r.Subjects[i]
		move(&subject.Position)
		if subject.HostProblem != nil {
			move(&subject.HostProblem.Position)
		}
		for _, control := range subject.Controls {
			for j := range control.Findings {
				move(&control.Findings[j].Position)
			}
		}
		for j := range subject.Mutations {
			move(&subject.Mutations[j].Position)
		}
		for j := range subject.Fixtures {
			move(&subject.Fixtures[j].Position)
		}
	}
}
