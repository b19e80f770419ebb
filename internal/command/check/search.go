package check

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Search narrows or widens a check of files.
type Search struct {
	Exclude, Workloads []string
	// Render runs helm and kustomize. All asks for the findings of every workload.
	Render, All bool
	// Texts stand in for the files at these paths.
	Texts map[string]string
}

// IsSet reports whether anything was asked of it.
func (s Search) IsSet() bool { return s.Exclude != nil || s.Workloads != nil || s.Render || s.All }

// Read returns the workloads that are wanted.
func (s Search) Read(ctx context.Context, request formats.Request) (*formats.Found, error) {
	for _, pattern := range s.Exclude {
		if err := formats.ValidatePattern(pattern); err != nil {
			return nil, err
		}
	}
	request.Exclude, request.Texts = s.Exclude, s.Texts
	if s.Render {
		request.Render = func(argv []string, dir string) ([]byte, error) { return render(ctx, argv, dir) }
	}
	found := formats.Read(request)
	found.Search.Exclude, found.Search.Workloads, found.Search.Rendered = s.Exclude, s.Workloads, s.Render
	if s.Workloads == nil {
		return found, nil
	}
	var names []string
	for _, workload := range found.Workloads {
		names = append(names, workload.Name)
	}
	for _, name := range s.Workloads {
		if !slices.ContainsFunc(found.Workloads, func(w *format.Workload) bool { return w.Is(name) }) && names != nil {
			return nil, errors.Join(verdict.Problems(found.Inputs), verdict.BadUsage(
				fmt.Sprintf("there is no workload %q", name), document.Suggest(name, slices.Compact(names))))
		}
	}
	found.Workloads = slices.DeleteFunc(found.Workloads, func(workload *format.Workload) bool {
		isWanted := slices.ContainsFunc(s.Workloads, workload.Is)
		if !isWanted {
			found.Search.LeftOut = append(found.Search.LeftOut, workload.Name+" ("+workload.File+")")
		}
		return !isWanted
	})
	return found, nil
}

// head keeps the start of what is written to it.
type head struct{ text []byte }

func (h *head) Write(data []byte) (int, error) {
	const most = 16 << 10
	h.text = append(h.text, data[:min(len(data), most-len(h.text))]...)
	return len(data), nil
}

// causeLine matches where helm and kustomize say why they failed.
var causeLine = regexp.MustCompile(`(?mi)^error: *(.+)`)

// render runs helm or kustomize. Of a failure's own words it repeats one line, unless that holds a credential.
func render(ctx context.Context, argv []string, dir string) ([]byte, error) {
	var stderr head
	output, err := target.Run(ctx, argv, dir, "`"+strings.Join(argv, " ")+"`", safetext.ShellWord(dir), &stderr)
	cause := causeLine.FindSubmatch(stderr.text)
	if err == nil || cause == nil || control.HoldsCredential(string(cause[1])) {
		return output, err
	}
	problem := verdict.FindingOf(err)
	if strings.Contains(string(cause[1]), "helm dependency") || strings.Contains(string(cause[1]), "dependencies") {
		problem.Fix = "run `helm dependency build " + safetext.ShellWord(dir) + "` first"
	} else if argv[0] == "helm" {
		problem.Fix = "give it values: `helm template " + safetext.ShellWord(dir) +
			" --set NAME=VALUE | sandvet check -`"
	}
	return nil, verdict.BadUsage(problem.Message+": "+safetext.Shorten(string(cause[1]), 300), problem.Fix)
}

// nothingFound does not list what a folder has that starts nothing.
func nothingFound(inputs []verdict.Input, search verdict.Search) error {
	if search.Folders == nil && search.Excluded == nil {
		return verdict.NothingFound(inputs)
	}
	problem, fix := "no workload was found", "name a folder or a file that has a launch spec"
	if search.Folders != nil {
		problem += " in " + strings.Join(search.Folders, ", ")
	}
	if search.Excluded != nil {
		problem += " once --exclude had left out " + safetext.Count(len(search.Excluded), "path")
	}
	if search.Sources != nil {
		fix += ". " + search.SourcesNote()
	}
	return errors.Join(verdict.Problems(inputs), verdict.BadUsage(problem, fix))
}
