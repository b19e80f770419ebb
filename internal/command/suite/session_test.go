package suite_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/command/suite"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// run is one run of a suite, on the fake engine.
type run func(suite.Request) suite.Answer

func start(t *testing.T, p *onfake.Project, edits ...func(*verify.Options)) run {
	options := p.Options()
	options.IsSuite = true
	for _, edit := range edits {
		edit(&options)
	}
	session := testkit.Must(suite.OpenLocal(t.Context(), options))
	t.Cleanup(session.Close)
	ask := func(request suite.Request) suite.Answer { return session.Answer(t.Context(), request) }
	assert.NilError(t, ask(suite.Request{Ask: suite.Open, Config: suite.Config{Revision: check.Revision}}).Err())
	return ask
}

func selective(options *verify.Options) { options.Selective = true }

func (ask run) finish(hasFailed bool) *report.Report {
	return testkit.Must(ask(suite.Request{Ask: suite.Finish, Failed: hasFailed}).ReadReport())
}

func TestAFailedTestCostsEveryClassItsReceipt(t *testing.T) {
	p := onfake.New(t)
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+onfake.Class("weak", "rootfs: writable"))
	p.Verify()
	assert.Equal(t, p.Receipts(), "task")

	result := start(t, p).finish(true)
	assert.Check(t, result.Exit == verdict.ExitFailed && p.Receipts() == "")
	task, weak := result.Subjects[0], result.Subjects[1]
	assert.Check(t, task.Status == verdict.NotAdmitted && task.SuiteProblem != nil, result.Text(false))
	assert.Check(t, is.Nil(weak.SuiteProblem), "its own control says why it failed")
}

func TestAFailedTargetExplainsTheFailureAndStillCostsTheReceipt(t *testing.T) {
	p := onfake.New(t, "targets: [{file: compose.yaml}]")
	p.Write("compose.yaml", "services: {weak: {image: x}}")
	result := start(t, p).finish(true)
	assert.Check(t, is.Equal(p.Receipts(), ""))
	assert.Check(t, is.Nil(result.Subjects[0].SuiteProblem))
	assert.Check(t, is.Contains(result.Text(false), "No receipt was written: a test of the suite failed"))
}

func TestTheReceiptStaysWhileTheTestsRun(t *testing.T) {
	p := onfake.New(t).Admitted()
	ask := start(t, p)
	assert.Check(t, is.Equal(ask(suite.Request{Ask: suite.Verdict}).Result, "admitted"))
	assert.Check(t, is.Equal(p.Receipts(), "task"))
	assert.Check(t, ask.finish(false).Exit == verdict.ExitHeld && p.Receipts() == "task")
}

// A panic ends a suite once its test's clean-ups have run, so Finish may never come.
func TestAFailedTestTakesTheReceiptAtOnceAndIsNotForgotten(t *testing.T) {
	for _, failure := range []string{suite.Failed, suite.Stale} {
		t.Run(failure, func(t *testing.T) {
			p := onfake.New(t).Admitted()
			ask := start(t, p)
			ask(suite.Request{Ask: failure}) // there is no suite on disk, so it is stale
			assert.Check(t, is.Equal(p.Receipts(), ""))
			assert.Check(t, ask.finish(false).Exit == verdict.ExitFailed && p.Receipts() == "")
			p.Admitted() // it was a generated test, and a verification makes the same checks
		})
	}
}

func TestAFailedTestOfTheUsersKeepsTheReceiptWithdrawn(t *testing.T) {
	for name, mend := range map[string]func(*testing.T, *onfake.Project){
		"until a suite passes": func(t *testing.T, p *onfake.Project) { start(t, p).finish(false) },
		"until an operator clears it": func(t *testing.T, p *onfake.Project) {
			options := p.Options()
			options.ClearFailedTest = true
			testkit.Must(verify.Run(t.Context(), options))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t).Admitted()
			start(t, p, selective)(suite.Request{Ask: suite.Failed, Test: "TestOwn", Own: true})
			assert.Equal(t, p.Receipts(), "")

			result := p.Verify()
			assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
			assert.Check(t, is.Regexp(`(?s)TestOwn.*--clear-failed-test`, result.Text(false)))
			some := start(t, p, selective)(suite.Request{Ask: suite.Finish})
			assert.Check(t, some.Report == "" && strings.Contains(some.Detail, "admits nothing"))
			start(t, p, func(generatedJustNow *verify.Options) { generatedJustNow.IsSuite = false }).finish(false)
			assert.Equal(t, p.Receipts(), "")

			mend(t, p)
			assert.Check(t, is.Equal(p.Receipts(), "task"))
			p.Admitted()
		})
	}
}

