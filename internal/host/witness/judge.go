package witness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// EngineFacts is what a container's starter can tell, and the host cannot.
type EngineFacts struct {
	Name string
	// Image is empty where nothing says which it is. ImageEnv then says nothing either.
	Image      string
	ImageEnv   []string
	Violations []Violation
	// Findings are the starter's own, and those of Tasks. Each that is about a network accounts for one interface.
	Findings []verdict.Consequence
	// AppliesSeccomp says that the runtime applies a profile with no flag, or that a fixture will show it.
	AppliesSeccomp bool
	// TerminationLog is where the kubelet mounts that. HasProbe says that the Pod was given the guest's volume.
	TerminationLog string
	HasProbe       bool
}

// Unpacked returns what is known of a task that `sandvet run` launched, from the image under its overlay.
func (r *Reading) Unpacked() (known EngineFacts) {
	root := r.Served["/"]
	if r.Starter() != BySandvet || !root.isWhole("overlay") {
		return known
	}
	var image struct{ Env []string }
	folder := filepath.Dir(root.option("lowerdir"))
	data, _ := readSmall(r.path(folder + "/image.json"))
	if err := json.Unmarshal(data, &image); err == nil {
		known.Image, known.ImageEnv = "unpacked@sha256:"+filepath.Base(folder), image.Env
	}
	return known
}

// NeedsSeccompDefault reports whether no flag says if the profile is applied.
func (r *Reading) NeedsSeccompDefault() bool {
	_, given := spec.Runtime{Flags: r.Flags}.Flag("oci-seccomp")
	return given < 0 && r.gofer != ""
}

// Gofer returns the /proc folder of the container's gofer, which runs runsc itself.
func (r *Reading) Gofer() string { return r.gofer }

// Position stands where a file's would, for a container with this name.
func Position(name string) verdict.Position { return verdict.Position{File: "<running " + name + ">"} }

// Judge runs the controls on what the container really has. The class may be nil. The subject has no decision yet.
func (r *Reading) Judge(class *spec.Class, known EngineFacts) verdict.Subject {
	name := cmp.Or(known.Name, r.Name(), r.sandboxID())
	if !r.HasConfig() {
		return Unseen(name, verdict.NotShown, Answer{Unread: cmp.Or(r.Unread, errNoFlags)}.Problem(), fixUnread)
	}
	workload := format.Workload{
		Name: name, Format: r.wording(), Position: Position(name),
		Notes: []string{fmt.Sprintf("Started by %s, with the ID %s.", r.Starter(), r.ID)},
		Build: func(*format.Context) []*format.Draft { return []*format.Draft{r.draft(name, class, known)} },
	}
	subject := workload.Subject(class)
	subject.Format = format.Running
	for _, each := range known.Findings {
		control := subject.Control(each.Control)
		if !slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool { return f.Message == each.Message }) {
			each.Position = subject.Position
			control.Add(each.Finding)
		}
	}
	subject.Runtime = &verdict.Runtime{
		Path: ByHand, Files: map[string]string{}, Flags: slices.DeleteFunc(slices.Clone(r.Flags), isPlumbing),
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

// Unseen returns the subject for a container that has no reading. Its runtime has this finding, and no other control is
// shown.
func Unseen(name string, result verdict.Result, message, fix string) verdict.Subject {
	subject := verdict.Subject{
		Name: name, Format: format.Running, Position: Position(name),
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

func (r *Reading) sandboxID() string {
	if len(r.sandbox.args) == 0 {
		return r.sandbox.folder
	}
	return sandboxID(r.sandbox)
}
