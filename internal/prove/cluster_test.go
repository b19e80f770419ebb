package prove_test

import (
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func onNode(result *report.Report, node string) verdict.Subject {
	return result.Subjects[slices.IndexFunc(result.Subjects, func(s verdict.Subject) bool { return s.Node == node })]
}

func TestEveryNodeIsVisitedAndNoJobIsLeft(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	result := c.verify()
	assert.Check(t, result.Status == verdict.Waived && result.ShowsAll(), result.Text(false))
	assert.Check(t, is.DeepEqual(result.Nodes.Groups[0].Names, []string{"a", "b", "c"}))
	assert.Check(t, is.Len(c.orders, 3))
	assert.Check(t, is.Len(c.jobs, 0))
	assert.Check(t, is.Equal(c.Receipts(), ""), "a cluster's proof earns this host nothing")
}

func TestOneBadAnswerFailsItsNodeAlone(t *testing.T) {
	writeRoot := func(a *kubernetes.Answer) *kubernetes.Fixture {
		all := a.Results[0].Fixtures
		return &all[slices.IndexFunc(all, func(f kubernetes.Fixture) bool { return f.ID == "write-root" })]
	}
	for cause, spoil := range map[string]func(*kubernetes.Answer){
		"from another version of sandvet":    func(a *kubernetes.Answer) { a.Version = "sandvet.agent/v0" },
		"not to the order that it was given": func(a *kubernetes.Answer) { a.Run = "another" },
		"answer is not to the order":         func(a *kubernetes.Answer) { a.Results = nil },
		"no disk": func(a *kubernetes.Answer) {
			a.Problem = &verdict.Finding{Message: "no disk"}
		},
		"gave no result for write-root":   func(a *kubernetes.Answer) { writeRoot(a).ID = "another" },
		"by its own evidence write is ok": func(a *kubernetes.Answer) { writeRoot(a).Evidence["write"] = "ok" },
		"no-effect":                       func(a *kubernetes.Answer) { writeRoot(a).Verdict = verdict.NoEffect },
		"control pids: fail":              func(a *kubernetes.Answer) { a.Results[0].Pids = 1 << 20 },
		"names no runtime":                func(a *kubernetes.Answer) { a.Results[0].Runtime = nil },
		"is not approved": func(a *kubernetes.Answer) {
			a.Results[0].Runtime.Files = spec.Build{"runsc": spec.DigestOf(nil)}
		},
		"not-admitted": func(a *kubernetes.Answer) { a.Results[0].Fixtures = nil },
		"Pod/task on bad": func(a *kubernetes.Answer) {
			writeRoot(a).Verdict, writeRoot(a).Skipped = verdict.NotRun, verdict.SkipWaived // nobody waived it
		},
	} {
		t.Run(cause, func(t *testing.T) {
			c := newCluster(t, "bad", "good")
			c.spoil["bad"] = spoil
			result := c.verify()
			assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
			assert.Check(t, is.Equal(onNode(result, "bad").Status, verdict.NotAdmitted))
			assert.Check(t, is.Equal(onNode(result, "good").Status, verdict.Waived))
			assert.Check(t, is.Contains(result.Text(false), cause))
		})
	}
}

func TestANodeThatIsNotReadyGetsNoAgentAndFails(t *testing.T) {
	c := newCluster(t, "down", "good")
	result := c.verify()
	assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
	assert.Check(t, is.Equal(onNode(result, "down").ClusterProblem.Message, "the node is not ready"))
	assert.Check(t, is.Len(c.orders, 1))
}

func TestASampleOfNodesIsNeverAPass(t *testing.T) {
	c := newCluster(t, "a", "b")
	only := func(selector string) func(*verify.Options) {
		return func(options *verify.Options) { options.Nodes.Selector = selector }
	}
	result := c.verify(only("name=a"))
	assert.Check(t, result.Status == verdict.Partial && result.Nodes.LeftOut == 1 && !result.ShowsAll())

	result = c.verify(only("name=none"))
	assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
	assert.Check(t, is.Contains(result.Text(false), "no node that was asked for can take this Pod"))
}

func TestAClusterWithNoNodeShowsNothing(t *testing.T) {
	assert.Equal(t, newCluster(t).verify().Exit, verdict.ExitFailed)
}

func TestALockWithNoRuntimeTakesEachNodesBuildAndFails(t *testing.T) {
	c := newCluster(t, "a")
	lock := testkit.Must(lockfile.Load("sandvet.lock"))
	clear(lock.Runtimes)
	testkit.Check(lock.Save("sandvet.lock"))

	result := c.verify()
	subject := onNode(result, "a")
	assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
	assert.Check(t, is.Equal(subject.Denial, verdict.BindingUnverified))
	assert.Check(t, is.Contains(subject.LockProblem.Message, "each node's build is taken as it is found"))
	assert.Check(t, is.Nil(c.orders[0].Work[0].Plan.Class.Runtime.Builds))
	assert.Check(t, is.DeepEqual(result.Lock.Runtimes, map[string][]spec.Build{"runsc": {c.build}}))
	assert.Check(t, !slices.ContainsFunc(subject.Mutations, func(m verdict.Mutation) bool { return !m.Denied }))
}

func TestAFaultOfTheWholeClusterIsEveryPods(t *testing.T) {
	c := newCluster(t, "a")
	c.forbidden = "nodes"
	result := c.verify()
	assert.Check(t, is.Equal(result.Exit, verdict.ExitHostCannot))
	assert.Check(t, strings.Contains(result.Subjects[0].HostProblem.Message, "may not list nodes"))
}

func TestATestsOwnCommandIsRefusedForAPod(t *testing.T) {
	c := newCluster(t, "a")
	options := c.Options()
	options.StandIn.Engine = nil
	session := testkit.Must(verify.Open(t.Context(), options))
	defer session.Close()
	_, err := session.Classes[0].Try(t.Context(), spec.LiftRootfs, []string{"touch", "/file"})
	assert.ErrorContains(t, err, "cannot start a command on a cluster's nodes")
}
