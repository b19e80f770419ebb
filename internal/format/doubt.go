package format

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Doubt is a part of a launch that cannot be seen. It could supply a setting that seems to be missing, so that is no
// failure, and it could undo one that is there, so that is no pass.
type Doubt struct {
	verdict.Position
	Message, Fix string
	// Settled lists the controls that it cannot change.
	Settled []string
	// Keeps matches the findings about a setting that is written out, which stand. It may be nil.
	Keeps func(control string, finding verdict.Finding) bool
}

func (d *Doubt) apply(outcome verdict.Control) verdict.Control {
	if d == nil || slices.Contains(d.Settled, outcome.ID) {
		return outcome
	}
	doubted := verdict.Control{ID: outcome.ID, Result: verdict.Pass}
	for _, finding := range outcome.Findings {
		if d.Keeps != nil && d.Keeps(outcome.ID, finding) {
			doubted.Add(finding)
		}
	}
	doubted.Add(verdict.Finding{
		Rule: verdict.RuleUnseen, Result: verdict.NotShown, Message: d.Message, Fix: d.Fix, Position: d.Position,
	})
	return doubted
}

// Unread returns the workload for something that starts a container, and that cannot be read. No control is shown.
func Unread(name, formatName string, at verdict.Position, message, fix string) *Workload {
	return &Workload{
		Name: name, Format: formatName, Position: at, IsUnread: true, Context: &Context{},
		Build: func(*Context) []*Draft {
			d := NewDraft(name, at)
			d.Doubt = &Doubt{Position: at, Message: message, Fix: fix}
			return []*Draft{d}
		},
	}
}

// UnreadFor is Unread for a launch whose reader gave an error.
func UnreadFor(name, formatName string, at verdict.Position, err error) *Workload {
	problem := verdict.FindingOf(err)
	if problem.Line > 0 {
		at = problem.Position
	}
	return Unread(name, formatName, at, problem.Message, problem.Fix)
}

// Incomplete is the error for a patch or a template, which is right as it is, and only a part of a launch spec.
type Incomplete struct{ Err error }

func (e Incomplete) Error() string { return e.Err.Error() }
func (e Incomplete) Unwrap() error { return e.Err }

// AddUnmodelled makes every container of the workload answer for a setting from outside it.
func (w *Workload) AddUnmodelled(control, setting string, at verdict.Position) {
	build := w.Build
	w.Build = func(context *Context) []*Draft {
		drafts := build(context)
		for _, each := range drafts {
			each.Unmodelled(control, setting, at)
		}
		return drafts
	}
}

// AllRead is for Workload.Through. A script's working folder is not known, so a path counts by its end, from after its
// last variable. It may be a folder. With no path, nothing was read.
func AllRead(paths []string) func([]verdict.Input) bool {
	return func(inputs []verdict.Input) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(wanted string) bool {
			end := path.Clean("/"+beforeKnownPart.ReplaceAllString(wanted, "")) + "/"
			return !slices.ContainsFunc(inputs, func(input verdict.Input) bool {
				isThere := strings.Contains("/"+path.Clean(input.File)+"/", end) || path.Clean(wanted) == "."
				return isThere && input.Problem == nil && input.Format != "" && input.Format != DockerRun
			})
		})
	}
}

var beforeKnownPart = regexp.MustCompile(`^.*\$[^/]*`)
