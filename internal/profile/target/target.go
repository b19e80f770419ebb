// Package target reads a class's targets, the user's own launch specs, and applies their waivers.
package target

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Target is one of a class's targets, as it is now.
type Target struct {
	profile.Target
	// Workloads is empty only if one of Inputs has a problem that says why.
	Workloads []*format.Workload
	Inputs    []verdict.Input
	// Subjects has one for each workload, with every control and its waivers, and no decision yet.
	Subjects []verdict.Subject
}

// Read reads a target, and runs the controls on it with the class's ceilings. Waivers are judged as of now.
func Read(ctx context.Context, declared profile.Target, profilePath string, class *spec.Class, now time.Time) *Target {
	read := &Target{Target: declared}
	read.Workloads, read.Inputs = workloadsOf(ctx, declared, profilePath)
	for _, workload := range read.Workloads {
		subject := workload.Subject(class)
		Waive(&subject, declared.Waivers, now)
		read.Subjects = append(read.Subjects, subject)
	}
	return read
}

func workloadsOf(ctx context.Context, target profile.Target, profilePath string) ([]*format.Workload, []verdict.Input) {
	problem := func(err error) verdict.Input {
		return verdict.Input{File: target.Source(), Problem: verdict.FindingOf(verdict.At(target.Position, err))}
	}
	dir := filepath.Dir(profilePath)
	request := formats.Request{Paths: from(dir, target.Files), Context: from(dir, target.Context), Merge: true}
	if len(target.Command) > 0 {
		output, err := run(ctx, target.Command, dir)
		if err != nil {
			return nil, []verdict.Input{problem(err)}
		}
		request.Paths = []string{"-"}
		request.Stream = bytes.NewReader(output)
		request.StreamName = "<" + target.Source() + ">"
	}
	found := formats.Read(request)
	var names []string
	workloads := slices.DeleteFunc(found.Workloads, func(workload *format.Workload) bool {
		names = append(names, workload.Name)
		return target.Workload != "" && !workload.Is(target.Workload)
	})
	switch {
	case len(workloads) > 0 || verdict.AnyProblem(found.Inputs):
		return workloads, found.Inputs
	case len(names) > 0:
		return nil, append(found.Inputs,
			problem(verdict.BadUsage(fmt.Sprintf("%s has no workload %q", target.Source(), target.Workload),
				document.Suggest(target.Workload, names))))
	default:
		return nil, append(found.Inputs,
			problem(verdict.BadUsage("no workload was found in "+target.Source(),
				"name an OCI, Docker, Compose or Kubernetes launch spec")))
	}
}

func from(dir string, paths []string) (joined []string) {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			// The "./" keeps a file called "-" from being taken for standard input.
			path = filepath.Join(dir, path)
			if path == "-" {
				path = "./-"
			}
		}
		joined = append(joined, path)
	}
	return joined
}
