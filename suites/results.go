package suites

import (
	"fmt"
	"strings"

	"gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Control is the outcome of a control.
type Control struct {
	// Result is "pass", "fail" or "not-shown".
	Result string

	findings []verdict.Finding
	values   []control.Value
}

// Value returns something that the control looked at, as a string, an int or a bool, or nil for an unknown name.
func (c Control) Value(name string) any {
	for _, value := range c.values {
		if value.Name == name {
			return value.Is
		}
	}
	return nil
}

// String gives each finding with its position and its fix.
func (c Control) String() string {
	var lines []string
	for _, finding := range c.findings {
		lines = append(lines, safetext.Line(fmt.Sprintf("%s: %s; %s", finding.Position, finding.Message, finding.Fix)))
	}
	return strings.Join(lines, "\n")
}

// Fixture is the outcome of a fixture.
type Fixture struct {
	// Verdict is "enforced", "absent", "no-privilege", "no-effect", "inconclusive" or "not-run".
	Verdict string
	// Witness is "host", "probe" or "command".
	Witness string
	// Workload names the target that was launched. It is empty for the class's own spec.
	Workload string

	outcome verdict.Fixture
}

// Value returns a piece of evidence as a string, an int or a bool, or nil if there is none.
func (f Fixture) Value(name string) any { return f.outcome.Evidence[name] }

// String says what was seen, and what to do.
func (f Fixture) String() string {
	return safetext.Line(strings.TrimSuffix(f.outcome.Message+"; "+f.outcome.Fix, "; "))
}

// Verdict is the decision over a whole profile.
type Verdict struct {
	// Status is "admitted" or "not-admitted" in a live run, and otherwise "passed" or "failed". It is "waived" where
	// all holds apart from a target's waivers.
	Status string
	Policy string

	failed []string
}

// String names the checks that did not hold.
func (v Verdict) String() string { return "did not hold: " + strings.Join(v.failed, ", ") }

// AtLeast succeeds if value is an int that is no less than bound.
func AtLeast(value any, bound int) cmp.Comparison {
	return compare(fixtures.AtLeast, "at least", value, bound)
}

// AtMost succeeds if value is an int that is no more than bound.
func AtMost(value any, bound int) cmp.Comparison {
	return compare(fixtures.AtMost, "at most", value, bound)
}

func compare(comparison fixtures.Comparison, words string, value any, bound int) cmp.Comparison {
	return func() cmp.Result {
		if comparison.Holds(value, bound) {
			return cmp.ResultSuccess
		}
		return cmp.ResultFailure(fmt.Sprintf("%#v is not %s %d", value, words, bound))
	}
}
