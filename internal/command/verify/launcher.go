package verify

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/verdict"
)

// launcher is one of the engine's candidates, with the fixtures that have been run on it.
type launcher struct {
	engine.Candidate
	class  *Class
	engine engine.Engine
	// lab is nil where nothing may be launched.
	lab *fixtures.Lab

	// running is held by run, so that parallel tests start no fixture twice. mutex is for results.
	running, mutex sync.Mutex
	results        map[string]verdict.Fixture
}

// newLauncher decides for itself whether anything may be launched, whatever the engine offers.
func newLauncher(c *Class, by engine.Engine, candidate engine.Candidate) (*launcher, error) {
	l := &launcher{Candidate: candidate, class: c, engine: by, results: map[string]verdict.Fixture{}}
	l.Subject.Engine, l.Subject.Target, l.Subject.LockProblem = by.Name(), c.markOf(l.Workload), c.subject.LockProblem
	passes := l.PassesStatically() && len(c.subject.FailedControls()) == 0
	if l.Launcher == nil || !passes || l.Subject.HostProblem != nil || c.subject.HostProblem != nil {
		return l, nil
	}
	lab := &fixtures.Lab{
		Class: UnderTest(c.declared, l.Launcher.Spec()), Engine: l.Launcher, Full: c.session.options.Full,
		Runtime: c.sameRuntime,
		Image:   func(context.Context) (*image.Unpacked, error) { return l.Image, nil },
	}
	lab.Dir = c.session.profile.Dir
	for _, control := range l.Subject.Controls {
		if control.Waived {
			lab.Waived = append(lab.Waived, control.ID)
		}
	}
	if l.Runtime != nil {
		lab.Runtime = func() (*runtimes.Installed, error) { return l.Runtime, nil }
	}
	if !l.Launcher.Traits().Has(engine.OwnBaseline) {
		var err error
		if lab.Runc, err = runtimes.Runc(); err != nil {
			return l, l.KeepHostProblem(err)
		}
	}
	l.lab = lab
	if asDeclared, _ := fixtures.Find(fixtures.AsDeclaredID); c.selected(asDeclared) && l.earnsReceipt() {
		l.lab.SawChange = sync.OnceFunc(l.revoke)
	}
	return l, nil
}

// traits are the engine's where there is no launcher to ask.
func (l *launcher) traits() engine.Traits {
	if l.lab == nil {
		return l.engine.Traits()
	}
	return l.Launcher.Traits()
}

// decide runs whatever has not run yet.
func (l *launcher) decide(ctx context.Context) verdict.Subject {
	c, only := l.class, l.class.session.options.Only
	l.run(ctx, c.selectedFixtures())
	subject, required := l.Subject, c.required()
	subject.SuiteProblem, subject.Fixtures = c.subject.SuiteProblem, nil
	for _, fixture := range c.fixtures() {
		result := l.reported(fixture)
		subject.Fixtures = append(subject.Fixtures, result)
		for _, warning := range result.Warnings {
			warning.Position = result.Position
			subject.Warnings = append(slices.Clip(subject.Warnings), warning)
		}
		for _, tried := range result.Mechanisms {
			if !slices.ContainsFunc(subject.Mechanisms, func(m verdict.Mechanism) bool {
				return m.ID == tried.ID && m.Verdict == tried.Verdict
			}) {
				subject.Mechanisms = append(subject.Mechanisms, tried)
			}
		}
		// In a cluster, a fixture may have run all the same, on what its control's waiver does not touch.
		isExcused := l.isWaived(fixture) && !result.Started()
		if c.selected(fixture) && !isExcused && (result.Mandatory || slices.Contains(only, fixture.ID)) {
			required.Fixtures = append(required.Fixtures, fixture.ID)
		}
	}
	verdict.Decide(&subject, required)
	return subject
}

// isWaived reports whether a waiver switches a fixture off. One for a single mount does not excuse the sizes of the
// others.
func (l *launcher) isWaived(fixture fixtures.Fixture) bool {
	isWhole := func(w verdict.Waiver) bool { return w.Control == fixture.Control && w.Match == "" }
	outlivesWaiver := fixture.ID == fixtures.FillDiskID && l.lab != nil && len(l.Subject.Waivers) > 0 &&
		!slices.ContainsFunc(l.Subject.Waivers, isWhole)
	return fixture.Control != "" && l.Subject.Control(fixture.Control).Waived && !outlivesWaiver
}

// parallelism is how many fixtures run at once. Much of each is waiting, but more would starve the CPU baseline.
func (l *launcher) parallelism() int {
	if l.class.session.options.Full {
		return 1 // each checks that the host has room for its real limits, which holds only while it is alone
	}
	return cmp.Or(l.traits().AtOnce, min(runtime.NumCPU()+1, 4))
}

