package prove

import (
	"context"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// local proves through an engine that launches on this host.
type local struct {
	engine   engine.Engine
	settings Settings
	slots    *slots
}

func (l *local) connect(ctx context.Context) (unreachable, _ error) {
	return l.engine.Connect(ctx), nil
}

func (l *local) describe(result *report.Report) { l.engine.Describe(result.Host) }

func (l *local) findRuntime(ctx context.Context, class *project.Class) error {
	if err := class.ChooseManifest(); err != nil {
		return err
	}
	class.MeasureRuntime(ctx)
	return nil
}

// prepare gives a Runner to a candidate that may be launched. It decides that itself, whatever the engine offers.
func (l *local) prepare(p *Proof) error {
	if p.Workload == nil && p.Image != nil {
		p.checkImageVariables()
	}
	ofClass := &p.Class.Subject
	passes := p.PassesStatically() && len(ofClass.FailedControls()) == 0
	if p.Launcher == nil || !passes || p.Subject.HostProblem != nil || ofClass.HostProblem != nil {
		return nil
	}
	return p.KeepHostProblem(l.addRunner(p))
}

// visitHosts has nowhere to go: each candidate is its own proof.
func (*local) visitHosts(_ context.Context, candidates []*Proof) ([]*Proof, error) {
	return candidates, nil
}

// addRunner builds the candidate's lab. It fails if the host has no runc for the baselines.
func (l *local) addRunner(p *Proof) (err error) {
	class := p.Class
	lab := &fixtures.Lab{
		Class: fixtures.ClassOf(class.Declared), Engine: p.Launcher, Full: l.settings.Full, Runtime: class.SameRuntime,
		Image: func(context.Context) (*image.Unpacked, error) { return p.Image, nil },
	}
	lab.Spec, lab.Dir, lab.Waived = p.Launcher.Spec(), class.Project.Profile.Dir, p.waived()
	if p.Runtime != nil {
		lab.Runtime = func() (*runtimes.Installed, error) { return p.Runtime, nil }
	}
	if !p.Launcher.Traits().Has(engine.OwnBaseline) {
		if lab.Runc, err = runtimes.Runc(); err != nil {
			return err
		}
	}
	isWhole := func(w verdict.Waiver) bool { return w.Control == control.Mounts.String() && w.Match == "" }
	p.Runner = &Runner{
		Lab: lab, name: p.Subject.Name, fixtures: class.Fixtures(), mandatory: class.Declared.Mandatory,
		only:             class.Project.Options.Only,
		waivesSomeMounts: len(p.Subject.Waivers) > 0 && !slices.ContainsFunc(p.Subject.Waivers, isWhole),
		informational:    l.settings.Informational, slots: l.slots, say: class.Project.Say,
	}
	return nil
}

// checkImageVariables finds a credential that was built into the class's image. An engine that launches a workload
// does that with the workload's other settings.
func (p *Proof) checkImageVariables() {
	p.Subject.Controls = slices.Clone(p.Subject.Controls)
	for _, finding := range control.CredentialsInImage(p.Class.Spec.Environment(p.Image.Env), p.Image.Env) {
		finding.Position = p.Class.Declared.Locate("/image")
		p.Subject.Control(control.Secrets.String()).Add(finding)
	}
}
