// Package target reads a class's targets, the user's own launch specs, and applies their waivers.
package target

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/script"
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
	Ambient  *Ambient

	digests map[string]string
}

// Read reads a target, and runs the controls on it with the class's ceilings. Waivers are judged as of now. With no
// Ambient, it uses this process's variables, and runs the target's command.
func Read(
	ctx context.Context, declared profile.Target, given *Ambient, profilePath string, class *spec.Class, now time.Time,
) *Target {
	read, dir := &Target{Target: declared, Ambient: given, digests: map[string]string{}}, filepath.Dir(profilePath)
	if given == nil {
		read.Ambient = &Ambient{Set: map[string][]byte{}}
		read.Ambient.runCommand(ctx, declared.Command, dir)
		read.Workloads, read.Inputs = read.workloads(dir, read.Ambient.record)
	} else {
		var unknown bool
		read.Workloads, read.Inputs = read.workloads(dir, given.replay(&unknown))
		if unknown {
			read.Workloads, read.Inputs = nil, []verdict.Input{read.failure(Changed())}
		}
	}
	for _, workload := range read.Workloads {
		if note := read.Ambient.Note; note != "" {
			workload.Notes = append(workload.Notes, note)
		}
		subject := workload.Subject(class)
		Waive(&subject, declared.Waivers, now)
		read.Subjects = append(read.Subjects, subject)
	}
	return read
}

func (t *Target) failure(problem *verdict.Finding) verdict.Input {
	placed := *problem
	placed.Position = t.Position
	return verdict.Input{File: t.Source(), Problem: &placed}
}

func (t *Target) workloads(dir string, lookUp func(string) (string, bool)) ([]*format.Workload, []verdict.Input) {
	if t.Ambient.Failure != nil {
		return nil, []verdict.Input{t.failure(t.Ambient.Failure)}
	}
	if problem := t.unnamedFiles(dir, lookUp); problem != nil {
		return nil, []verdict.Input{t.failure(problem)}
	}
	request := formats.Request{Paths: from(dir, t.Files), Context: from(dir, t.Context), Exact: t.IsExact,
		LookupEnv: lookUp}
	if len(t.Command) > 0 {
		request.Paths = []string{"-"}
		request.Stream = bytes.NewReader(t.Ambient.Output)
		request.StreamName = "<" + t.Source() + ">"
	}
	found := formats.Read(request)
	var names []string
	workloads := slices.DeleteFunc(withUnreadRuns(found.Workloads), func(workload *format.Workload) bool {
		names = append(names, workload.Name)
		mayHoldIt := workload.Format == format.Helm || workload.Format == format.Kustomize
		return t.Workload != "" && !workload.Is(t.Workload) && !mayHoldIt
	})
	switch {
	case len(workloads) > 0 || verdict.AnyProblem(found.Inputs):
		return workloads, found.Inputs
	case len(names) > 0:
		return nil, append(found.Inputs, t.failure(&verdict.Finding{
			Message: fmt.Sprintf("%s has no workload %q", t.Source(), t.Workload),
			Fix:     document.Suggest(t.Workload, names),
		}))
	default:
		return nil, append(found.Inputs, t.failure(&verdict.Finding{
			Message: "no workload was found in " + t.Source(),
			Fix:     "name an OCI, Docker, Compose or Kubernetes launch spec",
		}))
	}
}

// unnamedFiles objects to a file that has one of Compose's default names, and that Compose would pass over.
func (t *Target) unnamedFiles(dir string, lookUp func(string) (string, bool)) *verdict.Finding {
	if t.IsExact || len(t.Files) == 0 {
		return nil
	}
	own := filepath.Clean(from(dir, t.Files)[0])
	read := compose.DefaultFiles(own, lookUp)
	if read == nil || slices.Contains(read, own) {
		return nil
	}
	return &verdict.Finding{
		Message: "`docker compose` with no -f reads " + filepath.Base(read[0]) + ", and this target names only " +
			t.Files[0],
		Fix: "list all that you launch under `files`; if that is just this one, write `files: [" + t.Files[0] +
			"]`",
	}
}

// withUnreadRuns has each container of a script answer for the `docker run` beside it that could not be read, which may
// be what starts the task when the other fails. That way it is seen whichever workload is named, and can be waived.
func withUnreadRuns(all []*format.Workload) []*format.Workload {
	return slices.DeleteFunc(slices.Clone(all), func(unread *format.Workload) (isTaken bool) {
		if !unread.IsUnread || unread.Format != format.DockerRun {
			return false
		}
		for _, workload := range all {
			if !workload.IsUnread && workload.Format == format.DockerRun && workload.File == unread.File {
				workload.AddUnmodelled(control.Capabilities, script.CommandAt(unread.Position), unread.Position)
				isTaken = true
			}
		}
		return isTaken
	})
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
