package project

import (
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Class is one class of a project.
type Class struct {
	Name     string
	Project  *Project
	Declared *profile.Class
	// Policy and Spec are the class as it is pinned.
	Policy *spec.Class
	Spec   *spec.Spec
	// Subject has the results of Check, and no decision.
	Subject verdict.Subject
	Targets []*target.Target
	// Engines has one, unless the class has targets both for this host and for a cluster.
	Engines []engine.Engine
	// Runtime is nil until MeasureRuntime has worked. AcceptsAnyBuild is set by ExpectRuntime.
	Runtime         *runtimes.Installed
	AcceptsAnyBuild bool

	source *image.Source
}

func (p *Project) newClass(declared *profile.Class) (_ *Class, err error) {
	if err := Validate(declared); err != nil {
		return nil, err
	}
	c := &Class{Name: declared.Name, Project: p, Declared: declared}
	c.Subject = verdict.Subject{
		Name: c.Name, Position: declared.Locate(""), Fixtures: []verdict.Fixture{},
		UserNamespaces: declared.UserNamespaces, Warnings: slices.Clone(declared.Warnings),
		PrivateNames: declared.Egress.PrivateNames(), Services: declared.Egress.ServiceNames(),
	}
	options := p.ImageOptions()
	if p.Options.Image != "" {
		declared.Image, options.Dir = p.Options.Image, "" // a path on the command line starts from the working folder
	}
	c.source, err = image.Parse(declared.Image, options)
	return c, c.errorAtImage(err)
}

// Validate checks the image's reference and the list under `mandatory`, which package profile knows too little for.
func Validate(class *profile.Class) error {
	if _, err := image.Parse(class.Image, image.Options{}); err != nil {
		return verdict.At(class.Locate("/image"), err)
	}
	known := fixtures.IDs(fixtures.For(fixtures.ClassOf(class)))
	for i, id := range class.Mandatory {
		if !slices.Contains(known, id) {
			return verdict.BadInput(class.Locate(fmt.Sprintf("/mandatory/%d", i)),
				fmt.Sprintf("the class has no fixture %q", id), document.Suggest(id, known))
		}
	}
	return nil
}

// ReadClass returns one class of a profile as its lock pins it.
func ReadClass(profilePath, className string) (*spec.Class, error) {
	read, err := profile.Load(profilePath)
	if err != nil {
		return nil, err
	}
	declared, err := read.SelectOne(className)
	if err != nil {
		return nil, err
	}
	if err := Validate(declared); err != nil {
		return nil, err
	}
	lock, err := lockfile.Load(lockfile.Beside(profilePath))
	if err != nil {
		return nil, err
	}
	class, _ := declared.Pinned(lock)
	return class, nil
}

// Fixtures lists those that the class has.
func (c *Class) Fixtures() []fixtures.Fixture { return fixtures.For(fixtures.ClassOf(c.Declared)) }

// Check runs the controls and the mutations on the class's own launch spec, with the runtime that was measured, if any.
func (c *Class) Check() {
	c.Policy, c.Spec = c.Declared.Pinned(c.Project.Lock)
	if c.Runtime != nil {
		c.Spec.Runtime.Installed = c.Runtime.Build
		c.Subject.Runtime = &verdict.Runtime{
			Path: c.Spec.Runtime.Path, Files: c.Runtime.Build, Flags: c.Spec.Runtime.Flags,
		}
	}
	c.Subject.ImageReference, c.Subject.Image = spec.SplitImage(c.Spec.Image)
	if !c.AcceptsAnyBuild {
		c.Subject.Controls = control.CheckAll(c.Spec, c.Policy)
		c.Subject.Mutations = mutation.TryAll(c.Declared.AllMutations(), c.Spec, c.Policy)
		return
	}
	c.Policy.Runtime.Builds, c.Spec.Runtime.Builds = nil, []spec.Build{}
	c.Subject.Controls = control.CheckAll(c.Spec, c.Policy)
	c.Subject.Mutations = mutation.TryAllUnpinned(c.Declared.AllMutations(), *c.Spec, *c.Policy)
	// ExpectRuntime has reported that no build is approved, in a way that lets the fixtures run.
	binding := c.Subject.Control(verdict.BindingControl)
	if len(binding.Findings) == 1 && binding.Findings[0].Rule == verdict.RuleUnpinned {
		binding.Result, binding.Findings = verdict.Pass, []verdict.Finding{}
	}
}

// noteUnpinned fails the class once its fixtures have run, for what was resolved just now and may be something else
// tomorrow. A run of only some fixtures admits nothing anyway, so there it is a note.
func (c *Class) noteUnpinned(setting, problem string) {
	c.Project.isUnpinned = true
	if len(c.Project.Options.Only) > 0 {
		c.Note("For a whole run to pass, run `sandvet lock`: " + problem + ".")
		return
	}
	finding := verdict.Finding{
		Rule: verdict.RuleUnpinned, Message: problem, Position: c.Declared.Locate(setting),
		Fix: "run `sandvet lock`, or save the lock that this report holds, and commit sandvet.lock",
	}
	if earlier := c.Subject.LockProblem; earlier != nil {
		finding.Message, finding.Position = earlier.Message+"; and "+problem, earlier.Position
	}
	c.Subject.LockProblem = &finding
}

// Note adds a sentence to the class's subject, and to no copy of it.
func (c *Class) Note(text string) { c.Subject.Notes = append(slices.Clip(c.Subject.Notes), text) }
