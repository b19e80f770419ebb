package report

import (
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// markdownLimit is under the 1 MiB above which GitHub drops a step summary whole.
const markdownLimit = 900 << 10

// page stops taking lines when it is full, and counts those that it left out.
type page struct {
	strings.Builder
	leftOut int
}

// printf escapes every argument. Only the format is Markdown.
func (p *page) printf(format string, args ...any) {
	for i, arg := range args {
		args[i] = safetext.Markdown(safetext.Shorten(fmt.Sprint(arg), 2000))
	}
	if line := fmt.Sprintf(format+"\n", args...); p.leftOut == 0 && p.Len()+len(line) <= markdownLimit {
		p.WriteString(line)
	} else {
		p.leftOut++
	}
}

// Markdown renders the report for a step summary: the status, then what failed, then everything else, folded.
func (r *Report) Markdown() string {
	var p page
	p.printf("## sandvet: %s\n", r.Status)
	for i := range r.Subjects {
		subject := &r.Subjects[i]
		p.printf("- **%s** is **%s**: %s.", subject.Name, statusOf(subject), strings.ReplaceAll(meaning(subject), "`", ""))
	}
	if problems := r.Problems(); len(problems) > 0 {
		p.printf("\n| Subject | Check | Where | What was seen | Fix |\n| --- | --- | --- | --- | --- |")
		for _, problem := range problems {
			p.printf("| %s | %s | %s | %s | %s |", problem.Subject, problem.Title(), problem.Position, problem.Message, problem.Fix)
		}
	}
	for i := range r.Subjects {
		r.writeMarkdown(&p, &r.Subjects[i])
	}
	for _, line := range r.inputLines(50) {
		p.printf("\n%s", line)
	}
	if p.leftOut > 0 {
		fmt.Fprintf(&p, "\n%d more lines did not fit; the JSON report has everything.\n", p.leftOut)
	}
	return p.String()
}

func (r *Report) writeMarkdown(p *page, subject *verdict.Subject) {
	p.printf("\n### %s\n", subject.Name)
	for _, fact := range append([]fact{{"policy", r.Policy}}, r.factsOf(subject)...) {
		if fact.text != "" {
			p.printf("- **%s** %s", fact.label, fact.text)
		}
	}
	for _, note := range notesOf(subject) {
		p.printf("- **note** %s", note)
	}
	if len(subject.Fixtures) == 0 {
		return
	}
	p.printf("\n<details><summary>Fixtures</summary>\n\n| Fixture | Verdict | Witness | What was seen |\n| --- | --- | --- | --- |")
	for _, fixture := range subject.Fixtures {
		p.printf("| %s | %s | %s | %s |", fixture.ID, fixture.Verdict, fixture.Witness, r.detailOf(fixture))
	}
	p.printf("\n</details>")
}
