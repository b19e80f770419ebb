package suites

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func suiteOn(t *testing.T, p *onfake.Project) *Suite {
	return &Suite{process: verify.Process{Options: p.Options(), Report: "report.json"}, ctx: t.Context()}
}

func failingRun(t *testing.T, p *onfake.Project) *report.Report {
	t.Helper()
	exit, err := suiteOn(t, p).run(func() int { return 1 })
	assert.NilError(t, err)
	assert.Check(t, is.Equal(exit, verdict.ExitFailed))
	return testkit.Must(report.Load("report.json"))
}

func TestAFailedTestCostsEveryClassItsReceipt(t *testing.T) {
	p := onfake.New(t)
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+onfake.Class("weak", "rootfs: writable"))
	p.Verify()
	assert.Equal(t, p.Receipts(), "task")

	result := failingRun(t, p)
	assert.Check(t, is.Equal(p.Receipts(), ""))
	task, weak := result.Subjects[0], result.Subjects[1]
	assert.Check(t, task.Status == verdict.NotAdmitted && task.SuiteProblem != nil, result.Text(false))
	assert.Check(t, is.Nil(weak.SuiteProblem), "its own control says why it failed")
}

func TestAFailedTargetExplainsTheFailureAndStillCostsTheReceipt(t *testing.T) {
	p := onfake.New(t, "targets: [{file: compose.yaml}]")
	p.Write("compose.yaml", "services: {weak: {image: x}}")
	result := failingRun(t, p)
	assert.Check(t, is.Equal(p.Receipts(), ""))
	assert.Check(t, is.Nil(result.Subjects[0].SuiteProblem))
	assert.Check(t, is.Contains(result.Text(false), "No receipt was written: a test of the suite failed"))
}

func TestTheReceiptStaysWhileTheTestsRun(t *testing.T) {
	p := onfake.New(t).Admitted()
	suite := suiteOn(t, p)
	exit, err := suite.run(func() int {
		assert.Check(t, is.Equal(suite.Verdict(t).Status, "admitted"))
		assert.Check(t, is.Equal(p.Receipts(), "task"))
		return 0
	})
	assert.Check(t, err == nil && exit == verdict.ExitHeld)
	assert.Check(t, is.Equal(p.Receipts(), "task"))
}

// endedTest is one that has failed, or not.
type endedTest struct {
	testing.TB
	failed bool
}

func (e endedTest) Failed() bool      { return e.failed }
func (endedTest) Name() string        { return "TestOwn" }
func (endedTest) Cleanup(work func()) { work() }

// A panic ends the process once its test's clean-ups have run, so the end of the suite may never come.
func TestAFailedTestTakesTheReceiptAtOnce(t *testing.T) {
	p := onfake.New(t).Admitted()
	suite := suiteOn(t, p)
	testkit.Must(suite.run(func() int {
		suite.withdrawIfFails(endedTest{failed: false})
		assert.Check(t, is.Equal(p.Receipts(), "task"))
		suite.withdrawIfFails(endedTest{failed: true})
		assert.Check(t, is.Equal(p.Receipts(), ""))
		return 1
	}))
}

func TestAFailedTestKeepsTheReceiptWithdrawn(t *testing.T) {
	passingSuite := func(t *testing.T, p *onfake.Project, narrow func(*Suite)) {
		suite := suiteOn(t, p)
		narrow(suite)
		testkit.Must(suite.run(func() int { return 0 }))
	}
	for name, mend := range map[string]func(*testing.T, *onfake.Project){
		"until a suite passes": func(t *testing.T, p *onfake.Project) { passingSuite(t, p, func(*Suite) {}) },
		"until an operator clears it": func(t *testing.T, p *onfake.Project) {
			options := p.Options()
			options.ClearFailedTest = true
			testkit.Must(verify.Run(t.Context(), options))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t).Admitted()
			underRun := suiteOn(t, p)
			underRun.process.Selective = true
			testkit.Must(underRun.run(func() int {
				underRun.withdrawIfFails(endedTest{failed: true})
				return 1
			}))
			assert.Equal(t, p.Receipts(), "")

			result := p.Verify()
			assert.Check(t, is.Equal(result.Exit, verdict.ExitFailed))
			assert.Check(t, is.Regexp(`(?s)TestOwn.*--clear-failed-test`, result.Text(false)))
			passingSuite(t, p, func(s *Suite) { s.process.Selective = true })
			passingSuite(t, p, func(s *Suite) { s.process.Handover = &project.Handover{IsTemporary: true} })
			assert.Equal(t, p.Receipts(), "")

			mend(t, p)
			assert.Check(t, is.Equal(p.Receipts(), "task"))
			p.Admitted()
		})
	}
}
