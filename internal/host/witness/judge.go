package witness

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// EngineFacts are what the engine that started a container can tell, and the host cannot.
type EngineFacts struct {
	Name string
	// Image is empty where nothing says which it is. ImageEnv then says nothing either.
	Image      string
	ImageEnv   []string
	Violations []Violation
	// Findings are the engine's own, and those of CheckTasks. Each that is about a network explains one interface.
	Findings []verdict.Consequence
	// AppliesSeccomp says that the runtime applies a profile with no flag, or that a fixture will show it.
	AppliesSeccomp bool
	// TerminationLog is where the kubelet mounts that file. HasProbe says that the Pod has the guest's volume.
	TerminationLog string
	HasProbe       bool
}

// SandvetFacts returns the image of a task that `sandvet run` launched, from the folder under its overlay. It returns
// nothing for any other container.
func (r *Reading) SandvetFacts() EngineFacts {
	root := r.served["/"]
	if r.starter() != bySandvet || !root.isWholeFileSystem("overlay") {
		return EngineFacts{}
	}
	var image struct{ Env []string }
	folder := filepath.Dir(root.option("lowerdir"))
	if err := readJSON(r.path(folder+"/image.json"), &image); err != nil {
		return EngineFacts{}
	}
	return EngineFacts{Image: "unpacked@sha256:" + filepath.Base(folder), ImageEnv: image.Env}
}

// NeedsSeccompDefault reports whether the build's default decides if seccomp is applied, since no flag does.
func (r *Reading) NeedsSeccompDefault() bool {
	_, given := spec.Runtime{Flags: r.flags}.Flag("oci-seccomp")
	return given < 0 && r.Gofer != ""
}

// positionOf returns what a report shows for a running container, in place of a file's name.
func positionOf(name string) verdict.Position {
	return verdict.Position{File: "<running " + name + ">"}
}

// Judge runs the controls on what the container really has. The class may be nil. The subject has no decision yet.
func (r *Reading) Judge(class *spec.Class, facts EngineFacts) verdict.Subject {
	name := cmp.Or(facts.Name, r.name(), r.sandbox.sandboxID())
	if !r.HasConfig() {
		return UnreadSubject(name, verdict.NotShown, Answer{Unread: cmp.Or(r.Unread, errNoFlags)}.Problem(), fixUnread)
	}
	workload := format.Workload{
		Name: name, Format: r.fixFormat(), Position: positionOf(name),
		Notes: []string{fmt.Sprintf("Started by %s, with the ID %s.", r.starter(), r.ID)},
		Build: func(*format.Context) []*format.Draft { return []*format.Draft{r.draft(name, class, facts)} },
	}
	subject := workload.Subject(class)
	subject.Format = format.Running
	for _, each := range facts.Findings {
		control := subject.Control(each.Control)
		if !slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool { return f.Message == each.Message }) {
			each.Position = subject.Position
			control.Add(each.Finding)
		}
	}
	subject.Runtime = &verdict.Runtime{
		Path: byHand, Files: map[string]string{}, Flags: slices.DeleteFunc(slices.Clone(r.flags), isPathFlag),
	}
	for _, each := range r.programs {
		subject.Runtime.Files[filepath.Base(each.path())] = each.digest
	}
	if runtime := subject.Control(verdict.BindingControl); runtime.Result == verdict.Pass {
		runtime.Note = ""
		if class == nil {
			runtime.Note = "its files are held to no pins; --class holds them to the lock's"
		}
	}
	return subject
}

const fixUnread = "run as root in the host's own namespaces, where the sandbox was started"

// UnreadSubject returns the subject for a container that has no reading. Its runtime control has this finding, and
// every other control is not shown.
func UnreadSubject(name string, result verdict.Result, message, fix string) verdict.Subject {
	subject := verdict.Subject{
		Name: name, Format: format.Running, Position: positionOf(name),
		Mutations: []verdict.Mutation{}, Fixtures: []verdict.Fixture{},
	}
	for _, id := range control.IDs() {
		subject.Controls = append(subject.Controls,
			verdict.Control{ID: id, Result: verdict.NotShown, Findings: []verdict.Finding{}})
	}
	subject.Control(verdict.BindingControl).Add(verdict.Finding{
		Rule: control.RuntimeNotGVisor.Name(), Result: result, Message: message, Fix: fix, Position: subject.Position,
	})
	return subject
}
