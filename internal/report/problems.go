package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Problem is one reason why a subject did not hold, in the form that every renderer needs.
type Problem struct {
	Subject string
	// Kind is input, host, node, cluster, suite, lock, control, mutation or fixture.
	Kind, ID, Outcome string
	verdict.Finding

	// control is the one that a control's or a fixture's problem is about.
	control string
	// isEdit marks a mutation that was sent to a cluster.
	isEdit bool
	// alsoAbout has the other controls that the same doubt leaves unshown.
	alsoAbout []string
	// isShared is true where Subject lists all that have the problem.
	isShared bool
}

// Title names the check and how it went.
func (p Problem) Title() string {
	if p.ID == p.Kind {
		return p.Outcome
	} else if p.alsoAbout != nil {
		return fmt.Sprintf("%s %s and %d more: %s", p.Kind, p.ID, len(p.alsoAbout), p.Outcome)
	}
	return fmt.Sprintf("%s %s: %s", p.Kind, p.ID, p.Outcome)
}

// Problems lists them for all subjects, each subject's most telling first. Workloads that never asked for gVisor go
// last, since a reader may take only the first few.
func (r *Report) Problems() []Problem {
	problems, last := r.inputProblems(), []Problem(nil)
	for i := range r.Subjects {
		if subject := &r.Subjects[i]; subject.Kind == verdict.OtherWorkload {
			last = append(last, r.problemsOf(subject)...)
		} else {
			problems = append(problems, r.problemsOf(subject)...)
		}
	}
	return append(problems, last...)
}

// worstFirst also brings together the problems that have one fix.
func worstFirst(a, b Problem) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Fix, b.Fix))
}

// Warnings lists what needs a person and changes no status.
func (r *Report) Warnings() (warnings []Problem) {
	for i := range r.Subjects {
		warnings = append(warnings, warningsOf(&r.Subjects[i])...)
	}
	return warnings
}

func warningsOf(subject *verdict.Subject) (warnings []Problem) {
	for _, finding := range subject.Warnings {
		warnings = append(warnings, Problem{
			Subject: subject.Label(), Kind: warningKind, ID: warningKind, Outcome: "warning: " + finding.Rule,
			Finding: finding,
		})
	}
	return warnings
}

const warningKind, lockKind = "warning", "lock"

func (r *Report) inputProblems() (problems []Problem) {
	for _, input := range r.Inputs {
		if input.Problem != nil {
			problems = append(problems, Problem{
				Subject: input.File, Kind: "input", ID: "input", Outcome: "it could not be checked",
				Finding: *input.Problem,
			})
		}
	}
	return problems
}

// isLive reports whether a subject was to be launched. A target may only have been read, beside a class that was.
func isLive(subject *verdict.Subject) bool { return subject.Engine != "" }

// problemsOf leaves out what was only not run because of another problem.
func (r *Report) problemsOf(subject *verdict.Subject) (problems []Problem) {
	add := func(kind, id, outcome string, finding verdict.Finding) {
		finding.Position = cmp.Or(finding.Position, subject.Position)
		problems = append(problems, Problem{
			Subject: subject.Label(), Kind: kind, ID: id, Outcome: outcome, Finding: finding,
		})
	}
	if subject.ClusterProblem != nil {
		add("node", "node", "there is no result", *subject.ClusterProblem)
	}
	if subject.HostProblem != nil {
		add("host", "host", "this host cannot run the fixtures", *subject.HostProblem)
	}
	if cluster := subject.Cluster; cluster != nil && cluster.Problem != nil {
		add("cluster", cluster.Problem.Rule, string(verdict.NotShown), *cluster.Problem)
	}
	problems = slices.Concat(problems, controlProblems(subject), mutationProblems(subject), editProblems(subject))
	for _, outcome := range []verdict.Verdict{
		verdict.NoEffect, verdict.Absent, verdict.NoPrivilege, verdict.Inconclusive, verdict.NotRun,
	} {
		for _, fixture := range subject.Fixtures {
			if fixture.Verdict == outcome && r.counts(fixture) && fixture.Fix != "" {
				add("fixture", fixture.ID, string(outcome), verdict.Finding{
					Message: fixture.Message, Fix: fixture.Fix, Position: fixture.Position,
				})
				problems[len(problems)-1].control = fixture.Control
			}
		}
	}
	if subject.SuiteProblem != nil {
		add("suite", "suite", "the generated suite failed", *subject.SuiteProblem)
	}
	if subject.LockProblem != nil {
		add(lockKind, lockKind, "not pinned", *subject.LockProblem)
	}
	return problems
}

