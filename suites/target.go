package suites

import (
	"fmt"
	"slices"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

// Target is one of the user's own launch specs, as it is now.
type Target struct {
	// Waivers are those that the profile gives it.
	Waivers []Waiver
	// OnlyRead says that the profile gives it `live: false`, so it is never launched.
	OnlyRead bool

	suite    *Suite
	controls []answer
}

// Waiver is a reviewed exception, in the profile's words.
type Waiver struct{ Control, Match, Reason, Expires string }

// Target returns the class's target with this ID. If it cannot be read, the test fails.
func (c *Class) Target(t testing.TB, id string) Target {
	t.Helper()
	read := c.ask(t, request{Ask: "target", ID: id})
	return Target{Waivers: read.Waivers, OnlyRead: read.OnlyRead, suite: c.suite, controls: read.Each}
}

// Holds succeeds if, in every workload, the control passes, is waived, or is one that the format has no field for.
func (t Target) Holds(control string) cmp.Comparison {
	return func() cmp.Result {
		if outcome := t.control(control); outcome.Result != "pass" && outcome.Result != "waived" {
			return cmp.ResultFailure(outcome.Detail)
		}
		return cmp.ResultSuccess
	}
}

// SkipWaived runs a subtest for a control that has a waiver. It fails on a finding that no waiver covers. Otherwise it
// is skipped, since the control was not shown, or passes if the control needed no waiver.
func (t Target) SkipWaived(test *testing.T, control string) {
	test.Helper()
	test.Run(control, func(test *testing.T) {
		test.Helper()
		assert.Assert(test, t.Holds(control))
		if outcome := t.control(control); outcome.Result == "waived" {
			t.suite.skip(test, "waived: "+outcome.Detail)
		}
	})
}

func (t Target) control(id string) answer {
	if i := slices.IndexFunc(t.controls, func(each answer) bool { return each.Name == id }); i >= 0 {
		return t.controls[i]
	}
	return answer{Detail: fmt.Sprintf("there is no control %q", id)}
}
