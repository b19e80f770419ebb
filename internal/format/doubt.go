package format

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/cli"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Doubt is a part of a launch that cannot be seen. It could supply a setting that seems to be missing, so that is no
// failure, and it could undo one that is there, so that is no pass.
type Doubt struct {
	verdict.Position
	Message, Fix string
	// Settled lists the controls that it cannot change.
	Settled []control.ID
	// Keeps matches the findings about a setting that is written out, which stand. It may be nil.
	Keeps func(rule control.Rule, finding verdict.Finding) bool
}

func (d *Doubt) apply(outcome verdict.Control) verdict.Control {
	if d == nil || slices.ContainsFunc(d.Settled, func(id control.ID) bool { return id.String() == outcome.ID }) {
		return outcome
	}
	doubted := verdict.Control{ID: outcome.ID, Result: verdict.Pass}
	for _, finding := range outcome.Findings {
		if d.Keeps != nil && d.Keeps(control.RuleOf(outcome.ID, finding), finding) {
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
func (w *Workload) AddUnmodelled(id control.ID, setting string, at verdict.Position) {
	build := w.Build
	w.Build = func(context *Context) []*Draft {
		drafts := build(context)
		for _, each := range drafts {
			each.Unmodelled(id, setting, at)
		}
		return drafts
	}
}

// Missing returns the first of these paths that is not among those that were read, or "". A script's working folder is
// not known, so a path counts by its end, from after its last variable. It may be a folder.
type Missing func(paths []string) string

// DefaultCompose stands for any file that Compose reads with no -f.
const DefaultCompose = "the default Compose file"

// AnyVariable stands for every variable, among those that a script sets.
const AnyVariable = "*"

// MissingFrom takes the inputs of a check.
func MissingFrom(inputs []verdict.Input) Missing {
	read := sync.OnceValue(func() map[string]bool {
		ends := map[string]bool{}
		for _, input := range inputs {
			if input.Problem != nil || input.Format == "" || input.Format == DockerRun || input.Format == Source {
				continue
			}
			ends[DefaultCompose] = ends[DefaultCompose] || slices.Contains(cli.DefaultFileNames, path.Base(input.File))
			for whole := path.Clean(input.File); whole != "." && whole != "/"; whole = path.Dir(whole) {
				for end, more := whole, true; more; _, end, more = strings.Cut(end, "/") {
					ends[end], ends["."] = true, true
				}
			}
		}
		return ends
	})
	return func(paths []string) string {
		for _, wanted := range paths {
			end := path.Clean("/" + beforeKnownPart.ReplaceAllString(wanted, ""))[1:]
			if !read()[end] && (path.Clean(wanted) != "." || !read()["."]) {
				return wanted
			}
		}
		return ""
	}
}

var beforeKnownPart = regexp.MustCompile(`^.*\$[^/]*`)

// OnlyThrough has an unread launch dropped if these files were all read, and otherwise name the first that was not.
func (w *Workload) OnlyThrough(paths []string) {
	w.Through = func(missingOf Missing) bool {
		missing := missingOf(paths)
		if missing != "" {
			w.Build = Unread(w.Name, w.Format, w.Position, "it starts what is in "+missing+
				", which is not among the files that were checked", "check that file with it").Build
		}
		return len(paths) > 0 && missing == ""
	}
}
