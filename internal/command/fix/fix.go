// Package fix makes the edits to Compose files, Kubernetes manifests and command lines that need no decision. Start
// with Plan.
package fix

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/command/fix/round"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to fix.
type Options struct {
	check.Options
	Paths []string
	// Pin asks each image's registry for its digest. Insecure lets that go over plain HTTP.
	Pin, Insecure bool
	// Replace also changes values that someone wrote.
	Replace bool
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
	// Services has those that were not for another reason, such as that they keep data.
	Services []Service `json:"services"`
	// Outside names the links that were not followed, since they lead out of the folder.
	Outside []string `json:"outside"`
	// Kept lists the values that someone wrote, and that Replace would change.
	Kept []round.Kept `json:"kept"`
	// Report is of the files as they are after the edits.
	Report *report.Report `json:"report"`

	isLeftAlone map[string]bool
}

// Service is a workload that was left as it is. Why completes "since".
type Service struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// IsLeftAlone takes one of the report's subjects.
func (r *Result) IsLeftAlone(subject *verdict.Subject) bool {
	return subject.Kind == verdict.OtherWorkload && r.isLeftAlone[subject.Label()]
}

// job is one call of Plan.
type job struct {
	Options
	rules    round.Rules
	pins     *pins
	editable *round.Editable
	// These go by a workload's index.
	before  []verdict.Subject
	choices []round.Choice
}

// Plan writes nothing.
func Plan(ctx context.Context, options Options) (*Result, error) {
	if slices.Contains(options.Paths, "-") {
		return nil, verdict.BadUsage("standard input cannot be edited", "name the file itself")
	}
	for _, path := range options.Paths {
		// A pipe can be read only once.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return nil, verdict.BadInput(verdict.Position{File: path}, "this is not a plain file",
				"name the file itself")
		}
	}
	class, err := check.Ceilings(options.Options)
	if err != nil {
		return nil, err
	}
	j := &job{Options: options, pins: newPins(ctx, options, class)}
	j.rules = round.Rules{Workloads: options.Search.Workloads, Replace: options.Replace, Class: class,
		Pin: j.pins.digestOf}
	first, err := j.read(ctx, nil)
	if err != nil {
		return nil, err
	}
	j.rules.Files, j.editable, j.before = first.Search.Files, round.NewEditable(first.Found), first.subjects
	j.choices = j.rules.Choose(first.Workloads, first.subjects)
	result := j.newResult(first.Workloads)
	last, texts, err := j.withoutNewFindings(ctx, first)
	if err != nil {
		return nil, err
	}
	private := credentialsIn(first.Workloads, texts)
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		file, err := open(path, j.editable.Text(path))
		if err != nil {
			return nil, err
		} else if file.edit(texts[path], private[path]) {
			result.Files = append(result.Files, file)
		}
	}
	result.Shared, result.Kept = append(result.Shared, last.Shared...),
		append(result.Kept, slices.Compact(last.Kept)...)
	j.Search.Texts, result.Outside = texts, append([]string{}, j.editable.Outside...)
	result.Report, err = check.Files(ctx, options.Paths, nil, j.Options.Options)
	return result, err
}

func (j *job) newResult(workloads []*format.Workload) *Result {
	result := &Result{
		Schema: "sandvet.fix/v1", Files: []*File{}, LeftAlone: []string{}, Shared: []string{}, Services: []Service{},
		Kept: []round.Kept{}, isLeftAlone: map[string]bool{},
	}
	for i, choice := range j.choices {
		switch subject := &j.before[i]; {
		case choice.IsEdited || j.Search.Workloads != nil && !slices.ContainsFunc(j.Search.Workloads, workloads[i].Is):
		case choice.Why != "":
			result.Services = append(result.Services, Service{subject.Label(), choice.Why})
		case subject.Kind == verdict.OtherWorkload:
			result.LeftAlone, result.isLeftAlone[subject.Label()] = append(result.LeftAlone, subject.Name), true
		}
	}
	return result
}

// reading is the files as they are at one time.
type reading struct {
	*formats.Found
	subjects []verdict.Subject
}

// read returns every workload, since those that were not asked for must be seen to stay as they are.
func (j *job) read(ctx context.Context, texts map[string]string) (reading, error) {
	search := j.Search
	search.Texts, search.Workloads = texts, nil
	found, err := search.Read(ctx, formats.Request{Paths: j.Paths, Context: j.Context})
	if err != nil {
		return reading{}, err
	}
	return reading{found, check.SubjectsOf(found.Workloads, j.rules.Class)}, nil
}
