package suites

import (
	"fmt"
	"slices"
	"testing"
	"unicode/utf8"
)

// EachLaunch runs one fixture on this host, and calls test with its outcome for each way that the class is launched.
// Under sandvet's own launcher there is one, and test gets t itself. Each of a class's targets is a subtest, named
// after its workload, which is skipped if its control is waived. Without -sandvet.live the whole test is skipped.
func (c *Class) EachLaunch(t *testing.T, id string, test func(t *testing.T, fixture Fixture)) {
	t.Helper()
	all := c.each(t, request{Ask: "launches", ID: id}, func(t *testing.T, part answer) { test(t, fixtureOf(part)) })
	if !slices.ContainsFunc(all, func(launch answer) bool { return launch.Skip == "" }) {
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
	shown := c.ask(t, request{Ask: "fixture", ID: id}).Each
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
				test(t, &Class{suite: c.suite, name: c.name, test: t, round: round})
			})
		}
	}()
	test(t, c)
}

// Try runs a command of the image twice: under the class, and then with one restriction lifted. The lift is one that a
// denial in the profile can name, such as "user" or "tool:linter". It calls test with both outcomes, in a subtest for
// each of the class's targets if those are what is launched.
//
// As for a denial, the command runs only on the pinned gVisor, reaches no network, and is cut off after a minute or
// 1MiB of output. If it cannot be run the test fails, and without -sandvet.live the test is skipped.
func (c *Class) Try(t *testing.T, lift string, command []string, test func(t *testing.T, restricted, lifted Outcome)) {
	t.Helper()
	for i, word := range command {
		if !utf8.ValidString(word) {
			t.Fatalf("word %d of the command is not UTF-8, and would be changed; have a shell's printf write it", i+1)
		}
	}
	c.each(t, request{Ask: "try", ID: lift, Command: command}, func(t *testing.T, tried answer) {
		test(t, outcomeOf(tried.Restricted), outcomeOf(tried.Lifted))
	})
}

// EachPod calls test, as a subtest, with what the cluster did with one edit of each of the class's Pods. It is skipped
// where the edit does not apply to the Pod or is waived, and without -sandvet.cluster the whole test is.
func (c *Class) EachPod(t *testing.T, id string, test func(t *testing.T, edit PodEdit)) {
	t.Helper()
	c.each(t, request{Ask: "pods", ID: id}, func(t *testing.T, pod answer) {
		t.Helper()
		test(t, PodEdit{Cluster: pod.Result, By: pod.By, Breaks: pod.Controls, Workload: pod.Name, detail: pod.Detail})
	})
}

// each calls test with each part of an answer: in a subtest for a workload, and in t for the class's own launch.
func (c *Class) each(t *testing.T, r request, test func(t *testing.T, part answer)) (parts []answer) {
	t.Helper()
	parts = c.ask(t, r).Each
	if len(parts) == 0 {
		t.Fatal("sandvet's answer is empty; report this")
	}
	for _, part := range parts {
		look := func(t *testing.T) {
			t.Helper()
			test(t, c.suite.obey(t, part))
		}
		if part.Name == "" {
			look(t)
		} else {
			c.suite.subtestsOf(t).run(part.Name, look)
		}
	}
	return parts
}
