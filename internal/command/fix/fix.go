// Package fix makes the edits to Compose files, Kubernetes manifests and command lines that need no decision. Start
// with Plan.
package fix

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to fix.
type Options struct {
	verify.Options
	Paths []string
	// Pin asks each image's registry for its digest.
	Pin bool
}

// Result is what the files would come to.
type Result struct {
	Schema  string  `json:"schema"`
	Files   []*File `json:"files"`
	Written bool    `json:"written"`
	// LeftAlone names the workloads that were not edited, since they do not ask for gVisor.
	LeftAlone []string `json:"leftAlone"`
	// Report is of the files as they are after the edits.
	Report *report.Report `json:"report"`
}

// IsLeftAlone takes one of the report's subjects.
func (r *Result) IsLeftAlone(subject *verdict.Subject) bool {
	return subject.Kind == verdict.OtherWorkload && slices.Contains(r.LeftAlone, subject.Name)
}

// job is one call of Plan.
type job struct {
	Options
	class *spec.Class
	pins  *pins
	// before has each workload's results, and leave the controls to leave alone in it. Both go by its index.
	before []verdict.Subject
	leave  [][]string
}

// Plan writes nothing.
func Plan(ctx context.Context, options Options) (*Result, error) {
	if slices.Contains(options.Paths, "-") {
		return nil, verdict.BadUsage("standard input cannot be edited", "name the file itself")
	}
	class, err := verify.Ceilings(options.Options)
	if err != nil {
		return nil, err
	}
	j := &job{Options: options, class: class, pins: newPins(ctx, options, class)}
	found, err := j.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	result := &Result{Schema: "sandvet.fix/v1", Files: []*File{}, LeftAlone: []string{}}
	files, err := j.choose(found, result)
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for path, file := range files {
		texts[path] = file.text
	}
	if texts, err = j.withoutNewFindings(ctx, texts); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if files[path].edit(texts[path], credentialsIn(found, files[path])) {
			result.Files = append(result.Files, files[path])
		}
	}
	j.Search.Texts = texts
	result.Report, err = verify.Files(ctx, options.Paths, nil, j.Options.Options)
	return result, err
}

func (j *job) read(ctx context.Context, texts map[string]string) (*formats.Found, error) {
	search := j.Search
	search.Texts = texts
	return search.Read(ctx, formats.Request{Paths: j.Paths, Context: j.Context})
}

// choose takes the workloads that ask for gVisor. It takes another only by name, or from a named file in which none
// does: whether a database belongs in a sandbox is a decision. It returns the files that may be edited.
func (j *job) choose(found *formats.Found, result *Result) (map[string]*File, error) {
	hasSandbox := map[string]bool{}
	for _, workload := range found.Workloads {
		subject := workload.Subject(j.class)
		j.before = append(j.before, subject)
		hasSandbox[subject.File] = hasSandbox[subject.File] || subject.Kind == verdict.AsksForGVisor
	}
	j.leave = make([][]string, len(j.before))
	for i, subject := range j.before {
		if subject.Kind == verdict.OtherWorkload && j.Search.Workloads == nil &&
			(hasSandbox[subject.File] || !slices.Contains(j.Paths, subject.File)) {
			j.leave[i], result.LeftAlone = control.IDs(), append(result.LeftAlone, subject.Name)
		}
	}
	files := map[string]*File{}
	for _, input := range found.Inputs {
		if slices.Contains([]string{format.Compose, format.Kubernetes, format.DockerRun}, input.Format) &&
			input.Problem == nil && !slices.Contains(j.Context, input.File) {
			var err error
			if files[input.File], err = open(input.File); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// retreats are what to leave alone, in turn, in a workload that the edits have given a new finding. Naming the runtime
// brings its flags into view, and a read-only root needs a /tmp.
var retreats = [][]string{{"runtime", "fallback"}, {"rootfs"}, {"runtime", "fallback", "rootfs"}, control.IDs()}

func (j *job) withoutNewFindings(ctx context.Context, texts map[string]string) (map[string]string, error) {
	tries := make([]int, len(j.before))
	for {
		edited, after, err := j.editUntilDone(ctx, texts)
		if err != nil || after == nil {
			return texts, err
		}
		isSettled := true
		for i := range j.before {
			if !hasNewFinding(j.before[i], after[i]) {
				continue
			} else if tries[i] == len(retreats) || len(j.leave[i]) == len(control.All) {
				return texts, nil // an edit to another has reached it
			}
			j.leave[i], isSettled = retreats[tries[i]], false
			tries[i]++
		}
		if isSettled {
			return edited, nil
		}
	}
}

// editUntilDone goes round again for what one edit brings to light. It returns no subjects if the files have stopped
// reading as the same workloads.
func (j *job) editUntilDone(ctx context.Context, texts map[string]string) (map[string]string, []verdict.Subject, error) {
	const mostRounds = 8
	for range mostRounds {
		found, err := j.read(ctx, texts)
		if err != nil || len(found.Workloads) != len(j.before) {
			return nil, nil, err
		}
		edits, subjects := format.NewEdits(texts), make([]verdict.Subject, len(j.before))
		for i, workload := range found.Workloads {
			subjects[i] = workload.Subject(j.class)
			if workload.Fixer != nil {
				workload.Fixer(&format.Repair{
					Edits: edits, Subject: &subjects[i], Class: j.class, Pin: j.pins.digestOf, Leave: j.leave[i],
				})
			}
		}
		edited, err := edits.Apply()
		if err != nil || j.pins.err != nil {
			return nil, nil, cmp.Or(j.pins.err, err)
		} else if maps.Equal(edited, texts) {
			return texts, subjects, nil
		}
		texts = edited
	}
	return nil, nil, nil
}

// hasNewFinding goes by the rule, since a message may count what is left.
func hasNewFinding(before, after verdict.Subject) bool {
	return slices.ContainsFunc(after.Controls, func(outcome verdict.Control) bool {
		return slices.ContainsFunc(outcome.Findings, func(finding verdict.Finding) bool {
			return outcome.Objects(finding, false) &&
				!slices.ContainsFunc(before.Control(outcome.ID).Findings, func(old verdict.Finding) bool {
					return old.Rule == finding.Rule
				})
		})
	})
}
