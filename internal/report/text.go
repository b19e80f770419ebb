package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

const textWidth = 110

// ANSI colours.
const (
	plain  = ""
	bold   = "1"
	red    = "1;31"
	green  = "32"
	yellow = "33"
)

type screen struct {
	strings.Builder
	colour bool
}

func (s *screen) paint(colour, text string) string {
	text = safetext.Line(text)
	if !s.colour || colour == plain {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (s *screen) line(parts ...string) {
	s.WriteString(strings.TrimRight(strings.Join(parts, ""), " ") + "\n")
}

// paragraph wraps text under a hanging label. Each line is made safe by itself, since wrapping makes new line starts.
func (s *screen) paragraph(label, text string) {
	var current string
	for word := range strings.SplitSeq(text, " ") {
		if current != "" && len(label)+len(current)+len(word) >= textWidth {
			s.line(label, s.paint(plain, current))
			label, current = strings.Repeat(" ", len(label)), ""
		}
		current += word + " "
	}
	s.line(label, s.paint(plain, current))
}

// Text renders the report as one screen: what held, what did not, why, and what to do next.
func (r *Report) Text(colour bool) string {
	r = r.forPeople()
	s := &screen{colour: colour}
	if o := r.overview(); o != nil {
		o.writeText(s)
		return s.String()
	}
	// Among many, a workload that passed needs only its line at the end.
	const few = 10
	for i := range r.Subjects {
		if subject := &r.Subjects[i]; len(r.Subjects) <= few || subject.Status != verdict.Passed {
			r.writeSubject(s, subject)
			s.line()
		}
	}
	lines := slices.Concat(r.inputLines(2*few), r.searchLines(), r.leftOutLines())
	if problems := r.inputProblems(); len(problems)+len(lines) > 0 {
		for _, line := range lines {
			s.paragraph("", line)
		}
		writeProblems(s, red, problems)
		s.line()
	}
	if r.lacksOnlyPins() {
		lock, _ := document.JSON(r.Lock) // plain data
		s.line("To pin what was verified, commit this as sandvet.lock:")
		for line := range strings.Lines(string(lock)) {
			s.line(s.paint(plain, strings.TrimSuffix(line, "\n")))
		}
		s.line()
	}
	uses := map[string]int{}
	for _, subject := range r.Subjects {
		uses[subject.Label()]++
	}
	for i := range r.Subjects {
		subject := &r.Subjects[i]
		name := subject.Label()
		if subject.Node != "" {
			continue // the table has it
		}
		if uses[name] > 1 && subject.Format != "" {
			name = subject.File + ", " + name
		}
		s.line(s.paint(bold, name+": "), s.paint(colourOf(subject.Status), statusOf(subject)), ": ", meaning(subject))
	}
	if r.Nodes != nil {
		r.writeNodes(s)
	}
	if problems := r.inputProblems(); len(problems) > 0 {
		s.line(s.paint(red, string(r.Status)), fmt.Sprintf(": %d of the files could not be checked", len(problems)))
	}
	return s.String()
}

// lacksOnlyPins reports whether the report's lock is worth committing. A build that failed is not.
func (r *Report) lacksOnlyPins() bool {
	return r.Lock != nil && !slices.ContainsFunc(r.Problems(), func(p Problem) bool { return p.Kind != lockKind })
}

func colourOf(status verdict.Status) string {
	switch {
	case status == verdict.Partial, status == verdict.Waived:
		return yellow
	case status.Held():
		return green
	default:
		return red
	}
}

func (r *Report) writeSubject(s *screen, subject *verdict.Subject) {
	title := subject.Label()
	if r.Policy != "" {
		title += ", policy " + r.Policy
	}
	s.line(s.paint(bold, title))
	for _, fact := range r.factsOf(subject) {
		s.paragraph(fmt.Sprintf("  %-11s", fact.label), fact.text)
	}
	if !isLive(subject) && subject.Kind != verdict.Unread {
		writeControls(s, subject.Controls)
	}
	r.writeFixtures(s, subject.Fixtures)
	writeParagraphs(s, "  ", notesOf(subject))
	writeProblems(s, yellow, warningsOf(subject))
	writeProblems(s, red, slices.DeleteFunc(r.problemsOf(subject), func(p Problem) bool { return p.isEdit }))
	writeEdits(s, editProblems(subject))
}

func writeParagraphs(s *screen, indent string, texts []string) {
	if len(texts) > 0 {
		s.line()
	}
	for _, text := range texts {
		s.paragraph(indent, text)
	}
}

// writeControls lays the controls out in columns, since only those that fail have more to say.
func writeControls(s *screen, controls []verdict.Control) {
	const columns = 3
	if len(controls) > 0 {
		s.line()
	}
	for row := range slices.Chunk(controls, columns) {
		cells := []string{"  "}
		for _, control := range row {
			colour := red
			if control.Result == verdict.Pass {
				colour = green
			} else if control.Holds(false) {
				colour = yellow
			}
			cells = append(cells, s.paint(colour, fmt.Sprintf("%-10s", resultOf(control))),
				s.paint(plain, fmt.Sprintf("%-20s", control.ID)))
		}
		s.line(cells...)
	}
}

func (r *Report) writeFixtures(s *screen, fixtures []verdict.Fixture) {
	fixtures = slices.DeleteFunc(slices.Clone(fixtures), func(f verdict.Fixture) bool { return !f.Started() })
	if len(fixtures) == 0 {
		return
	}
	width := 20
	for _, fixture := range fixtures {
		width = max(width, len(fixture.ID)+2)
	}
	s.line()
	s.line("  ", s.paint(bold, fmt.Sprintf("%-*s%-14s%-9s", width, "FIXTURE", "VERDICT", "WITNESS")+"SEEN"))
	for _, fixture := range fixtures {
		colour := green
		if fixture.Verdict != verdict.Enforced {
			colour = yellow
			if r.counts(fixture) {
				colour = red
			}
		}
		detail := r.detailOf(fixture)
		if colour != green {
			detail = safetext.Shorten(detail, textWidth-45) // all of it follows below, or is in the JSON
		}
		s.line("  ", s.paint(plain, fmt.Sprintf("%-*s", width, fixture.ID)),
			s.paint(colour, fmt.Sprintf("%-14s", fixture.Verdict)),
			s.paint(plain, fmt.Sprintf("%-9s", fixture.Witness)+detail))
	}
}

// writeProblems gives a fix once for a run of problems that share it.
func writeProblems(s *screen, colour string, problems []Problem) {
	if len(problems) > 0 {
		s.line()
	}
	for i, problem := range problems {
		s.line("  ", s.paint(plain, fmt.Sprintf("%s: ", problem.Position)), s.paint(colour, problem.Title()))
		s.paragraph("      ", problem.Message)
		if problem.isShared {
			s.paragraph("      in: ", problem.Subject)
		}
		if i+1 == len(problems) || problems[i+1].Fix != problem.Fix {
			s.paragraph("      fix: ", problem.Fix)
		}
	}
}
