package suites

import (
	"strings"
	"testing"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Class is one class of the profile, as the lock pins it.
type Class struct {
	suite *Suite
	class *verify.Class
	// test is the one that is running.
	test testing.TB
	// A test that calls Fixture is run once for each launch. round is the one that it is at, of rounds.
	round, rounds int
}

// Control runs one control on the class's launch spec.
func (c *Class) Control(t testing.TB, id string) Control {
	t.Helper()
	found, ok := control.Find(id)
	if !ok {
		t.Fatalf("there is no control %q; run `sandvet gen`", id)
	}
	if id == verdict.BindingControl {
		c.skipIfLeftOut(t)
	} else if id == "image" && c.suite.process.Image != "" {
		c.suite.skip(t, "a test names the profile's image; the decision runs this control on the one that "+
			"-sandvet.image gives")
	}
	outcome := found.Check(c.class.Spec, c.class.Policy)
	return Control{Result: string(outcome.Result), findings: outcome.Findings, values: found.Values(c.class.Spec)}
}

// Spec returns a fresh copy of the class's launch spec. If that fails a control as it is, no edit could show anything,
// so the test is skipped, and the run fails.
func (c *Class) Spec() *Spec {
	c.skipIfLeftOut(c.test)
	fresh := &Spec{base: c.class.Spec, edited: c.class.Spec, policy: c.class.Policy, revision: c.suite.config.Revision}
	if failed := fresh.DeniedBy(); len(failed) > 0 {
		c.suite.skipBehind(c.test, "the unedited spec fails "+strings.Join(failed, ", "))
	}
	return fresh
}

// skipIfLeftOut does what `sandvet check --cluster` does for a class whose lock has no build of gVisor.
func (c *Class) skipIfLeftOut(t testing.TB) {
	if c.class.IsLeftOut() {
		c.suite.skip(t, "not shown: no build of gVisor is pinned, and the cluster's check needs none")
	}
}

// Spec is a launch spec to edit. Pointers are JSON pointers into what `sandvet render` prints.
type Spec struct {
	base, edited *spec.Spec
	policy       *spec.Class
	revision     int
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

// DeniedBy lists the controls that the spec does not pass, in report order. It leaves out those that are newer than
// the suite, so an upgrade does not change the answer.
func (s *Spec) DeniedBy() []string { return control.At(s.revision, control.Failed(s.edited, s.policy)) }