func TestATargetsControlFailsIsWaivedOrPasses(t *testing.T) {
	p := onfake.New(t, "targets: [{file: c.yaml, live: false, waivers: [{control: user, reason: r}, "+
		"{control: capabilities, match: KILL, reason: r}, {control: rootfs, reason: r}]}]")
	p.Write("c.yaml", "services: {a: {image: x, user: root, read_only: true, cap_drop: [ALL], cap_add: [KILL, CHOWN]}}")
	results := map[string]string{}
	for _, part := range start(t, p)(suite.Request{Ask: "target", Class: "task", ID: "c-yaml"}).Each {
		results[part.Name] = part.Result
	}
	assert.DeepEqual(t, []string{results["user"], results["capabilities"], results["rootfs"], results["memory"]},
		[]string{"waived", "fail", "pass", "fail"})
}

func TestWhatIsNotKnownFails(t *testing.T) {
	ask := start(t, onfake.New(t))
	for _, kind := range []string{"control", "target", "pods", "launches", "fixture", "try", "later"} {
		assert.Check(t, ask(suite.Request{Ask: kind, Class: "task", ID: "other"}).Fail != "", kind)
	}
	assert.Check(t, is.Contains(ask(suite.Request{Ask: "class", Class: "\x1b"}).Fail, `no class "\x1b"`))
}

func TestOnlyASuiteThatSpeaksOurProtocolIsServed(t *testing.T) {
	for request, refusal := range map[string]string{
		`{"Ask": "open", "Protocol": 2}`: "speaks protocol 1", `{"Ask": "finish", "Protocol": 1}`: "speaks protocol 1",
		`{"Ask": "open", "Protocol": 1}`: "first release's form", `{"Ask": "start"}`: "speaks protocol 1",
		`{"Ask": "open", "Protocol": 1, "Config": {"Revision": 2, "Class": "a"}, "Flags": {"Class": "b"}}`: "only for",
	} {
		in, requests := io.Pipe()
		answers, out := io.Pipe()
		ended := make(chan error)
		go func() { ended <- suite.Main(t.Context(), in, out, func(context.Context) {}) }()
		var greeting struct{ Protocol, Revision int }
		var answer suite.Answer
		decoder := json.NewDecoder(answers)
		testkit.Check(decoder.Decode(&greeting))
		assert.Check(t, greeting.Protocol == 1 && greeting.Revision == check.Revision)
		testkit.Must(io.WriteString(requests, request))
		testkit.Check(decoder.Decode(&answer))
		assert.Check(t, answer.Exit != verdict.ExitHeld && strings.Contains(answer.Fail, refusal), answer.Fail)
		requests.Close()
		assert.Check(t, <-ended)
	}
}

func TestTheEndOfASuiteStopsTheWorkAndGetsNoAnswer(t *testing.T) {
	in, requests := io.Pipe()
	go func() { testkit.Must(io.WriteString(requests, "{}")) }()
	var out strings.Builder
	assert.Check(t, suite.Serve(t.Context(), in, &out, func(ctx context.Context, _ suite.Request) suite.Answer {
		requests.Close()
		<-ctx.Done()
		return suite.Answer{Result: "admitted"}
	}))
	assert.Check(t, is.Equal(strings.Count(out.String(), "\n"), 1), "only the greeting")
}

func TestRootGetsOnlyAKubeconfigThatIsKnownToRunNothing(t *testing.T) {
	const start = "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, " +
		"user: u}}], clusters: [{name: c, cluster: {server: 'https://cluster.invalid'}}], users: [{name: u, user: "
	const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: x, interactiveMode: Never}"
	for user, isRefused := range map[string]bool{
		"token: t": false, plugin: true, "client-key: /only/root/reads, client-certificate: /that, " + plugin: true,
	} {
		path := t.TempDir() + "/config"
		testkit.Check(os.WriteFile(path, []byte(start+"{"+user+"}}]}"), 0o600))
		err := suite.RequireNoPlugin(kubeapi.Options{Kubeconfig: path})
		assert.Check(t, is.Equal(err != nil, isRefused), "%s: %v", user, err)
	}
}
