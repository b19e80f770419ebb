package suites

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/verdict"
)

// EachLaunch runs one fixture on this host, and calls test with its outcome for each way that the class is launched.
// Under sandvet's own launcher there is one. Each of a class's targets is a subtest, named after its workload, which is
// skipped if its control is waived. Without -sandvet.live the whole test is skipped.
func (c *Class) EachLaunch(t *testing.T, id string, test func(t *testing.T, fixture Fixture)) {
	t.Helper()
	launches := c.launches(t, id)
	if isOwnLaunch(launches) {
		c.skipIfBlocked(t, launches[0])
		test(t, fixtureOf(launches[0]))
		return
	}
	var skipped atomic.Int64
	for _, launch := range launches {
		t.Run(launch.Workload, func(t *testing.T) {
			t.Helper()
			defer func() {
				if t.Skipped() {
					skipped.Add(1)
				}
			}()
			if launch.Skipped == verdict.SkipWaived || launch.Skipped == verdict.SkipEngine && !launch.Mandatory {
				c.suite.skip(t, "not shown: %v", fixtureOf(launch))
			}
			c.skipIfBlocked(t, launch)
			test(t, fixtureOf(launch))
		})
	}
	if skipped.Load() == int64(len(launches)) {
		c.suite.skip(t, "not shown for any workload")
	}
}

// Fixture runs one fixture on this host. Without -sandvet.live it skips the test.
//
// Where the class's targets are what is launched, the test fails unless the fixture holds for each, and is skipped if
// it is shown for none. Fixture then returns the first, and Suite.Class runs the test again for each of the others.
// EachLaunch does the same more plainly.
func (c *Class) Fixture(t testing.TB, id string) Fixture {
	t.Helper()
	launches := c.launches(t, id)
	if isOwnLaunch(launches) {
		c.skipIfBlocked(t, launches[0])
		return fixtureOf(launches[0])
	}
	var shown []verify.Launch
	for _, launch := range launches {
		if launch.Verdict == verdict.Enforced {
			shown = append(shown, launch)
		} else if launch.Mandatory && launch.Skipped != verdict.SkipWaived {
			c.skipIfBlocked(t, launch)
			t.Fatalf("%s: %s: %v", launch.Position, launch.Verdict, fixtureOf(launch))
		}
	}
	if len(shown) == 0 {
		c.suite.skip(t, "not shown: %v", fixtureOf(launches[0]))
	}
	c.rounds = max(c.rounds, len(shown))
	return fixtureOf(shown[min(c.round, len(shown)-1)])
}

// run calls test, and again for each further launch that it asked about.
func (c *Class) run(t *testing.T, test func(t *testing.T, class *Class)) {
	t.Helper()
	defer func() {
		// This is deferred so that a skip for one launch does not leave out the others.
		for round := 1; round < c.rounds; round++ {
			t.Run(fmt.Sprint("launch-", round+1), func(t *testing.T) {
				test(t, &Class{suite: c.suite, class: c.class, test: t, round: round})
			})
		}
	}()
	test(t, c)
}

func (c *Class) runFixtures(t testing.TB) {
	t.Helper()
	if !c.suite.Live() {
		c.suite.skip(t, "static only: add -sandvet.live to run this on a host with gVisor")
	}
	if !c.suite.process.Selective {
		c.suite.session.RunFixtures(c.suite.ctx) // side by side, and in the order that `sandvet verify` uses
	}
}

func (c *Class) launches(t testing.TB, id string) []verify.Launch {
	t.Helper()
	c.runFixtures(t)
	launches, known := c.class.Fixture(c.suite.ctx, id)
	if !known {
		t.Fatalf("the class has no fixture %q; run `sandvet gen`", id)
	}
	if len(launches) == 0 {
		t.Fatal("no workload could be read from the class's targets")
	}
	return launches
}

// skipIfBlocked is for a mandatory fixture that was never started, because of a failure that is reported by itself.
func (c *Class) skipIfBlocked(t testing.TB, launch verify.Launch) {
	t.Helper()
	if launch.Mandatory && launch.Skipped == verdict.SkipBlocked {
		c.suite.skipBehind(t, launch.Message)
	}
}

func isOwnLaunch(launches []verify.Launch) bool {
	return len(launches) == 1 && launches[0].Workload == ""
}

func fixtureOf(launch verify.Launch) Fixture {
	return Fixture{
		Verdict: string(launch.Verdict), Witness: string(launch.Witness), Workload: launch.Workload,
		outcome: launch.Fixture,
	}
}
