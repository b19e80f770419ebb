package verify

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/verdict"
)

// stand is one way of launching a class that fixtures are run on: sandvet's own launcher, or one container of the user's.
type stand struct {
	class   *Class
	subject *verdict.Subject
	// lab is nil where nothing may be launched.
	lab *fixtures.Lab

	mutex   sync.Mutex
	results map[string]verdict.Fixture
}

func newStand(class *Class, subject *verdict.Subject) *stand {
	return &stand{class: class, subject: subject, results: map[string]verdict.Fixture{}}
}

func (st *stand) passesStatically() bool {
	return !slices.ContainsFunc(st.subject.Controls, func(c verdict.Control) bool { return !c.Holds(false) })
}

// decide runs whatever has not run yet.
func (st *stand) decide(ctx context.Context) verdict.Subject {
	c, only := st.class, st.class.session.options.Only
	st.run(ctx, c.selectedFixtures())
	subject, required := *st.subject, c.required()
	subject.SuiteProblem, subject.Fixtures = c.subject.SuiteProblem, nil
	for _, fixture := range c.fixtures() {
		result := st.reported(fixture)
		subject.Fixtures = append(subject.Fixtures, result)
		for _, tried := range result.Mechanisms {
			if !slices.ContainsFunc(subject.Mechanisms, func(m verdict.Mechanism) bool { return m.ID == tried.ID && m.Verdict == tried.Verdict }) {
				subject.Mechanisms = append(subject.Mechanisms, tried)
			}
		}
		if c.selected(fixture) && !st.isWaived(fixture) && (result.Mandatory || slices.Contains(only, fixture.ID)) {
			required.Fixtures = append(required.Fixtures, fixture.ID)
		}
	}
	verdict.Decide(&subject, required)
	return subject
}

func (st *stand) isWaived(fixture fixtures.Fixture) bool {
	return fixture.Control != "" && st.subject.Control(fixture.Control).Waived
}

// sideBySide is how many fixtures run at once. Much of each is waiting, but more would starve the CPU baseline.
func (st *stand) sideBySide() int {
	if st.class.session.options.Full {
		return 1 // each checks that the host has room for its real limits, which holds only while it is alone
	}
	return min(runtime.NumCPU()+1, 4)
}

// run puts the binding first, whatever was asked for, since nothing else means anything under an impostor. The
// image's own code goes last, and only if nothing has failed.
func (st *stand) run(ctx context.Context, wanted []fixtures.Fixture) {
	binding, _ := fixtures.Find(verdict.BindingFixture)
	st.runOne(ctx, binding)
	var workers sync.WaitGroup
	slots := make(chan struct{}, st.sideBySide())
	for _, fixture := range wanted {
		if fixture.ID == fixtures.SmokeID {
			workers.Wait()
		}
		slots <- struct{}{}
		workers.Go(func() {
			st.runOne(ctx, fixture)
			<-slots
		})
	}
	workers.Wait()
}

func (st *stand) runOne(ctx context.Context, fixture fixtures.Fixture) {
	if _, done := st.result(fixture.ID); done {
		return
	}
	result := fixture.Blank()
	if result.Skipped, result.Message = st.obstacle(ctx, fixture); result.Skipped == "" {
		result = st.lab.Run(ctx, fixture)
	}
	st.mutex.Lock()
	defer st.mutex.Unlock()
	st.results[fixture.ID] = result
	st.class.revokeIfBroken(fixture, result)
	if result.Started() && ctx.Err() == nil {
		st.class.session.say("%s: %-18s %-12s %4.1fs", st.subject.Name, fixture.ID, result.Verdict, result.Seconds)
	}
}

func (st *stand) result(id string) (verdict.Fixture, bool) {
	st.mutex.Lock()
	defer st.mutex.Unlock()
	result, done := st.results[id]
	return result, done
}

// obstacle says why a fixture must not start, or returns nothing.
func (st *stand) obstacle(ctx context.Context, fixture fixtures.Fixture) (verdict.Skip, string) {
	binding, _ := st.result(verdict.BindingFixture)
	switch {
	case ctx.Err() != nil:
		return verdict.SkipBlocked, "the run was interrupted"
	case st.isWaived(fixture):
		return verdict.SkipWaived, "its control is waived"
	case st.subject.Engine != engine.Name && fixture.NeedsOwnLauncher():
		return verdict.SkipEngine, "Docker has nothing of the kind"
	case st.subject.HostProblem != nil:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case st.lab == nil:
		return verdict.SkipBlocked, "what fails a control is never launched"
	case fixture.ID == verdict.BindingFixture:
		return "", ""
	case binding.Skipped == verdict.SkipHost:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case binding.Verdict != verdict.Enforced:
		return verdict.SkipBlocked, "the runtime was not shown to be the pinned gVisor"
	case fixture.ID == fixtures.SmokeID && slices.ContainsFunc(st.class.fixtures(), st.failed):
		return verdict.SkipBlocked, "the image's code runs only where all else holds"
	default:
		return "", ""
	}
}

func (st *stand) failed(fixture fixtures.Fixture) bool {
	result, done := st.result(fixture.ID)
	return done && result.Failed() && IsMandatory(st.class.declared, fixture)
}

// reported is a fixture's result as the report has it. The binding is reported whenever it stopped the others.
func (st *stand) reported(fixture fixtures.Fixture) verdict.Fixture {
	result, done := st.result(fixture.ID)
	if !done || !st.class.selected(fixture) && (result.Verdict == verdict.Enforced || !result.Started()) {
		result = fixture.Blank()
		result.Skipped, result.Message = verdict.SkipFiltered, "--only left it out"
	}
	result.Mandatory, result.Position = IsMandatory(st.class.declared, fixture), st.class.declared.Locate(fixture.Setting)
	if st.subject.Engine != engine.Name {
		result.Position = st.subject.Position
		// Another launcher has no broker, so the network control passes there only with no network at all.
		result.Mandatory = result.Mandatory && fixture.ID != fixtures.EgressID
	}
	return result
}
