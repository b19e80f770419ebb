// Package fix makes the edits to Compose files, Kubernetes manifests and command lines that need no decision. Start
// with Plan.
package fix

import (
	"context"
	"maps"
	"slices"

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
	// Shared names those that were not, since an edit would also have reached one that was not to be edited.
	Shared []string `json:"shared"`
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
	// These go by a workload's index: its results, whether it is to be edited, and the controls to leave alone in it.
	before []verdict.Subject
	chosen []bool
	leave  [][]string
	shared []string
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
		if files[path].edit(texts[path], credentialsIn(found, path)) {
			result.Files = append(result.Files, files[path])
		}
	}
	j.Search.Texts, result.Shared = texts, append([]string{}, j.shared...)
	result.Report, err = verify.Files(ctx, options.Paths, nil, j.Options.Options)
	return result, err
}

// read returns every workload, since those that were not asked for must be seen to stay as they are.
func (j *job) read(ctx context.Context, texts map[string]string) (*formats.Found, error) {
	search := j.Search
	search.Texts, search.Workloads = texts, nil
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
	j.chosen, j.leave = make([]bool, len(j.before)), make([][]string, len(j.before))
	for i, subject := range j.before {
		switch {
		case j.Search.Workloads != nil:
			j.chosen[i] = slices.ContainsFunc(j.Search.Workloads, found.Workloads[i].Is)
		case subject.Kind != verdict.OtherWorkload, !hasSandbox[subject.File] && slices.Contains(j.Paths, subject.File):
			j.chosen[i] = true
		default:
			result.LeftAlone = append(result.LeftAlone, subject.Name)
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
