package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/report/markdown"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Markdown renders the report for a step summary. What does not fit is cut from the end, so the order is that of
// importance: the status, the grid, what failed, what was checked, and each fixture's evidence, folded.
func (r *Report) Markdown() string {
	r = r.forPeople()
	var p markdown.Page
	p.Printf("## sandvet: %s\n", r.Status)
	if o := r.overview(); o != nil {
		o.writeMarkdown(&p)
		return p.String()
	}
	// Among many, those that held need no line of their own up here.
	const few = 20
	if len(r.Subjects) <= few && r.Nodes == nil {
		r.writeGrid(&p)
	}
	for i := range r.Subjects {
		if subject := &r.Subjects[i]; len(r.Subjects) <= few || !subject.Status.Held() {
			p.Printf("- **%s** is **%s**: %s.", subject.Label(), statusOf(subject),
				strings.ReplaceAll(meaning(subject), "`", ""))
		}
	}
	if r.Nodes != nil {
		p.Printf("\n### Nodes\n\n%s.", r.Nodes.tally())
		WriteGroups(&p, "Nodes", r.Nodes.shownGroups())
	}
	writeProblemTable(&p, "What failed", r.Problems())
	writeProblemTable(&p, "Warnings", r.Warnings())
	for i := range r.Subjects {
		r.writeFacts(&p, &r.Subjects[i])
	}
	for _, line := range slices.Concat(r.leftOutLines(), r.inputLines(50), r.searchLines()) {
		p.Printf("\n%s", line)
	}
	for i := range r.Subjects {
		r.writeEvidence(&p, &r.Subjects[i])
	}
	return p.String()
}

func writeProblemTable(p *markdown.Page, title string, problems []Problem) {
	if len(problems) > 0 {
		p.Printf("\n### %s\n\n| Subject | Check | Where | What was seen | Fix |\n| --- | --- | --- | --- | --- |",
			title)
	}
	for _, problem := range problems {
		p.Printf("| %s | %s | %s | %s | %s |", problem.Subject, problem.Title(), problem.Position, problem.Message,
			problem.Fix)
	}
}

func (r *Report) writeFacts(p *markdown.Page, subject *verdict.Subject) {
	p.Printf("\n### %s\n", subject.Label())
	for _, fact := range append([]fact{{"policy", r.Policy}}, r.factsOf(subject)...) {
		if fact.text != "" {
			p.Printf("- **%s** %s", fact.label, fact.text)
		}
	}
	for _, note := range notesOf(subject) {
		p.Printf("- **note** %s", note)
	}
}

func (r *Report) writeEvidence(p *markdown.Page, subject *verdict.Subject) {
	var failed, others []verdict.Fixture
	for _, fixture := range subject.Fixtures {
		if fixture.Failed() {
			failed = append(failed, fixture)
		} else if fixture.Started() {
			others = append(others, fixture)
		}
	}
	if len(failed)+len(others) > 0 {
		p.Printf("\n### Evidence for %s", subject.Label())
	}
	for _, fixture := range slices.Concat(failed, others) {
		p.Fold(fmt.Sprintf("%s: %s", fixture.ID, fixture.Verdict), func(p *markdown.Page) {
			p.Printf("Seen by the %s: %s", fixture.Witness, r.detailOf(fixture))
			if len(fixture.Steps) > 0 {
				p.Printf("\n| Step | Claim | Held | Evidence |\n| --- | --- | --- | --- |")
			}
			for _, step := range fixture.Steps {
				switch value, noted := fixture.Evidence[step.Key]; {
				case !noted:
					p.Printf("| %s | %s | **not shown** | |", step.Step, step.Claim)
				case step.Held:
					p.Printf("| %s | %s | yes | %s = %s |", step.Step, step.Claim, step.Key, asText(value))
				default:
					p.Printf("| %s | %s | **no** | %s = %s |", step.Step, step.Claim, step.Key, asText(value))
				}
			}
		})
	}
}

// asText keeps a whole number that has been through JSON from being written with an exponent.
func asText(value any) string {
	if number, ok := value.(float64); ok {
		return fmt.Sprintf("%.0f", number)
	}
	return fmt.Sprint(value)
}
