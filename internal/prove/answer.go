package prove

import (
	"cmp"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// takeAnswer believes an agent's measurements, and holds them to the lock and to the class itself.
func (p *Proof) takeAnswer(result kubernetes.Result, workload *kubernetes.Workload) {
	class, subject := p.Class, &p.Subject
	subject.HostProblem, subject.Runtime = result.Lacks, result.Runtime
	if result.Note != "" {
		subject.Notes = append(slices.Clip(subject.Notes), result.Note)
	}
	if result.Pids != 0 {
		subject.Controls, subject.Waivers = workload.Controls(result.Pids)
	}
	p.answered = map[string]verdict.Fixture{}
	for _, each := range result.Fixtures {
		each.Fixture.Mechanisms, each.Fixture.Warnings = each.Mechanisms, each.Warnings
		p.answered[each.ID] = each.Fixture
	}
	for _, fixture := range class.Fixtures() {
		_, isAnswered := p.answered[fixture.ID]
		if !isAnswered && len(result.Fixtures) > 0 && fixture.IsSelected(class.Project.Options.Only) {
			subject.ClusterProblem = &verdict.Finding{
				Message: "the node's agent gave no result for " + fixture.ID, Fix: kubernetes.FixVersion,
			}
		}
	}
	switch {
	case result.Runtime == nil:
	case !class.AcceptsAnyBuild:
		p.requireApproved(result.Runtime.Files)
	case p.answered[verdict.BindingFixture].Verdict == verdict.Enforced:
		_, _ = class.Project.Lock.Approve(class.Declared.RuntimeKey(), result.Runtime.Files) // it is only printed
	}
}

// requireApproved fails the runtime control if the lock does not approve a node's build.
func (p *Proof) requireApproved(build spec.Build) {
	launch := *p.Class.Spec
	launch.Runtime.Installed = build
	binding, _ := control.Find(verdict.BindingControl)
	for _, finding := range binding.Check(&launch, p.Class.Policy).Findings {
		p.Subject.Controls = slices.Clone(p.Subject.Controls) // other nodes share them
		own := p.Subject.Control(verdict.BindingControl)
		own.Findings = slices.Clip(own.Findings)
		own.Add(finding)
	}
}

// reviewEvidence fails a node whose evidence does not bear out its status, as a merge would. It takes a report of
// this proof alone. A partial one is held only to its evidence.
func (p *Proof) reviewEvidence(own *report.Report) {
	if !own.Status.Held() {
		return
	}
	p.Subject.ClusterProblem = report.Contradiction(&own.Subjects[0], p.Class.Declared)
	if own.Status != verdict.Partial {
		p.Subject.ClusterProblem = cmp.Or(p.Subject.ClusterProblem, own.Review(nil))
	}
}
