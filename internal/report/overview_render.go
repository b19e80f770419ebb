package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/report/markdown"
	"github.com/sandvet/sandvet/internal/verdict"
)

// shown returns the workloads that get a line, and how many passed and get none.
func (o *overview) shown(g group) (subjects []*verdict.Subject, more int) {
	const mostHeld = 20
	if o.All || len(g.held) <= mostHeld {
		return g.all(), 0
	}
	return g.unmet, len(g.held)
}

// findings leaves out what an unread launch's own line says.
func (o *overview) findings(subject *verdict.Subject) (problems []Problem) {
	if subject.Status.Held() {
		return nil
	}
	for _, problem := range o.problemsOf(subject) {
		if problem.Rule != verdict.RuleUnseen || subject.Kind != verdict.Unread {
			problems = append(problems, problem)
		}
	}
	return problems
}

// fewOfEach cuts each run of problems that have one fix, and says so in a line, unless all were asked for.
func (o *overview) fewOfEach(problems []Problem) (kept []Problem, more []string) {
	const most = 10
	counts := map[[2]string]int{}
	for _, problem := range problems {
		run := [2]string{problem.Title(), problem.Fix}
		counts[run]++
		if counts[run] <= most || o.All {
			kept = append(kept, problem)
		}
	}
	if cut := len(problems) - len(kept); cut > 0 {
		more = []string{fmt.Sprintf("%d more have one of these fixes; --all or --format json gives each.", cut)}
	}
	return kept, more
}

func (o *overview) writeText(s *screen) {
	s.line(s.paint(bold, fmt.Sprintf("%-33s%7s%8s%8s", "", "FOUND", "PASSED", "NOT")))
	for _, g := range o.groups {
		s.line(fmt.Sprintf("%-33s%7d%8d%8d", g.title, len(g.held)+len(g.unmet), len(g.held), len(g.unmet)))
	}
	s.line()
	s.line(s.paint(colourOf(o.Status), string(o.Status)), ". Next:")
	for i, step := range o.nextSteps() {
		s.paragraph(fmt.Sprintf("  %d. ", i+1), step)
	}
	writeProblems(s, red, o.inputProblems())

	// The other kinds come after the findings, which are about the sandboxes.
	o.writeCode(s)
	o.writeGroup(s, o.groups[0])
	detailed := o.detailed()
	problems, more := o.fewOfEach(shared(detailed, o.findings))
	writeProblems(s, red, problems)
	writeParagraphs(s, "  ", more)
	writeProblems(s, yellow, shared(detailed, warningsOf))
	writeParagraphs(s, "  ", sharedNotes(detailed))
	o.writeGroup(s, o.groups[1])
	o.writeGroup(s, o.notCode())
	for _, subject := range o.others {
		s.line()
		o.writeSubject(s, subject)
		s.line()
		s.line(s.paint(bold, subject.Label()+": "), s.paint(colourOf(subject.Status), statusOf(subject)), ": ",
			meaning(subject))
	}
	writeParagraphs(s, "", append(o.searchLines(), o.filesLine()))
}

// writeCode gives a line to each of the first few programs, and their fix once.
func (o *overview) writeCode(s *screen) {
	few, programs := 5, o.code.unmet
	if len(o.groups[0].unmet) > 0 { // those belong on the first screen too
		few = 2
	}
	if len(programs) == 0 {
		return
	} else if !o.All {
		programs = programs[:min(len(programs), few)]
	}
	s.line()
	s.line(s.paint(bold, o.code.title))
	var problem Problem
	for _, program := range programs {
		problem = o.problemsOf(program)[0]
		s.line("  ", s.paint(plain, program.String()+": "), s.paint(red, string(verdict.NotShown)), ": ",
			s.paint(plain, problem.Message))
	}
	if more := len(o.code.unmet) - len(programs); more > 0 {
		s.line(fmt.Sprintf("  and %d more, which --all lists", more))
	}
	s.paragraph("      fix: ", problem.Fix)
}

func (o *overview) writeGroup(s *screen, g group) {
	subjects, more := o.shown(g)
	if len(subjects)+more == 0 {
		return
	}
	s.line()
	s.line(s.paint(bold, g.title))
	for _, subject := range subjects {
		s.line("  ", s.paint(plain, subject.String()+": "), s.paint(bold, subject.Label()+": "),
			s.paint(colourOf(subject.Status), string(subject.Status)), ": ", s.paint(plain, o.gist(subject)))
	}
	if more > 0 {
		s.line(fmt.Sprintf("  %d passed, which --all lists. A pass is static only.", more))
	}
}

func (o *overview) writeMarkdown(p *markdown.Page) {
	p.Printf("| | Found | Passed | Not |\n| --- | ---: | ---: | ---: |")
	for _, g := range o.groups {
		p.Printf("| %s | %s | %s | %s |", g.title, len(g.held)+len(g.unmet), len(g.held), len(g.unmet))
	}
	p.Printf("")
	for _, step := range o.nextSteps() {
		p.Printf("1. %s", strings.ReplaceAll(step, "`", ""))
	}
	detailed := o.detailed()
	problems, more := o.fewOfEach(shared(detailed, o.findings))
	problems = append(o.inputProblems(), problems...)
	for _, subject := range o.others {
		problems = append(problems, o.problemsOf(subject)...)
	}
	writeProblemTable(p, "What failed", problems)
	writeProblemTable(p, "Warnings", shared(detailed, warningsOf))
	for _, g := range o.groups {
		subjects, more := o.shown(g)
		if len(subjects)+more > 0 {
			p.Printf("\n### %s\n", g.title)
		}
		for _, subject := range subjects {
			p.Printf("- **%s** at %s is **%s**: %s.", subject.Label(), subject.Position, subject.Status,
				strings.ReplaceAll(o.gist(subject), "`", ""))
		}
		if more > 0 {
			p.Printf("- %s passed.", more)
		}
	}
	for _, subject := range o.others {
		o.writeFacts(p, subject)
	}
	for _, line := range slices.Concat(more, sharedNotes(detailed), o.searchLines(), []string{o.filesLine()}) {
		p.Printf("\n%s", line)
	}
}
