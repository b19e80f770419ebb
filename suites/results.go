package suites

import (
	"fmt"

	"gotest.tools/v3/assert/cmp"
)

// Control is the outcome of a control.
type Control struct {
	// Result is "pass", "fail" or "not-shown".
	Result string

	detail string
	values values
}

// Value returns something that the control looked at, as a string, an int or a bool, or nil for an unknown name.
func (c Control) Value(name string) any { return c.values.get(name) }

// String gives each finding with its position and its fix.
func (c Control) String() string { return c.detail }

// Fixture is the outcome of a fixture.
type Fixture struct {
	// Verdict is "enforced", "absent", "no-privilege", "no-effect", "inconclusive" or "not-run".
	Verdict string
	// Witness is "host", "probe" or "command".
	Witness string
	// Workload names the target that was launched. It is empty for the class's own spec.
	Workload string

	detail string
	values values
}

func fixtureOf(a answer) Fixture {
	return Fixture{Verdict: a.Result, Witness: a.Witness, Workload: a.Name, detail: a.Detail, values: a.Values}
}

// Value returns a piece of evidence as a string, an int or a bool, or nil if there is none.
func (f Fixture) Value(name string) any { return f.values.get(name) }

// String says what was seen, and what to do.
func (f Fixture) String() string { return f.detail }

// Outcome is how one run of a command went.
type Outcome struct {
	// Cause is "exited", or else what cut it off: "timeout", "output", "oom" or "pids".
	Cause string
	// Exit is never 0 for a command that was cut off.
	Exit           int
	Stdout, Stderr string
}

func outcomeOf(e ended) Outcome {
	return Outcome{Cause: e.Cause, Exit: e.Exit, Stdout: string(e.Stdout), Stderr: string(e.Stderr)}
}

// String gives the cause and the status, and nothing that the command printed.
func (o Outcome) String() string { return fmt.Sprintf("%s, with status %d", o.Cause, o.Exit) }

// PodEdit is what a cluster did with one hostile edit of a Pod.
type PodEdit struct {
	// Cluster is "refused", "neutralised", "accepted" or "inconclusive". By names what refused it.
	Cluster, By string
	// Breaks lists the controls that the edit is against.
	Breaks []string
	// Workload names the Pod.
	Workload string

	detail string
}

// String says what was seen, and what to do.
func (e PodEdit) String() string { return e.detail }

// Verdict is the decision over a whole profile.
type Verdict struct {
	// Status is "admitted" or "not-admitted" in a live run, and otherwise "passed" or "failed". It is "waived" where
	// all holds apart from a target's waivers.
	Status string
	Policy string

	detail string
}

// String names the checks that did not hold.
func (v Verdict) String() string { return v.detail }

// AtLeast succeeds if value is an int that is no less than bound.
func AtLeast(value any, bound int) cmp.Comparison {
	number, isNumber := value.(int)
	return comparison(isNumber && number >= bound, value, "at least", bound)
}

// AtMost succeeds if value is an int that is no more than bound.
func AtMost(value any, bound int) cmp.Comparison {
	number, isNumber := value.(int)
	return comparison(isNumber && number <= bound, value, "at most", bound)
}

func comparison(holds bool, value any, words string, bound int) cmp.Comparison {
	return func() cmp.Result {
		if holds {
			return cmp.ResultSuccess
		}
		return cmp.ResultFailure(fmt.Sprintf("%#v is not %s %d", value, words, bound))
	}
}
