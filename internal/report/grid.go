package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/report/markdown"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// writeGrid has a column for each subject and a row for each fixture, with those that did not hold first.
func (r *Report) writeGrid(p *markdown.Page) {
	const mostColumns = 5
	for subjects := range slices.Chunk(r.Subjects, mostColumns) {
		row := func(title string, cellOf func(subject *verdict.Subject) markdown.Cell) []markdown.Cell {
			cells := []markdown.Cell{{Text: title}}
			for i := range subjects {
				cells = append(cells, cellOf(&subjects[i]))
			}
			return cells
		}
		rows := [][]markdown.Cell{
			row("", func(s *verdict.Subject) markdown.Cell { return markdown.Cell{Text: s.Label()} }),
			row("Status", func(s *verdict.Subject) markdown.Cell {
				return markdown.Cell{Text: string(s.Status), Bold: true}
			}),
			row("Controls", controlsCell),
			row("Mutations", mutationsCell),
		}
		for _, id := range r.fixtureRows(subjects) {
			rows = append(rows, row(id, func(s *verdict.Subject) markdown.Cell { return r.fixtureCell(s, id) }))
		}
		p.Table(rows)
	}
}

func controlsCell(subject *verdict.Subject) markdown.Cell {
	if len(subject.Controls) == 0 {
		return markdown.Cell{}
	}
	tally, _, _ := strings.Cut(tallyControls(subject.Controls), ",")
	fails := func(control verdict.Control) bool { return !control.Holds(isLive(subject)) }
	return markdown.Cell{Text: tally, Bold: slices.ContainsFunc(subject.Controls, fails)}
}

func mutationsCell(subject *verdict.Subject) markdown.Cell {
	if len(subject.Mutations) == 0 {
		return markdown.Cell{}
	} else if subject.Mutations[0].NotRun {
		return markdown.Cell{Text: string(verdict.NotRun)}
	}
	denied := countDenied(subject.Mutations)
	return markdown.Cell{
		Text: fmt.Sprintf("%d of %d denied", denied, len(subject.Mutations)),
		Bold: denied < len(subject.Mutations) && !subject.Status.Held(),
	}
}

// fixtureRows leaves out those that were started for no subject. The facts below say how many, and why.
func (r *Report) fixtureRows(subjects []verdict.Subject) (ids []string) {
	for _, failedOnly := range []bool{true, false} {
		for _, subject := range subjects {
			for _, fixture := range subject.Fixtures {
				failed := fixture.Failed() && r.counts(fixture)
				if fixture.Started() && (failed || !failedOnly) && !slices.Contains(ids, fixture.ID) {
					ids = append(ids, fixture.ID)
				}
			}
		}
	}
	return ids
}

func (r *Report) fixtureCell(subject *verdict.Subject, id string) markdown.Cell {
	i := slices.IndexFunc(subject.Fixtures, func(f verdict.Fixture) bool { return f.ID == id })
	if i < 0 {
		return markdown.Cell{}
	}
	fixture := subject.Fixtures[i]
	text, holds := string(fixture.Verdict), fixture.Verdict == verdict.Enforced
	switch {
	case fixture.Skipped == verdict.SkipWaived:
		text = string(verdict.Waived)
	case !holds && !r.counts(fixture):
		text += " (informational)"
	case holds && id == fixtures.SmokeID:
		text += " (not a denial)"
	}
	return markdown.Cell{Text: text, Bold: !holds && r.counts(fixture)}
}

// Tally sums the report up in one line.
func (r *Report) Tally() string {
	if failed := r.Failed(); len(failed) > 0 {
		return "did not hold: " + safetext.Shorten(strings.Join(failed, ", "), 300)
	}
	var names []string
	enforced, smoke := 0, ""
	for _, subject := range r.Subjects {
		names = append(names, subject.Label())
		for _, fixture := range subject.Fixtures {
			if fixture.Verdict == verdict.Enforced && r.counts(fixture) {
				enforced++
				if fixture.ID == fixtures.SmokeID {
					smoke = ", of which smoke is not a denial"
				}
			}
		}
	}
	tally := safetext.Shorten(strings.Join(names, ", "), 200)
	if enforced == 0 {
		return tally + "; no fixture ran"
	}
	return tally + "; " + safetext.Count(enforced, "fixture") + " enforced" + smoke
}
