package round

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Editable says which of a check's files `fix` may edit, and reads each once.
type Editable struct {
	search  verdict.Search
	isInput map[string]bool
	texts   map[string]string
	// Outside lists the links that lead out of the folder, and that an edit was meant for.
	Outside []string
}

// NewEditable takes a check's files.
func NewEditable(found *formats.Found) *Editable {
	e := &Editable{search: found.Search, isInput: map[string]bool{}, texts: map[string]string{}}
	for _, input := range found.Inputs {
		e.isInput[input.File] = input.Problem == nil &&
			slices.Contains([]string{format.Compose, format.Kubernetes, format.DockerRun}, input.Format)
	}
	referenced := referencedFiles(found.Workloads)
	maps.DeleteFunc(e.isInput, func(file string, _ bool) bool { return referenced[filepath.Clean(file)] })
	return e
}

// Text returns a file as it was first read, or "" if it may not be edited.
func (e *Editable) Text(path string) string {
	if _, isKnown := e.texts[path]; !isKnown && e.isInput[path] && !strings.HasPrefix(path, "<") {
		e.texts[path] = ""
		if !e.isWithin(path) {
			e.Outside = append(e.Outside, path)
		} else if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe has been read already
			// It was read just now. If it has changed since, nothing is written.
			e.texts[path], _ = document.ReadTextFileUpTo(document.MaxStreamBytes, path, "")
		}
	}
	return e.texts[path]
}

// isWithin reports whether a file really is in a folder that was named, or in its own if the file was.
func (e *Editable) isWithin(path string) bool {
	folders := e.search.Folders
	if slices.Contains(e.search.Files, path) {
		folders = append(slices.Clip(folders), filepath.Dir(path))
	}
	file, err := sys.RealPath(path)
	return err == nil && slices.ContainsFunc(folders, func(named string) bool {
		folder, err := sys.RealPath(named)
		return err == nil && mechanism.Within(file, folder)
	})
}

// WouldEdit reports whether `fix` on a check's paths has an edit for a workload that asks for gVisor.
func WouldEdit(found *formats.Found, subjects []verdict.Subject, class *spec.Class) bool {
	rules := Rules{Class: class, Pin: func(string) string { return "" }}
	trial := Round{
		Rules: rules, Files: yamledit.NewFiles(NewEditable(found).Text), Workloads: found.Workloads, Subjects: subjects,
		Choices: rules.Choose(found.Workloads, subjects),
	}
	trial.Edit(true)
	return trial.Files.Edits() > 0
}
