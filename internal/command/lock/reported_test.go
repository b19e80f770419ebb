package lock_test

import (
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/lock"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// upgraded is a host whose build of gVisor is not the one in the lock.
func upgraded(t *testing.T, settings ...string) *onfake.Project {
	p := onfake.New(t, settings...)
	p.Write("bin/runsc", "a later build")
	return p
}

func addRuntime(t *testing.T, from *report.Report) error {
	testkit.Check(from.Save("report.json", "json"))
	_, err := lock.Update(t.Context(), lock.Options{Profile: "sandvet.yaml", Reports: []string{"report.json"}})
	return err
}

func TestARunnersBuildGetsIntoTheLock(t *testing.T) {
	for name, before := range map[string]func(){
		"beside another": func() {},
		"after every build was withdrawn": func() {
			withdrawn := testkit.Must(lockfile.Load("sandvet.lock"))
			withdrawn.Runtimes["runsc"] = withdrawn.Runtimes["runsc"][:0]
			testkit.Check(withdrawn.Save("sandvet.lock"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := upgraded(t, "smoke: [[the-images-code]]")
			before()
			result := p.Verify()
			subject := result.Subjects[0]
			assert.Check(t, result.Exit == verdict.ExitFailed && subject.Denial == verdict.BindingUnverified)
			assert.Check(t, is.DeepEqual(result.Failed(), []string{"runtime"}))
			assert.Check(t, is.Len(p.Engine.Started(), 0), "a build that is not approved was started")
			assert.Check(t, is.Equal(p.Receipts(), ""))
			assert.Check(t, result.Lock == nil)

			assert.NilError(t, addRuntime(t, result))
			once := p.Read("sandvet.lock")
			assert.NilError(t, addRuntime(t, result))
			assert.Check(t, is.Equal(p.Read("sandvet.lock"), once))
			p.Admitted()
		})
	}
}

func TestABuildComesThroughATargetToo(t *testing.T) {
	p := upgraded(t, "targets: [{file: compose.yaml}]")
	class, err := project.ReadClass("sandvet.yaml", "")
	assert.NilError(t, err)
	p.Write("compose.yaml", string(testkit.Must(testkit.Must(formats.As("compose"))(class, false))))
	p.Engine.Targets = true
	result := p.Verify()
	assert.Assert(t, is.Len(result.Subjects, 2))
	assert.Check(t, result.Status == verdict.NotAdmitted && len(p.Engine.Started()) == 0)
	// A daemon has its own path for the runtime.
	result.Subjects[0].Runtime = &verdict.Runtime{Path: "/opt/runsc", Files: result.Subjects[1].Runtime.Files}
	assert.NilError(t, addRuntime(t, result))
	assert.Check(t, is.Len(testkit.Must(lockfile.Load("sandvet.lock")).Runtimes["runsc"], 2))
}

func TestAStaleOrDoubtfulReportApprovesNoBuild(t *testing.T) {
	boundary := func(is verdict.Verdict) func(*report.Report) {
		return func(r *report.Report) { r.Subjects[0].Fixtures[0].Verdict = is }
	}
	const years = 3 * 365 * 24 * time.Hour
	for name, test := range map[string]struct {
		edit    func(r *report.Report)
		problem string
	}{
		"an impostor":  {boundary(verdict.NoEffect), "not gVisor"},
		"inconclusive": {boundary(verdict.Inconclusive), "kernel-boundary is inconclusive"},
		"not run though the lock was no obstacle": {
			func(r *report.Report) { r.Subjects[0].Control("runtime").Findings = nil }, "kernel-boundary is not-run",
		},
		"deleted": {
			func(r *report.Report) { r.Subjects[0].Fixtures = slices.Delete(r.Subjects[0].Fixtures, 0, 1) },
			"kernel-boundary is missing",
		},
		"a later revision": {func(r *report.Report) { r.Revision++ }, "knows only up to"},
		"expired":          {func(r *report.Report) { r.Expires = r.Time }, "expired"},
		"an edited date":   {func(r *report.Report) { r.Time = r.Time.Add(-years) }, "expired"},
		"from the future":  {func(r *report.Report) { r.Time = r.Time.Add(years) }, "future"},
	} {
		t.Run(name, func(t *testing.T) {
			p := upgraded(t)
			before, result := p.Read("sandvet.lock"), p.Verify()
			test.edit(result)
			err := addRuntime(t, result)
			assert.Check(t, is.ErrorContains(err, test.problem))
			assert.Check(t, verdict.ExitOf(err) == verdict.ExitBadInput && p.Read("sandvet.lock") == before)
		})
	}
}