// controlProblems gives a doubt once, however many controls it touches.
func controlProblems(subject *verdict.Subject) (problems []Problem) {
	bySeverity := func(a, b verdict.Control) int { return cmp.Compare(control.Severity(b.ID), control.Severity(a.ID)) }
	for _, outcome := range slices.SortedStableFunc(slices.Values(subject.Controls), bySeverity) {
		for _, finding := range outcome.Findings {
			if isExplained(subject, outcome.ID, finding) || !outcome.Objects(finding, isLive(subject)) {
				continue
			}
			finding.Position = cmp.Or(finding.Position, subject.Position)
			if finding.Rule == verdict.RuleUnseen {
				if i := slices.IndexFunc(problems, func(p Problem) bool { return p.SameAs(finding) }); i >= 0 {
					problems[i].alsoAbout = append(problems[i].alsoAbout, outcome.ID)
					continue
				}
			}
			problems = append(problems, Problem{
				Subject: subject.Label(), Kind: "control", ID: outcome.ID, Finding: finding, control: outcome.ID,
				Outcome: string(cmp.Or(finding.Result, outcome.Result)),
			})
		}
	}
	return problems
}

// isExplained matches a finding that only a measurement could have settled, where another problem says why there is
// none.
func isExplained(subject *verdict.Subject, control string, finding verdict.Finding) bool {
	if control == "pids" && finding.Result == verdict.Elsewhere {
		return subject.HostProblem != nil || subject.ClusterProblem != nil
	}
	return subject.HostProblem != nil && control == verdict.BindingControl && finding.Rule == verdict.RuleUnpinned
}

func mutationProblems(subject *verdict.Subject) (problems []Problem) {
	for _, mutation := range subject.Mutations {
		if mutation.Cluster == "" && !mutation.Denied && (!mutation.NotRun || len(subject.FailedControls()) == 0) {
			problems = append(problems, Problem{
				Subject: subject.Label(), Kind: "mutation", ID: mutation.ID, Outcome: mutationOutcome(mutation),
				Finding: verdict.Finding{
					Message: mutation.Message, Fix: mutationFix(mutation),
					Position: cmp.Or(mutation.Position, subject.Position),
				},
			})
		}
	}
	return problems
}

// counts reports whether a fixture counts towards the status.
func (r *Report) counts(fixture verdict.Fixture) bool {
	return fixture.Skipped != verdict.SkipFiltered && fixture.Skipped != verdict.SkipWaived &&
		(fixture.Mandatory || slices.Contains(r.Only, fixture.ID))
}

func mutationOutcome(mutation verdict.Mutation) string {
	if mutation.Cluster != "" {
		return editOutcome(mutation)
	} else if mutation.NotRun {
		return string(verdict.NotRun)
	}
	return "not denied as expected"
}

func mutationFix(mutation verdict.Mutation) string {
	switch {
	case mutation.NotRun:
		return "first make the unedited spec pass"
	case mutation.File != "":
		return "correct its `set` or its `denied-by`"
	default:
		return "this is a built-in mutation, so report it as a bug in sandvet"
	}
}

// Failed lists the IDs of the checks that have a problem, each once.
func (r *Report) Failed() []string { return IDsOf(r.Problems()) }

// IDsOf lists the IDs of the checks that these problems are about, each once.
func IDsOf(problems []Problem) (ids []string) {
	for _, problem := range problems {
		ids = append(append(ids, problem.ID), problem.alsoAbout...)
	}
	return safetext.Unique(ids)
}
