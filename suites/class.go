package suites

import (
	"testing"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Class is one class of the profile, as the lock pins it.
type Class struct {
	suite *Suite
	class *verify.Class
}

// Control runs one control on the class's launch spec.
func (c *Class) Control(t testing.TB, id string) Control {
	t.Helper()
	found, ok := control.Find(id)
	if !ok {
		t.Fatalf("there is no control %q; run `sandvet gen`", id)
	}
	outcome := found.Check(c.class.Spec, c.class.Policy)
	return Control{Result: string(outcome.Result), findings: outcome.Findings, values: found.Values(c.class.Spec)}
}

// Fixture runs one fixture on this host. Without -sandvet.live it skips the test. With -sandvet.engine=docker it
// judges the fixture on each of the class's containers, and ends the test.
func (c *Class) Fixture(t testing.TB, id string) Fixture {
	t.Helper()
	if !c.suite.Live() {
		t.Skip("static only: add -sandvet.live to run this on a host with gVisor")
	}
	if !c.suite.options.Selective {
		c.class.RunFixtures(c.suite.ctx) // side by side, and in the order that `sandvet verify` uses
	}
	outcomes, ok := c.class.Fixture(c.suite.ctx, id)
	if !ok {
		t.Fatalf("the class has no fixture %q; run `sandvet gen`", id)
	}
	if c.suite.options.Engine == engine.DockerName {
		judgeContainers(t, outcomes)
	}
	return fixtureOf(outcomes[0])
}

func fixtureOf(outcome verdict.Fixture) Fixture {
	return Fixture{Verdict: string(outcome.Verdict), Witness: string(outcome.Witness), outcome: outcome}
}

// judged ends a test that judgeContainers has already passed or failed.
type judged struct{}

// judgeContainers takes the place of the rest of a fixture's test. The values that a test goes on to assert are the
// class's, and a user's container has its own, which the fixture's claims have been held to.
func judgeContainers(t testing.TB, outcomes []verdict.Fixture) {
	t.Helper()
	shown := false
	for _, outcome := range outcomes {
		shown = shown || outcome.Verdict == verdict.Enforced
		if outcome.Verdict != verdict.Enforced && outcome.Mandatory && outcome.Skipped != verdict.SkipWaived {
			t.Fatalf("%s: %s: %v", outcome.Position, outcome.Verdict, fixtureOf(outcome))
		}
	}
	if len(outcomes) == 0 {
		t.Fatal("no container could be read from the class's targets")
	} else if !shown {
		t.Skipf("not shown: %v", fixtureOf(outcomes[0]))
	}
	panic(judged{})
}

// Spec returns a fresh copy of the class's launch spec.
func (c *Class) Spec() *Spec {
	return &Spec{base: c.class.Spec, edited: c.class.Spec, policy: c.class.Policy}
}

// Spec is a launch spec to edit. Pointers are JSON pointers into what `sandvet render` prints.
type Spec struct {
	base, edited *spec.Spec
	policy       *spec.Class
}

// Set replaces a value, or adds it. A pointer that ends in "/-" appends to a list.
func (s *Spec) Set(t testing.TB, pointer, json string) {
	t.Helper()
	if json == "" {
		t.Fatal("the value must be JSON; to take one out, use Remove")
	}
	s.apply(t, mutation.Set(pointer, json))
}

// Remove takes a value out.
func (s *Spec) Remove(t testing.TB, pointer string) {
	t.Helper()
	s.apply(t, mutation.Remove(pointer))
}

func (s *Spec) apply(t testing.TB, edit mutation.Edit) {
	t.Helper()
	edited, err := mutation.Apply(s.edited, []mutation.Edit{edit})
	if err != nil {
		t.Fatal(safetext.Line(err.Error()))
	}
	s.edited = edited
}

// Changed reports whether the edits made any difference.
func (s *Spec) Changed() bool { return !s.edited.Equal(s.base) }

// DeniedBy lists the controls that the spec does not pass, in report order.
func (s *Spec) DeniedBy() []string { return control.Failed(s.edited, s.policy) }
