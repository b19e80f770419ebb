package mechanism

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Subject returns one column of a survey.
func Subject(name string, results []verdict.Mechanism) verdict.Subject {
	return verdict.Subject{
		Name: name, Status: verdict.Surveyed, Mechanisms: results,
		Controls: []verdict.Control{}, Mutations: []verdict.Mutation{}, Fixtures: []verdict.Fixture{},
	}
}

// Printer returns what writes a survey in this format. The guest shares it, and so cannot use package report.
func Printer(format string) (func(to io.Writer, subjects []verdict.Subject) error, error) {
	render := map[string]func([]verdict.Subject) string{
		"text": asText, "markdown": asMarkdown, "json": asJSON,
	}[format]
	if render == nil {
		return nil, verdict.BadUsage(fmt.Sprintf("a survey has no format %q", format), "use text, json or markdown")
	}
	return func(to io.Writer, subjects []verdict.Subject) error {
		_, err := io.WriteString(to, render(subjects))
		return err
	}, nil
}

func asJSON(subjects []verdict.Subject) string {
	data, _ := json.MarshalIndent(struct { // plain data
		Schema   string            `json:"schema"`
		Status   verdict.Status    `json:"status"`
		Time     time.Time         `json:"time"`
		Subjects []verdict.Subject `json:"subjects"`
	}{verdict.ReportSchema, verdict.Surveyed, time.Now().UTC().Truncate(time.Second), subjects}, "", "  ")
	return string(data) + "\n"
}

// asText lays surveyed subjects side by side, and then says how each verdict came about.
func asText(subjects []verdict.Subject) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// A runtime with its path and flags is too wide for a heading, so the columns are numbered.
	heading := func(i int) string { return fmt.Sprintf("[%d]", i+1) }
	for _, row := range rows(subjects, heading, func(m verdict.Mechanism) string { return string(m.Verdict) }) {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	for i, subject := range subjects {
		fmt.Fprintf(table, "\n%s %s\n", heading(i), safetext.Line(subject.Name))
		for _, note := range subject.Notes {
			fmt.Fprintf(table, "    %s\n", safetext.Line(note))
		}
		for _, result := range subject.Mechanisms {
			if result.Verdict != verdict.NotRun {
				fmt.Fprintf(table, "    %s\t%s\t%s\n", result.ID, result.Verdict, safetext.Line(Detail(result)))
			}
		}
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}

// asMarkdown puts each verdict, and how it came about, in one table.
func asMarkdown(subjects []verdict.Subject) string {
	heading := func(i int) string { return safetext.Markdown(subjects[i].Name) }
	cell := func(m verdict.Mechanism) string {
		return "`" + string(m.Verdict) + "`: " + safetext.Markdown(m.Message)
	}
	var text strings.Builder
	rule := slices.Repeat([]string{"---"}, len(subjects)+1)
	for _, row := range slices.Insert(rows(subjects, heading, cell), 1, rule) {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	return text.String()
}

func rows(subjects []verdict.Subject, heading func(int) string, cell func(verdict.Mechanism) string) [][]string {
	table := [][]string{{"Mechanism"}}
	for _, result := range subjects[0].Mechanisms {
		table = append(table, []string{result.ID})
	}
	for i, subject := range subjects {
		table[0] = append(table[0], heading(i))
		for j, result := range subject.Mechanisms {
			table[j+1] = append(table[j+1], cell(result))
		}
	}
	return table
}

// Detail says what was seen, and at which step if one failed.
func Detail(result verdict.Mechanism) string {
	if result.Step == "" {
		return result.Message
	}
	return fmt.Sprintf("step %q: %s", result.Step, result.Message)
}
