package suites

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Target is one of the user's own launch specs, as it is now.
type Target struct {
	// Waivers are those that the profile gives it.
	Waivers []Waiver

	subjects []verdict.Subject
}

// Waiver is a reviewed exception, in the profile's words.
type Waiver struct{ Control, Match, Reason, Expires string }

// Target returns the class's target with this ID. If it cannot be read, the test fails.
func (c *Class) Target(t testing.TB, id string) Target {
	t.Helper()
	if c.suite.process.Image != "" {
		c.suite.skip(t, "a target names the profile's image, not the one that -sandvet.image gives")
	}
	index := slices.IndexFunc(c.class.Targets, func(each *target.Target) bool { return each.ID == id })
	if index < 0 {
		t.Fatalf("the class has no target %q; run `sandvet gen`", id)
	}
	read := c.class.Targets[index]
	if verdict.AnyProblem(read.Inputs) {
		t.Fatal(safetext.Line(verdict.NothingFound(read.Inputs).Error()))
	}
	found := Target{subjects: read.Subjects}
	for _, waiver := range read.Waivers {
		found.Waivers = append(found.Waivers, Waiver{waiver.Control, waiver.Match, waiver.Reason, waiver.Expires})
	}
	return found
}

// Holds succeeds if, in every workload, the control passes, is waived, or is one that the format has no field for.
func (t Target) Holds(control string) cmp.Comparison {
	return func() cmp.Result {
		var lines []string
		checked := false
		for _, subject := range t.subjects {
			for _, outcome := range subject.Controls {
				checked = checked || outcome.ID == control
				for _, finding := range outcome.Findings {
					if outcome.ID == control && outcome.Objects(finding, false) {
						lines = append(lines,
							safetext.Line(fmt.Sprintf("%s: %s: %s; %s", finding.Position, subject.Name, finding.Message,
								finding.Fix)))
					}
				}
			}
		}
		if !checked {
			return cmp.ResultFailure(fmt.Sprintf("there is no control %q", control))
		} else if len(lines) > 0 {
			return cmp.ResultFailure(strings.Join(lines, "\n"))
		}
		return cmp.ResultSuccess
	}
}