// run puts the binding first, whatever was asked for, since nothing else means anything under an impostor. The
// image's own code goes last, and only if nothing has failed.
func (l *launcher) run(ctx context.Context, wanted []fixtures.Fixture) {
	l.running.Lock()
	defer l.running.Unlock()
	binding, _ := fixtures.Find(verdict.BindingFixture)
	l.runOne(ctx, binding, nil)
	var workers, watcher sync.WaitGroup
	var last []fixtures.Fixture
	slots, others := make(chan struct{}, l.parallelism()), make(chan struct{})
	// This one mostly waits, so it takes no slot.
	if at := slices.Index(fixtures.IDs(wanted), fixtures.AsDeclaredID); at >= 0 {
		watcher.Go(func() { l.runOne(ctx, wanted[at], others) })
	}
	// An engine that gives its own number has counted what fits on the host.
	isFree := l.parallelism() > 1 && l.traits().AtOnce == 0
	slowestFirst := func(a, b fixtures.Fixture) int { return cmp.Compare(a.Pace(), b.Pace()) }
	for _, fixture := range slices.SortedStableFunc(slices.Values(wanted), slowestFirst) {
		switch {
		case fixture.ID == fixtures.AsDeclaredID:
		case fixture.RunsImageCode():
			last = append(last, fixture)
		case fixture.Pace() == fixtures.Waits && isFree:
			workers.Go(func() { l.runOne(ctx, fixture, nil) })
		default:
			slots <- struct{}{}
			workers.Go(func() {
				l.runOne(ctx, fixture, nil)
				<-slots
			})
		}
	}
	workers.Wait()
	close(others)
	watcher.Wait()
	for _, fixture := range last {
		l.runOne(ctx, fixture, nil)
	}
}

// runOne needs others only for the fixture that waits for them.
func (l *launcher) runOne(ctx context.Context, fixture fixtures.Fixture, others <-chan struct{}) {
	if _, done := l.result(fixture.ID); done {
		return
	}
	result := fixture.Blank()
	result.Skipped, result.Message = l.obstacle(ctx, fixture)
	if result.Skipped == "" {
		result = l.lab.RunBeside(ctx, fixture, others)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.results[fixture.ID] = result
	l.withdrawIfFailed(fixture, result, ctx.Err() != nil)
	if result.Started() && ctx.Err() == nil {
		l.class.session.say("%s: %-18s %-12s %4.1fs", l.Subject.Name, fixture.ID, result.Verdict, result.Seconds)
	}
}

func (l *launcher) result(id string) (verdict.Fixture, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	result, done := l.results[id]
	return result, done
}

// obstacle says why a fixture must not start, or returns nothing.
func (l *launcher) obstacle(ctx context.Context, fixture fixtures.Fixture) (verdict.Skip, string) {
	binding, _ := l.result(verdict.BindingFixture)
	switch {
	case ctx.Err() != nil:
		return verdict.SkipBlocked, "the run was interrupted"
	case l.isWaived(fixture):
		return verdict.SkipWaived, "its control is waived"
	case !fixture.RunsOn(l.traits()):
		return verdict.SkipEngine, l.traits().Words.Title + " has nothing of the kind"
	case l.Subject.HostProblem != nil:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case l.Subject.ClusterProblem != nil:
		return verdict.SkipBlocked, "there is no result from the cluster"
	case l.lab == nil:
		return verdict.SkipBlocked, "what fails a control is never launched"
	case l.traits().Blind != "" && fixture.NeedsWitness():
		return verdict.SkipHost, "it needs a witness on the node"
	// A probe is harmless on any runtime, and a blind run admits nothing.
	case fixture.ID == verdict.BindingFixture || l.traits().Blind != "":
		return "", ""
	case binding.Skipped == verdict.SkipHost:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case binding.Verdict != verdict.Enforced:
		return verdict.SkipBlocked, "the runtime was not shown to be the pinned gVisor"
	case fixture.RunsImageCode() && slices.ContainsFunc(l.class.fixtures(), l.failed):
		return verdict.SkipBlocked, "the image's code runs only where all else holds"
	default:
		return "", ""
	}
}

// failed is asked before the image's code is run, so a failure of that code itself does not count.
func (l *launcher) failed(fixture fixtures.Fixture) bool {
	result, done := l.result(fixture.ID)
	return done && result.Failed() && !fixture.RunsImageCode() && IsMandatory(l.class.declared, fixture)
}

// reported is a fixture's result as the report has it. The binding is reported whenever it stopped the others.
func (l *launcher) reported(fixture fixtures.Fixture) verdict.Fixture {
	result, done := l.result(fixture.ID)
	if !done || !l.class.selected(fixture) && (result.Verdict == verdict.Enforced || !result.Started()) {
		result = fixture.Blank()
		result.Skipped, result.Message = verdict.SkipFiltered, "--only left it out"
	}
	result.Mandatory, result.Position = IsMandatory(l.class.declared, fixture), l.class.declared.Locate(fixture.Setting)
	if l.Workload != nil {
		result.Position = l.Subject.Position
		// With no broker, a workload passes the network control only with no network at all.
		result.Mandatory = result.Mandatory && (!fixture.IsOfBroker() || l.traits().Can(engine.Broker))
	}
	return result
}
