// Package target reads a class's targets, the user's own launch specs, and applies their waivers.
package target

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Read returns the target's workloads as they are now. If there are none, an input has a problem that says why.
func Read(ctx context.Context, target profile.Target, profilePath string) ([]*platform.Workload, []verdict.Input) {
	problem := func(err error) verdict.Input {
		return verdict.Input{File: target.Source(), Problem: verdict.FindingOf(verdict.At(target.Position, err))}
	}
	dir := filepath.Dir(profilePath)
	request := platform.Request{Paths: from(dir, target.Files), Context: from(dir, target.Context), Merge: true}
	if len(target.Command) > 0 {
		output, err := run(ctx, target.Command, dir)
		if err != nil {
			return nil, []verdict.Input{problem(err)}
		}
		request.Paths, request.Stream, request.StreamName = []string{"-"}, bytes.NewReader(output), "<"+target.Source()+">"
	}
	found := platform.Read(request)
	var names []string
	workloads := slices.DeleteFunc(found.Workloads, func(workload *platform.Workload) bool {
		names = append(names, workload.Name)
		return target.Workload != "" && !workload.Is(target.Workload)
	})
	switch {
	case len(workloads) > 0 || verdict.AnyProblem(found.Inputs):
		return workloads, found.Inputs
	case len(names) > 0:
		return nil, append(found.Inputs, problem(verdict.BadUsage(fmt.Sprintf("%s has no workload %q", target.Source(), target.Workload), document.Suggest(target.Workload, names))))
	default:
		return nil, append(found.Inputs, problem(verdict.BadUsage("no workload was found in "+target.Source(), "name an OCI, Docker, Compose or Kubernetes launch spec")))
	}
}

func from(dir string, paths []string) (joined []string) {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			// The "./" keeps a file called "-" from being taken for standard input.
			if path = filepath.Join(dir, path); path == "-" {
				path = "./-"
			}
		}
		joined = append(joined, path)
	}
	return joined
}
