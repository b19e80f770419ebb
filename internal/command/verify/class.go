package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/prove"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Class is one class within a session.
type Class struct {
	*check.Class
	receipts

	session *Session
	// proofs has one for each workload on each host.
	proofs []*prove.Proof
}

// decide returns the class's own subjects, which start with one for each proof, and those of the targets that were only
// read. It adds the caller's failure only where the class's results do not already explain one.
func (c *Class) decide() (own, read []verdict.Subject) {
	only := c.session.options.Only
	if c.session.options.Live {
		only = nil // there it names fixtures
	}
	own, read = c.decideOwn(c.earlierTestFailure()), c.DecideTargets(only)
	hasFailed := func(subject verdict.Subject) bool { return !subject.Status.Held() }
	isExplained := verdict.AnyProblem(c.Inputs()) || slices.ContainsFunc(slices.Concat(own, read), hasFailed)
	if c.session.callersFailure != nil && !isExplained {
		own = c.decideOwn(c.session.callersFailure)
	}
	return own, read
}

// decideOwn returns the subjects of all but the targets that were only read. suiteProblem may be nil.
func (c *Class) decideOwn(suiteProblem *verdict.Finding) (subjects []verdict.Subject) {
	if !c.session.options.Live {
		return c.Decide(suiteProblem)
	}
	isReported := false
	for _, proof := range c.proofs {
		subjects, isReported = append(subjects, proof.Decide(suiteProblem)), isReported || proof.Workload == nil
	}
	// Where only its targets are launched, the class itself is reported only if it is what kept them from being.
	if subject := c.Subject; !isReported && len(subject.FailedControls()) > 0 {
		subject.SuiteProblem = suiteProblem
		verdict.Decide(&subject, report.RequiredLive(&subject, c.Declared, c.session.options.Only))
		subjects = append(subjects, subject)
	}
	return subjects
}

// Launch is one fixture's result for one way that the class is launched.
type Launch struct {
	// Workload is empty where the class's own spec was launched.
	Workload string
	verdict.Fixture
}

// Fixture returns one fixture's result for each proof, and runs it if need be. It reports whether the class has such a
// fixture.
func (c *Class) Fixture(ctx context.Context, id string) (launches []Launch, known bool) {
	all := c.Fixtures()
	i := slices.Index(fixtures.IDs(all), id)
	if i < 0 {
		return nil, false
	}
	for _, proof := range c.proofs {
		launches = append(launches, Launch{proof.Label(), proof.RunFixture(ctx, all[i])})
	}
	return launches, true
}

// Tried is how a command went, for one way that the class is launched.
type Tried struct {
	// Workload is empty where the class's own spec was launched.
	Workload           string
	Restricted, Lifted fixtures.Ended
}

// Try runs a command as a denial's is run, and behind the same checks. It decides nothing.
func (c *Class) Try(ctx context.Context, lift spec.Lift, command []string) (all []Tried, err error) {
	switch err := c.Declared.CheckLift(lift); {
	case err != nil:
		return nil, err
	case !profile.IsCommand(command):
		return nil, verdict.BadUsage("there is no command", "give the program and its arguments")
	case len(c.proofs) == 0:
		return nil, errors.New("no workload could be read from the class's targets")
	}
	for _, proof := range c.proofs {
		if err := proof.CheckCanTry(); err != nil {
			return nil, err
		}
	}
	for _, proof := range c.proofs {
		tried := Tried{Workload: proof.Label()}
		if tried.Restricted, tried.Lifted, err = proof.Try(ctx, lift, command); err != nil {
			return nil, err
		}
		all = append(all, tried)
	}
	return all, nil
}
