package prove

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Runner runs the fixtures of one launcher, each at most once. It needs no profile, so a node's agent has one too.
type Runner struct {
	Lab *fixtures.Lab
	// Ended, if set, is told of each result at once, one at a time.
	Ended func(fixture fixtures.Fixture, result verdict.Fixture, interrupted bool)

	// name is the workload's, fixtures and mandatory are its class's, and only has the IDs of --only.
	name            string
	fixtures        []fixtures.Fixture
	mandatory, only []string
	// waivesSomeMounts says that only single mounts are waived, which does not excuse the sizes of the others.
	waivesSomeMounts bool
	// informational asks for the fixtures that cannot count towards admission.
	informational bool
	slots         *slots
	say           func(line string)

	// running is held by Run, so that parallel tests start no fixture twice. mutex guards what follows it.
	running, mutex sync.Mutex
	results        map[string]verdict.Fixture
	hasFailed      bool
}

// slots bounds how many fixtures run at once on one host, whichever runners they are of.
type slots struct {
	free chan struct{}
	// starting is held by one runner until it has started all its fixtures. The next then fills the cores as they idle.
	starting sync.Mutex
	// sleepersAreFree lets a fixture that mostly waits run with no slot.
	sleepersAreFree bool
}

// newSlots takes an engine's own number, or zero for one that follows the cores. Much of each fixture is waiting, but
// more than one to spare would starve the baseline of cpu-burn.
func newSlots(atOnce int, full bool) *slots {
	if full {
		return &slots{free: make(chan struct{}, 1)}
	}
	return &slots{free: make(chan struct{}, cmp.Or(atOnce, runtime.GOMAXPROCS(0)+1)), sleepersAreFree: atOnce == 0}
}

// selected lists the fixtures that --only selects. It leaves out one that cannot count towards admission, unless that
// is asked for.
func (r *Runner) selected() []fixtures.Fixture {
	return slices.DeleteFunc(slices.Clone(r.fixtures), func(f fixtures.Fixture) bool {
		isAskedFor := f.IsMandatory(r.mandatory) || r.informational || r.Lab.Full || len(r.only) > 0
		return !f.IsSelected(r.only) || !isAskedFor && f.RunsOn(r.Lab.Engine.Traits())
	})
}

// Run runs those of these fixtures that have not run yet. The binding goes first, whatever was asked for, since nothing
// else means anything under an impostor. The image's own code goes last, and only if nothing has failed.
func (r *Runner) Run(ctx context.Context, wanted ...fixtures.Fixture) {
	r.running.Lock()
	defer r.running.Unlock()
	var workers, watcher sync.WaitGroup
	start := func(fixture fixtures.Fixture) {
		r.slots.free <- struct{}{}
		workers.Go(func() {
			defer func() { <-r.slots.free }()
			r.runOne(ctx, fixture, nil)
		})
	}
	binding, _ := fixtures.Find(verdict.BindingFixture)
	start(binding)
	workers.Wait()

	wanted = slices.DeleteFunc(slices.Clone(wanted), func(fixture fixtures.Fixture) bool {
		_, done := r.lookUp(fixture.ID)
		return done
	})
	defer r.Lab.Expect(slices.DeleteFunc(slices.Clone(wanted), func(fixture fixtures.Fixture) bool {
		skip, _ := r.obstacle(ctx, fixture)
		return skip != ""
	}))()

	var last []fixtures.Fixture
	othersEnded := make(chan struct{})
	r.slots.starting.Lock()
	// This fixture watches while the others run, so it takes no slot.
	if i := slices.Index(fixtures.IDs(wanted), fixtures.AsDeclaredID); i >= 0 {
		watcher.Go(func() { r.runOne(ctx, wanted[i], othersEnded) })
	}
	slowestFirst := func(a, b fixtures.Fixture) int { return cmp.Compare(a.Pace(), b.Pace()) }
	for _, fixture := range slices.SortedStableFunc(slices.Values(wanted), slowestFirst) {
		switch {
		case fixture.ID == fixtures.AsDeclaredID:
		case fixture.RunsImageCode():
			last = append(last, fixture)
		case fixture.Pace() == fixtures.Waits && r.slots.sleepersAreFree:
			workers.Go(func() { r.runOne(ctx, fixture, nil) })
		default:
			start(fixture)
		}
	}
	r.slots.starting.Unlock()
	workers.Wait()
	close(othersEnded)
	watcher.Wait()
	for _, fixture := range last {
		r.runOne(ctx, fixture, nil)
	}
}

