package prove

import (
	"context"
	"errors"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Proof is one workload on one host, with what its fixtures have shown.
type Proof struct {
	engine.Candidate
	Class *project.Class
	// Runner is nil unless the fixtures are launched from this process.
	Runner *Runner

	// answered has the results that a node's agent gave.
	answered map[string]verdict.Fixture
	// isRemote says that the workload is launched on other hosts, and isSample that not all of them were asked.
	isRemote, isSample bool
}

func newProof(class *project.Class, engineName string, candidate engine.Candidate) *Proof {
	p := &Proof{Candidate: candidate, Class: class}
	p.Subject.Engine, p.Subject.LockProblem = engineName, class.Subject.LockProblem
	if from := class.ReplaceSubject(p.Workload, p.Subject); from != nil {
		p.Subject.Target = from.Mark(p.Workload)
	}
	return p
}

// Traits returns the launcher's, or the engine's where nothing is launched from here.
func (p *Proof) Traits() engine.Traits {
	if p.Runner == nil {
		return p.Class.Engines[0].Traits()
	}
	return p.Launcher.Traits()
}

// Label names the workload. It is empty where the class's own spec is launched.
func (p *Proof) Label() string {
	if p.Workload == nil {
		return ""
	}
	return p.Subject.Label()
}

// RunFixture returns one fixture's result, and runs the fixture first if need be.
func (p *Proof) RunFixture(ctx context.Context, fixture fixtures.Fixture) verdict.Fixture {
	if p.Runner != nil {
		p.Runner.Run(ctx, fixture)
	}
	return p.reported(fixture)
}

// CheckCanTry returns an error if Try could start nothing from here.
func (p *Proof) CheckCanTry() error {
	if p.isRemote {
		return verdict.BadUsage("a test cannot start a command on a cluster's nodes",
			"write it under `denials` in the profile")
	}
	return nil
}

// Try runs a command as a denial's is run, and behind the same checks. It decides nothing.
func (p *Proof) Try(ctx context.Context, lift spec.Lift, command []string,
) (restricted, lifted fixtures.Ended, _ error) {
	imageCode, _ := fixtures.Find(fixtures.SmokeID)
	_, reason := p.whyNotLaunched(imageCode)
	if p.Runner != nil {
		p.Runner.Run(ctx)
		_, reason = p.Runner.obstacle(ctx, imageCode)
	}
	if reason != "" {
		return restricted, lifted, errors.New("the command was not run: " + reason)
	}
	return p.Runner.Lab.Try(ctx, lift, command)
}

// Decide returns the subject with the results so far, and its decision. suiteProblem may be nil.
func (p *Proof) Decide(suiteProblem *verdict.Finding) verdict.Subject {
	subject := p.Subject
	subject.SuiteProblem, subject.Fixtures = suiteProblem, nil
	for _, fixture := range p.Class.Fixtures() {
		result := p.reported(fixture)
		subject.Fixtures = append(subject.Fixtures, result)
		for _, warning := range result.Warnings {
			warning.Position = result.Position
			subject.Warnings = append(slices.Clip(subject.Warnings), warning)
		}
		for _, tried := range result.Mechanisms {
			isSame := func(m verdict.Mechanism) bool { return m.ID == tried.ID && m.Verdict == tried.Verdict }
			if !slices.ContainsFunc(subject.Mechanisms, isSame) {
				subject.Mechanisms = append(subject.Mechanisms, tried)
			}
		}
	}
	required := report.RequiredLive(&subject, p.Class.Declared, p.Class.Project.Options.Only)
	required.Filtered = required.Filtered || p.isSample
	verdict.Decide(&subject, required)
	return subject
}

// reported returns a fixture's result as the report has it. The binding is reported whenever it stopped the others,
// even if --only left it out.
func (p *Proof) reported(fixture fixtures.Fixture) verdict.Fixture {
	result, declared := p.resultOf(fixture), p.Class.Declared
	if !fixture.IsSelected(p.Class.Project.Options.Only) && (result.Verdict == verdict.Enforced || !result.Started()) {
		result = skipped(fixture, verdict.SkipFiltered, "--only left it out")
	}
	result.Mandatory, result.Position = fixture.IsMandatory(declared.Mandatory), declared.Locate(fixture.Setting)
	if p.Workload != nil {
		result.Position = p.Subject.Position
		// With no broker, a workload passes the network control only with no network at all.
		result.Mandatory = result.Mandatory && (!fixture.IsOfBroker() || p.Traits().Can(engine.Broker))
	}
	return result
}

// resultOf returns what the runner or the agent found, or why neither tried the fixture.
func (p *Proof) resultOf(fixture fixtures.Fixture) verdict.Fixture {
	if p.Runner != nil {
		return p.Runner.Result(fixture)
	} else if result, isAnswered := p.answered[fixture.ID]; isAnswered {
		return result
	}
	skip, reason := p.whyNotLaunched(fixture)
	return skipped(fixture, skip, reason)
}

// whyNotLaunched says why a fixture has no result, in a proof that has no Runner.
func (p *Proof) whyNotLaunched(fixture fixtures.Fixture) (verdict.Skip, string) {
	switch skip, reason := whyNotApplicable(fixture, p.waived(), p.Traits()); {
	case skip != "":
		return skip, reason
	case p.Subject.HostProblem != nil:
		return verdict.SkipHost, hostLacks
	case p.Subject.ClusterProblem != nil:
		return verdict.SkipBlocked, "there is no result from the cluster"
	default:
		return verdict.SkipBlocked, "what fails a control is never launched"
	}
}

// waived lists the controls whose every finding is waived.
func (p *Proof) waived() (ids []string) {
	for _, control := range p.Subject.Controls {
		if control.Waived {
			ids = append(ids, control.ID)
		}
	}
	return ids
}
