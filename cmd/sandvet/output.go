package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

type sharedFlags struct{ profile, class, format, state string }

func (s *sharedFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&s.profile, "profile", profile.DefaultPath, "the profile `file`")
	flags.StringVar(&s.class, "class", "", "work on the class with this `name` alone")
	flags.StringVar(&s.format, "format", "text",
		"text or json; for check, audit and verify also sarif, junit or markdown; for report also markdown")
	flags.StringVar(&s.state, "state", state.Default(),
		"the `folder` for images, receipts and records; also $SANDVET_STATE")
}

// profileIfAny is for a command that also works with no profile. It returns nothing if none was asked for, or is there.
func (s *sharedFlags) profileIfAny(command *cobra.Command) string {
	if _, err := os.Stat(s.profile); err != nil && !command.Flags().Changed("profile") && s.class == "" {
		return ""
	}
	return s.profile
}

// withReport checks the format before the work is done, and then prints the report and exits as it says.
func (s *sharedFlags) withReport(work func() (*report.Report, error)) error {
	if _, err := report.Format(s.format); err != nil {
		return err
	}
	result, err := work()
	if err != nil {
		return err
	}
	if s.format == "text" {
		_, err = fmt.Print(result.Text(term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" &&
			os.Getenv("TERM") != "dumb"))
	} else {
		err = result.Write(os.Stdout, s.format)
		// Standard output is probably going to a file, and these are the results that need a person.
		for _, input := range result.Inputs {
			if problem := input.Problem; problem != nil {
				sayError(verdict.BadInput(problem.Position, problem.Message, problem.Fix))
			}
		}
		i := slices.IndexFunc(result.Subjects, func(s verdict.Subject) bool { return s.HostProblem != nil })
		if i >= 0 {
			say(result.Subjects[i].HostProblem.Message + "; " + result.Subjects[i].HostProblem.Fix)
		}
	}
	if err != nil {
		return err
	}
	return exitWith(result.Exit)
}

func (s *sharedFlags) requireTextOrJSON() error {
	if s.format != "text" && s.format != "json" {
		return verdict.BadUsage(fmt.Sprintf("this command has no format %q", s.format), "use text or json")
	}
	return nil
}

// print writes value as JSON, or rows as aligned text.
func (s *sharedFlags) print(value any, rows [][]string) error {
	if s.format == "json" {
		return printJSON(os.Stdout, value)
	}
	out := &checkedWriter{Writer: os.Stdout}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = safetext.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return cmp.Or(table.Flush(), out.err)
}

// checkedWriter keeps the first error, for a caller that writes in many pieces.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	w.err = cmp.Or(w.err, err)
	return n, err
}

type table interface {
	Rows() [][]string
	Markdown() string
}

// printTable prints a result that also has a Markdown form, and exits as it says.
func (s *sharedFlags) printTable(result table, exit verdict.Exit) (err error) {
	switch s.format {
	case "markdown":
		_, err = fmt.Print(result.Markdown())
	case "text", "json":
		err = s.print(result, result.Rows())
	default:
		err = verdict.BadUsage(fmt.Sprintf("this command has no format %q", s.format), "use text, json or markdown")
	}
	if err != nil {
		return err
	}
	return exitWith(exit)
}

func printJSON(to *os.File, value any) error {
	data, err := document.JSON(value)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
