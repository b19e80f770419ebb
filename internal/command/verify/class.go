package verify

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Class is one class within a session.
type Class struct {
	Name string
	// Policy and Spec are the class as it is pinned.
	Policy  *spec.Class
	Spec    *spec.Spec
	Targets []*target.Target
	// DryRuns has one for each Pod that was sent to a cluster.
	DryRuns []DryRun

	session  *Session
	declared *profile.Class
	subject  verdict.Subject
	source   *image.Source
	runtime  *runtimes.Installed
	// engines has one, unless the class has targets both for this host and for a cluster.
	engines []engine.Engine
	// unpinned is true if the image or the runtime was resolved just now, and not by the lock.
	unpinned bool
	// takesAnyBuild is true in a cluster, where the lock names no runtime.
	takesAnyBuild bool
	launchers     []*launcher
	// bindings are those of the launcher that can earn a receipt, from before its first fixture.
	bindings receipt.Bindings
	// lastRevocation is from the same moment.
	lastRevocation string

	// unrevoked is why a receipt that should be gone is not.
	unrevoked atomic.Pointer[error]
}

func newClass(s *Session, declared *profile.Class) (*Class, error) {
	if err := Validate(declared); err != nil {
		return nil, err
	}
	c := &Class{Name: declared.Name, session: s, declared: declared}
	c.subject = verdict.Subject{
		Name: c.Name, Position: declared.Locate(""), Fixtures: []verdict.Fixture{},
		UserNamespaces: declared.UserNamespaces, Warnings: slices.Clone(declared.Warnings),
		PrivateNames: declared.Egress.PrivateNames(), Services: declared.Egress.ServiceNames(),
	}
	options := s.imageOptions()
	if s.options.Image != "" {
		declared.Image, options.Dir = s.options.Image, "" // a path on the command line starts from the working folder
	}
	var err error
	c.source, err = image.Parse(declared.Image, options)
	return c, c.atImage(err)
}

func (s *Session) imageOptions() image.Options {
	return image.Options{
		Dir: s.profile.Dir, Timeout: s.options.Timeout, Pulled: s.options.Pulled,
		Insecure: s.options.Insecure, InsecureBeside: s.lock.Cluster.PlainRegistry(),
	}
}

// Validate checks the parts of a class that only the packages above the profile can.
func Validate(class *profile.Class) error {
	if _, err := image.Parse(class.Image, image.Options{}); err != nil {
		return verdict.At(class.Locate("/image"), err)
	}
	known := fixtures.IDs(fixtures.For(UnderTest(class, class.Spec())))
	for i, id := range class.Mandatory {
		if !slices.Contains(known, id) {
			return verdict.BadInput(class.Locate(fmt.Sprintf("/mandatory/%d", i)),
				fmt.Sprintf("the class has no fixture %q", id), document.Suggest(id, known))
		}
	}
	return nil
}

// UnderTest returns what fixtures need to know about a class.
func UnderTest(class *profile.Class, launch *spec.Spec) fixtures.Class {
	return fixtures.Class{
		Spec: launch, Smoke: class.Smoke, Skip: class.Skip, Tools: class.Tools, Denials: class.Denials,
	}
}

// IsMandatory reports whether a fixture counts towards the class's admission.
func IsMandatory(class *profile.Class, fixture fixtures.Fixture) bool {
	return !fixture.Informational || slices.Contains(class.Mandatory, fixture.ID)
}

func (c *Class) atImage(err error) error {
	if c.session.options.Image != "" {
		return err
	}
	return verdict.At(c.declared.Locate("/image"), err)
}

func (c *Class) checkStatically() {
	c.Policy, c.Spec = c.declared.Pinned(c.session.lock)
	if c.takesAnyBuild && c.subject.Engine == kubernetes.Name {
		c.Policy.Runtime.Builds, c.Spec.Runtime.Builds = []spec.Build{standInBuild}, []spec.Build{standInBuild}
	} else if c.runtime != nil {
		c.Spec.Runtime.Installed = c.runtime.Build
		c.subject.Runtime = &verdict.Runtime{
			Path: c.Spec.Runtime.Path, Files: c.runtime.Build, Flags: c.Spec.Runtime.Flags,
		}
	}
	c.subject.ImageReference, c.subject.Image = spec.SplitImage(c.Spec.Image)
	c.subject.Controls = control.CheckAll(c.Spec, c.Policy)
	c.subject.Mutations = mutation.TryAll(c.declared.AllMutations(), c.Spec, c.Policy)
}

func (c *Class) required() verdict.Required {
	options := c.session.options
	return verdict.Required{
		Controls: control.IDs(), Mutations: mutation.IDs(c.declared.AllMutations()), Live: options.Live,
		Filtered: len(options.Only) > 0 || c.session.isSample,
	}
}

// decision is one class's part of a report.
type decision struct {
	subjects []verdict.Subject
	// own is the index of the subject whose launcher can earn the class a receipt, or -1.
	own int
}

func (d decision) isAdmitted() bool {
	return !slices.ContainsFunc(d.subjects, func(s verdict.Subject) bool { return s.Status != verdict.Admitted })
}

// decide gives a subject for each launcher. A live run always does the static checks too.
func (c *Class) decide(ctx context.Context) decision {
	decided, reported := decision{own: -1}, false
	for i, each := range c.launchers {
		decided.subjects = append(decided.subjects, each.decide(ctx))
		reported = reported || each.Workload == nil
		if each.earnsReceipt() {
			decided.own = i
		}
	}
	subject, required := c.subject, c.required()
	if !required.Live {
		keepOnly(c.session.options.Only, &subject, &required)
		if c.IsLeftOut() || len(c.DryRuns) > 0 && len(required.Controls)+len(required.Mutations) == 0 {
			return decided
		}
	} else if reported || len(c.subject.FailedControls()) == 0 {
		// Where only its targets are launched, the class is reported only if it is what kept them from being.
		return decided
	}
	verdict.Decide(&subject, required)
	decided.subjects = append(decided.subjects, subject)
	return decided
}

func (c *Class) fixtures() []fixtures.Fixture {
	return fixtures.For(UnderTest(c.declared, c.declared.Spec()))
}

func (c *Class) selectedFixtures() []fixtures.Fixture {
	return slices.DeleteFunc(c.fixtures(), func(f fixtures.Fixture) bool { return !c.selected(f) })
}

// RunFixtures runs every selected fixture that has not run yet.
func (c *Class) RunFixtures(ctx context.Context) {
	for _, each := range c.launchers {
		each.run(ctx, c.selectedFixtures())
	}
}

// Launch is one fixture's result for one way that the class is launched.
type Launch struct {
	// Workload is empty where the class's own spec was launched.
	Workload string
	verdict.Fixture
}

// Fixture returns one fixture's result for each launcher, and runs it if need be. It reports whether the class has such
// a fixture.
func (c *Class) Fixture(ctx context.Context, id string) (launches []Launch, known bool) {
	all := c.fixtures()
	index := slices.Index(fixtures.IDs(all), id)
	if index < 0 {
		return nil, false
	}
	for _, each := range c.launchers {
		each.run(ctx, all[index:index+1])
		launched := Launch{Fixture: each.reported(all[index])}
		if each.Workload != nil {
			launched.Workload = each.Subject.Label()
		}
		launches = append(launches, launched)
	}
	return launches, true
}

// Labs returns one for each launcher that may launch, for the tests that every engine must pass.
func (c *Class) Labs() (labs []*fixtures.Lab) {
	for _, each := range c.launchers {
		if each.lab != nil {
			labs = append(labs, each.lab)
		}
	}
	return labs
}
