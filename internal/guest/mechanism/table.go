package mechanism

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Text lays surveyed subjects side by side, and then says how each verdict came about.
func Text(subjects []verdict.Subject) string {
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

// Markdown is the same as one table.
func Markdown(subjects []verdict.Subject) string {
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
