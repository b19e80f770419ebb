package suites

import "testing"

// Class is one class of the profile, as the lock pins it.
type Class struct {
	suite *Suite
	name  string
	// test is the one that is running.
	test testing.TB
	// A test that calls Fixture is run once for each launch. round is the one that it is at, of rounds.
	round, rounds int
}

// Name returns the one that the profile gives the class.
func (c *Class) Name() string { return c.name }

// ask sends a request about the class, and fails or skips the test if the answer says so.
func (c *Class) ask(t testing.TB, r request) answer {
	t.Helper()
	r.Class = c.name
	return c.suite.obey(t, c.suite.program.ask(r))
}

// Control runs one control on the class's launch spec.
func (c *Class) Control(t testing.TB, id string) Control {
	t.Helper()
	checked := c.ask(t, request{Ask: "control", ID: id})
	return Control{Result: checked.Result, detail: checked.Detail, values: checked.Values}
}

// Spec returns a fresh copy of the class's launch spec. If that fails a control as it is, no edit could show anything,
// so the test is skipped, and the run fails.
func (c *Class) Spec() *Spec {
	c.test.Helper()
	return &Spec{class: c, judged: c.ask(c.test, request{Ask: "spec"})}
}

// Spec is a launch spec to edit. Pointers are JSON pointers into what `sandvet render` prints.
type Spec struct {
	class  *Class
	edits  []edit
	judged answer
}

// Set replaces a value, or adds it. A pointer that ends in "/-" appends to a list.
func (s *Spec) Set(t testing.TB, pointer, json string) {
	t.Helper()
	if json == "" {
		t.Fatal("the value must be JSON; to take one out, use Remove")
	}
	s.apply(t, edit{Pointer: pointer, JSON: json})
}

// Remove takes a value out.
func (s *Spec) Remove(t testing.TB, pointer string) {
	t.Helper()
	s.apply(t, edit{Pointer: pointer})
}

func (s *Spec) apply(t testing.TB, next edit) {
	t.Helper()
	s.judged = s.class.ask(t, request{Ask: "spec", Edits: append(s.edits, next)})
	s.edits = append(s.edits, next)
}

// Changed reports whether the edits made any difference.
func (s *Spec) Changed() bool { return s.judged.Changed }

// DeniedBy lists the controls that the spec does not pass, in report order. It leaves out those that are newer than
// the suite, so an upgrade does not change the answer.
func (s *Spec) DeniedBy() []string { return s.judged.Controls }
