// Package format holds what the readers of OCI, Docker, Compose and Kubernetes files share. A Reader finds Workloads
// in a File, and fills in a Draft of the one launch spec for each container, with remarks for what its format cannot
// say. Each format has a package below this one, and package formats lists them.
package format

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The formats, as reports name them.
const (
	OCI        = "oci"
	DockerRun  = "docker-run"
	Inspect    = "docker-inspect"
	Compose    = "compose"
	Kubernetes = "kubernetes"
	// These have their settings in the terms of `docker run`.
	Quadlet      = "quadlet"
	DevContainer = "devcontainer"
	Workflow     = "workflow"
	// These are never more than a launch that was not read.
	Script    = "script"
	Source    = "source"
	Helm      = "helm"
	Kustomize = "kustomize"
	// Running is no file: it is a container that the witness read from the host.
	Running = "running"
	// Own is a profile or one of sandvet's launch specs, which the caller reads.
	Own = "sandvet"
)

// Reader takes one kind of document. It may add workloads to the file, or settings to its context.
type Reader struct {
	Format  string
	Matches func(root *document.Node) bool
	Read    func(file *File, root *document.Node) error
}

// File is one file that is being read.
type File struct {
	Path, Text string
	// Named is false for a file that was found in a folder, which may well be something else.
	Named bool
	// ContextOnly is true for one whose workloads are left alone.
	ContextOnly bool
	// Embedded is true for text within another file, such as a here-document.
	Embedded bool
	// Context is shared by all the files that are read together.
	Context *Context

	// Input says what became of the file.
	Input     *verdict.Input
	Workloads []*Workload
	// Names has those that its commands have taken.
	Names map[string]bool
}

// Fail records the file's first problem. A nil error is none. What is rightly not whole, and was not asked for by name,
// is no bad input: it is a launch that was not read. So is a test's file, which may be wrong on purpose.
func (f *File) Fail(err error) {
	_, isIncomplete := errors.AsType[Incomplete](err)
	switch {
	case err == nil:
	case f.Embedded || !f.Named && (isIncomplete || IsTestFile(f.Path)):
		f.Workloads = append(f.Workloads, UnreadFor(filepath.Base(f.Path), cmp.Or(f.Input.Format, Kubernetes),
			verdict.Position{File: f.Path, Line: 1, Column: 1}, err))
	case f.Input.Problem == nil:
		f.Input.Problem = verdict.FindingOf(verdict.At(verdict.Position{File: f.Path}, err))
	}
}

// Skip says that the file, or a part of it, was not checked.
func (f *File) Skip(what string) {
	const longest = 1000
	if said := f.Input.Skipped; !slices.Contains(strings.Split(said, "; "), what) && len(said) < longest {
		f.Input.Skipped = strings.TrimPrefix(said+"; "+what, "; ")
	}
}

// NotASpec is an error for a file that was named, and a reason to skip one that was found.
func (f *File) NotASpec(problem, fix string) error {
	if f.Named {
		return verdict.BadUsage(problem, fix)
	}
	f.Skip(problem)
	return nil
}

// IsTestFile goes by the usual names for tests and their data.
var IsTestFile = regexp.MustCompile(
	`(^|[/_.-])(tests?|testdata|fixtures?|e2e)[/_.-]|[._]spec\.|[a-z]Tests?\.`).MatchString

// IsFolder follows links.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// MostSettings is the limit on what one container or Pod may set, where each item of a list counts.
const MostSettings = 2000

// TooManySettings is the error for what is past that limit.
func TooManySettings(at verdict.Position) error {
	return verdict.BadInput(at, fmt.Sprintf("this workload is past the limit of %d settings", MostSettings),
		"give it fewer ports, mounts or variables")
}
