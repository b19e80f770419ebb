package report

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

type object = map[string]any

// mostResults is how many code scanning takes in one run.
const mostResults = 25_000

// SARIF renders the problems as SARIF 2.1.0, with all that GitHub's code scanning requires. What the profile
// loosens is a note.
func (r *Report) SARIF() ([]byte, error) {
	problems := r.Problems()
	for _, subject := range r.Subjects {
		for _, waiver := range subject.Waivers {
			problems = append(problems, Problem{
				Subject: subject.Label(), Kind: "waiver", ID: waiver.Control, Outcome: waiver.State,
				Finding: verdict.Finding{
					Message: waiver.Reason, Fix: "review it again in time", Position: waiver.Position,
				},
			})
		}
		for _, loosening := range Loosened(&subject) {
			problems = append(problems, Problem{
				Subject: subject.Label(), Kind: "loosened", ID: loosening.Control, Outcome: "by the class",
				Finding: verdict.Finding{
					Message: loosening.String(), Fix: "keep it only while it is needed", Position: subject.Position,
				},
			})
		}
	}
	notices := []object{}
	if len(problems) > mostResults {
		notices = append(notices, object{
			"level":   "warning",
			"message": sarifText(fmt.Sprintf("Only the %d worst of %d results fit.", mostResults, len(problems))),
		})
		slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(b.severity(), a.severity()) })
	}
	rules, results, described := []object{}, []object{}, map[string]bool{}
	for _, problem := range problems[:min(len(problems), mostResults)] {
		id := problem.Kind + "/" + problem.ID
		if !described[id] {
			rules, described[id] = append(rules, sarifRule(id, problem)), true
		}
		level := "error"
		if problem.isNote() {
			level = "note"
		}
		line, column := max(problem.Line, 1), max(problem.Column, 1)
		results = append(results, object{
			"ruleId": id, "level": level,
			"message": sarifText(problem.Subject + ": " + problem.Title() + ": " + problem.Message + "; " +
				problem.Fix),
			"locations": []object{{"physicalLocation": object{
				"artifactLocation": object{"uri": sarifURI(problem.File)},
				"region": object{
					"startLine": line, "startColumn": column, "endLine": line, "endColumn": column + 1,
				},
			}}},
		})
	}
	return document.JSON(object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
		"runs": []object{{
			"tool": object{
				"driver": object{"name": "sandvet", "version": r.Sandvet, "rules": rules},
			}, "results": results, "columnKind": "unicodeCodePoints",
			"invocations": []object{
				{"executionSuccessful": !verdict.AnyProblem(r.Inputs), "toolExecutionNotifications": notices},
			},
		}},
	})
}

func sarifRule(id string, problem Problem) object {
	short := "The " + problem.ID + " check did not hold"
	full := "sandvet could not show that the " + problem.Kind + " check " + problem.ID + " holds."
	if about, isControl := control.Find(problem.ID); problem.Kind == "waiver" {
		short, full = "The "+problem.ID+" control is waived", about.Why
	} else if problem.isNote() {
		short, full = "The class loosens the "+problem.ID+" control", about.Why
	} else if isControl && problem.Kind == "control" {
		full = "It passes when " + about.Passes + ". " + about.Why
	}
	return object{
		"id": id, "shortDescription": sarifText(short), "fullDescription": sarifText(full),
		"help": sarifText("Each result gives its fix. For a control, mutation or fixture, `sandvet explain " +
			problem.ID + "` says more."),
		"properties": object{
			"security-severity": fmt.Sprintf("%.1f", problem.severity()), "tags": []string{"security"},
		},
	}
}

// sarifURI is relative to the working folder where it can be, and names no link, since code scanning would drop the
// result.
func sarifURI(file string) string {
	if isStream(file) || file == "" {
		return url.PathEscape(cmp.Or(strings.Trim(file, "<>"), "sandvet.yaml"))
	}
	here, _ := filepath.Abs(".")
	here, _ = filepath.EvalSymlinks(here)
	absolute := file
	if !filepath.IsAbs(file) {
		absolute = filepath.Join(here, file)
	}
	if target, err := filepath.EvalSymlinks(absolute); err == nil {
		absolute = target
	}
	if relative, err := filepath.Rel(here, absolute); err == nil && filepath.IsLocal(relative) {
		file = relative
	}
	return (&url.URL{Path: filepath.ToSlash(filepath.Clean(file))}).String()
}

// sarifText escapes brackets, which SARIF reads as links.
func sarifText(text string) object {
	escaped := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`).Replace(safetext.Line(text))
	return object{"text": safetext.Shorten(escaped, 1000)}
}

func (p Problem) severity() float64 {
	const ordinary, least = 8.0, 0.1
	if p.isNote() {
		return least
	}
	return cmp.Or(control.Severity(p.control), ordinary)
}

func (p Problem) isNote() bool { return p.Kind == "waiver" || p.Kind == "loosened" }

// isStream reports whether a name such as <stdin> stands where a file's would.
func isStream(file string) bool { return strings.HasPrefix(file, "<") }
