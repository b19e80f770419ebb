package suites

import (
	"fmt"
	"testing"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Outcome is how one run of a command went.
type Outcome struct {
	// Cause is "exited", or else what cut it off: "timeout", "output", "oom" or "pids".
	Cause string
	// Exit is never 0 for a command that was cut off.
	Exit           int
	Stdout, Stderr string
}

// String gives the cause and the status, and nothing that the command printed.
func (o Outcome) String() string { return fmt.Sprintf("%s, with status %d", o.Cause, o.Exit) }

// Try runs a command of the image twice: under the class, and then with one restriction lifted. The lift is one that a
// denial in the profile can name, such as "user" or "tool:linter". It calls test with both outcomes, in a subtest for
// each of the class's targets if those are what is launched.
//
// As for a denial, the command runs only on the pinned gVisor, reaches no network, and is cut off after a minute or
// 1MiB of output. If it cannot be run the test fails, and without -sandvet.live the test is skipped.
func (c *Class) Try(t *testing.T, lift string, command []string, test func(t *testing.T, restricted, lifted Outcome)) {
	t.Helper()
	c.runFixtures(t)
	all, err := c.class.Try(c.suite.ctx, spec.Lift(lift), command)
	if err != nil {
		t.Fatal(safetext.Line(err.Error()))
	}
	for _, tried := range all {
		look := func(t *testing.T) { test(t, outcomeOf(tried.Restricted), outcomeOf(tried.Lifted)) }
		if tried.Workload == "" {
			look(t)
		} else {
			t.Run(tried.Workload, look)
		}
	}
}

func outcomeOf(ended fixtures.Ended) Outcome {
	return Outcome{Cause: string(ended.Cause), Exit: ended.Exit, Stdout: ended.Stdout, Stderr: ended.Stderr}
}
