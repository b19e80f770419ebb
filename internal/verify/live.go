package verify

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/verdict"
)

// sideBySide is how many fixtures run at once. Much of each is waiting, but more would starve the CPU baseline.
func (c *Class) sideBySide() int {
	if c.session.options.Full {
		return 1 // each checks that the host has room for its real limits, which holds only while it is alone
	}
	return min(runtime.NumCPU()+1, 4)
}

func (c *Class) fixtures() []fixtures.Fixture {
	return fixtures.For(UnderTest(c.declared, c.Spec))
}

// RunFixtures runs every selected fixture that has not run yet.
func (c *Class) RunFixtures(ctx context.Context) {
	c.run(ctx, slices.DeleteFunc(c.fixtures(), func(f fixtures.Fixture) bool { return !c.selected(f) }))
}

// Fixture returns one fixture's result, and runs it if need be.
func (c *Class) Fixture(ctx context.Context, id string) (verdict.Fixture, bool) {
	index := slices.Index(fixtures.IDs(c.fixtures()), id)
	if index < 0 {
		return verdict.Fixture{}, false
	}
	c.run(ctx, c.fixtures()[index:index+1])
	return c.reported(c.fixtures()[index]), true
}

// run puts the binding first, whatever was asked for, since nothing else means anything under an impostor. The
// image's own code goes last, and only if nothing has failed.
func (c *Class) run(ctx context.Context, wanted []fixtures.Fixture) {
	binding, _ := fixtures.Find(verdict.BindingFixture)
	c.runOne(ctx, binding)
	var workers sync.WaitGroup
	slots := make(chan struct{}, c.sideBySide())
	for _, fixture := range wanted {
		if fixture.ID == fixtures.SmokeID {
			workers.Wait()
		}
		slots <- struct{}{}
		workers.Go(func() {
			c.runOne(ctx, fixture)
			<-slots
		})
	}
	workers.Wait()
}

func (c *Class) runOne(ctx context.Context, fixture fixtures.Fixture) {
	if _, done := c.result(fixture.ID); done {
		return
	}
	result := fixture.Blank()
	if result.Skipped, result.Message = c.obstacle(ctx, fixture); result.Skipped == "" {
		result = c.lab.Run(ctx, fixture)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.results[fixture.ID] = result
	c.revokeIfBroken(fixture, result)
	if result.Started() && ctx.Err() == nil {
		c.session.say("%s: %-18s %-12s %4.1fs", c.Name, fixture.ID, result.Verdict, result.Seconds)
	}
}

func (c *Class) result(id string) (verdict.Fixture, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	result, done := c.results[id]
	return result, done
}

// obstacle says why a fixture must not start, or returns nothing.
func (c *Class) obstacle(ctx context.Context, fixture fixtures.Fixture) (verdict.Skip, string) {
	binding, _ := c.result(verdict.BindingFixture)
	switch {
	case ctx.Err() != nil:
		return verdict.SkipBlocked, "the run was interrupted"
	case c.subject.HostProblem != nil:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case c.lab == nil:
		return verdict.SkipBlocked, "a class that fails a control is never launched"
	case fixture.ID == verdict.BindingFixture:
		return "", ""
	case binding.Skipped == verdict.SkipHost:
		return verdict.SkipHost, "the host lacks something that fixtures need"
	case binding.Verdict != verdict.Enforced:
		return verdict.SkipBlocked, "the runtime was not shown to be the pinned gVisor"
	case fixture.ID == fixtures.SmokeID && slices.ContainsFunc(c.fixtures(), c.failed):
		return verdict.SkipBlocked, "the image's code runs only where all else holds"
	default:
		return "", ""
	}
}

func (c *Class) failed(fixture fixtures.Fixture) bool {
	result, done := c.result(fixture.ID)
	return done && result.Failed() && IsMandatory(c.declared, fixture)
}

// reported is a fixture's result as the report has it. The binding is reported whenever it stopped the others.
func (c *Class) reported(fixture fixtures.Fixture) verdict.Fixture {
	result, done := c.result(fixture.ID)
	if !done || !c.selected(fixture) && (result.Verdict == verdict.Enforced || !result.Started()) {
		result = fixture.Blank()
		result.Skipped, result.Message = verdict.SkipFiltered, "--only left it out"
	}
	result.Mandatory, result.Position = IsMandatory(c.declared, fixture), c.declared.Locate(fixture.Setting)
	return result
}