// runOne runs a fixture, or notes why it must not start. Only the fixture that watches the others needs othersEnded.
func (r *Runner) runOne(ctx context.Context, fixture fixtures.Fixture, othersEnded <-chan struct{}) {
	if _, done := r.lookUp(fixture.ID); done {
		return
	}
	skip, reason := r.obstacle(ctx, fixture)
	result := skipped(fixture, skip, reason)
	if skip == "" {
		result = r.Lab.RunBeside(ctx, fixture, othersEnded)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.results == nil {
		r.results = map[string]verdict.Fixture{}
	}
	r.results[fixture.ID] = result
	r.hasFailed = r.hasFailed || result.Failed() && !fixture.RunsImageCode() && fixture.IsMandatory(r.mandatory)
	if r.Ended != nil {
		r.Ended(fixture, result, ctx.Err() != nil)
	}
	if result.Started() && ctx.Err() == nil {
		r.say(fmt.Sprintf("%s: %-18s %-12s %4.1fs", r.name, fixture.ID, result.Verdict, result.Seconds))
	}
}

func (r *Runner) lookUp(id string) (verdict.Fixture, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	result, done := r.results[id]
	return result, done
}

// Result returns a fixture's result, which is not-run if nobody has asked for the fixture.
func (r *Runner) Result(fixture fixtures.Fixture) verdict.Fixture {
	if result, done := r.lookUp(fixture.ID); done {
		return result
	}
	return skipped(fixture, verdict.SkipFiltered, "it runs only when it is named, or under --full")
}

const hostLacks = "the host lacks something that fixtures need"

// obstacle says why a fixture must not start, or returns nothing.
func (r *Runner) obstacle(ctx context.Context, fixture fixtures.Fixture) (verdict.Skip, string) {
	traits, waived := r.Lab.Engine.Traits(), r.Lab.Waived
	if fixture.ID == fixtures.FillDiskID && r.waivesSomeMounts {
		waived = nil
	}
	r.mutex.Lock()
	binding, hasFailed := r.results[verdict.BindingFixture], r.hasFailed
	r.mutex.Unlock()
	switch skip, reason := whyNotApplicable(fixture, waived, traits); {
	case ctx.Err() != nil:
		return verdict.SkipBlocked, "the run was interrupted"
	case skip != "":
		return skip, reason
	case traits.Blind != "" && fixture.NeedsWitness():
		return verdict.SkipHost, "it needs a witness on the node"
	// A probe is harmless on any runtime, and a blind run admits nothing.
	case fixture.ID == verdict.BindingFixture || traits.Blind != "":
		return "", ""
	case binding.Skipped == verdict.SkipHost:
		return verdict.SkipHost, hostLacks
	case binding.Verdict != verdict.Enforced:
		return verdict.SkipBlocked, "the runtime was not shown to be the pinned gVisor"
	case fixture.RunsImageCode() && hasFailed:
		return verdict.SkipBlocked, "the image's code runs only where all else holds"
	default:
		return "", ""
	}
}

// whyNotApplicable says why a fixture is not about this workload on any host, or returns nothing.
func whyNotApplicable(fixture fixtures.Fixture, waived []string, traits engine.Traits) (verdict.Skip, string) {
	switch {
	case slices.Contains(waived, fixture.Control):
		return verdict.SkipWaived, "its control is waived"
	case !fixture.RunsOn(traits):
		return verdict.SkipEngine, traits.Words.Title + " has nothing of the kind"
	default:
		return "", ""
	}
}

func skipped(fixture fixtures.Fixture, skip verdict.Skip, reason string) verdict.Fixture {
	result := fixture.Blank()
	result.Skipped, result.Message = skip, reason
	return result
}
