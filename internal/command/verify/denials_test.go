package verify_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const denial = "denials: [{id: own, run: [the-images-code, never-print-me], lift: seccomp%s}]"

// withDenial has a command that ends in one way under the class, and in another with seccomp lifted.
func withDenial(t *testing.T, expect string, restricted, lifted int) *onfake.Project {
	p := onfake.New(t, fmt.Sprintf(denial, expect))
	p.Engine.Program = func(_ context.Context, process *fake.Process) int {
		fmt.Fprintln(process.Stderr, "refused:", process.Args[1])
		if process.Spec.Linux().Seccomp == nil {
			return lifted
		}
		return restricted
	}
	return p
}

func launchesOfTheImage(p *onfake.Project) int {
	return len(slices.DeleteFunc(p.Engine.Started(), func(args []string) bool { return args[0] != "the-images-code" }))
}

func TestADenialNeedsBothHalves(t *testing.T) {
	for name, each := range map[string]struct {
		expect                       string
		restricted, lifted, launches int
		want                         verdict.Verdict
		says                         string
	}{
		"denied":           {", expect: {exit: 1, stderr: refused}", 1, 0, 2, verdict.Enforced, "with seccomp lifted"},
		"any status":       {"", 7, 0, 2, verdict.Enforced, "exited 7"},
		"not denied":       {"", 0, 0, 1, verdict.NoEffect, "exits 0 under the class"},
		"a typo":           {"", 1, 1, 2, verdict.Inconclusive, "still exited 1 (refused: [redacted])"},
		"another status":   {", expect: {exit: 2}", 1, 0, 2, verdict.Inconclusive, "exited 1, not 2"},
		"another reason":   {", expect: {stderr: denied}", 1, 0, 2, verdict.Inconclusive, "lacks the expected text"},
		"a crash":          {"", 139, 0, 2, verdict.Inconclusive, "a signal killed"},
		"a foreseen death": {", expect: {exit: 159}", 159, 0, 2, verdict.Enforced, "exited 159"},
	} {
		t.Run(name, func(t *testing.T) {
			p := withDenial(t, each.expect, each.restricted, each.lifted)
			result := p.Verify()
			got := fixture(result.Subjects[0], "denial-own")
			assert.Check(t, got.Verdict == each.want && got.Mandatory && got.Witness == verdict.Command, "%+v", got)
			assert.Check(t, is.Contains(got.Message, each.says))
			assert.Check(t, is.Equal(p.Receipts() == "task", each.want == verdict.Enforced))
			assert.Check(t, is.Equal(launchesOfTheImage(p), each.launches), "it is never tried again")
			assert.Check(t, !strings.Contains(fmt.Sprint(got), "never-print-me"))
		})
	}
}

func TestABaselineRunsOnlyOnWhatWasShown(t *testing.T) {
	for name, sabotage := range map[string]func(*fake.Engine){
		"an impostor": func(e *fake.Engine) { e.Impostor = true },
		"another fixture fails": func(e *fake.Engine) {
			e.Tamper = func(launch *spec.Spec, _ engine.Path) { launch.OCI.Root.Readonly = false }
		},
		"no witness":     func(e *fake.Engine) { e.Has.Blind = "the node is closed" },
		"no way to lift": func(e *fake.Engine) { e.Has.CommandLifts = nil },
	} {
		t.Run(name, func(t *testing.T) {
			p := withDenial(t, "", 1, 0)
			sabotage(p.Engine)
			result := p.Verify()
			assert.Check(t, result.Status == verdict.NotAdmitted && launchesOfTheImage(p) == 0)
			assert.Check(t, is.Equal(fixture(result.Subjects[0], "denial-own").Verdict, verdict.NotRun))
		})
	}
	t.Run("a host path in the baseline alone", func(t *testing.T) {
		p := withDenial(t, "", 1, 0)
		p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
			if launch.Linux().Seccomp == nil && launch.Process().Args[0] == "the-images-code" {
				launch.Bind("/home", "/home")
			}
		}
		got := fixture(p.Verify().Subjects[0], "denial-own")
		assert.Check(t, got.Verdict == verdict.Inconclusive && launchesOfTheImage(p) == 1, "%+v", got)
	})
}

func TestATestsOwnCommandHasTheSameGuards(t *testing.T) {
	try := func(p *onfake.Project, lift spec.Lift) ([]verify.Tried, error) {
		session := testkit.Must(verify.Open(t.Context(), p.Options()))
		defer session.Close()
		return session.Classes[0].Try(t.Context(), lift, []string{"the-images-code", "this"})
	}
	p := withDenial(t, "", 3, 0)
	tried := testkit.Must(try(p, spec.LiftSeccomp))[0]
	assert.Check(t, tried.Restricted.Exit == 3 && tried.Lifted.Exit == 0 && tried.Lifted.Stderr == "refused: this\n")
	_, err := try(p, "network")
	assert.Check(t, is.ErrorContains(err, "use one of: user"))
	p.Engine.Impostor = true
	_, err = try(p, spec.LiftSeccomp)
	assert.Check(t, is.ErrorContains(err, "not shown to be the pinned gVisor"))
	assert.Check(t, is.Equal(launchesOfTheImage(p), 2))
}

func TestAReportCannotLeaveOutWhatTheClassAdds(t *testing.T) {
	result := withDenial(t, "", 1, 0).Verify()
	standard := testkit.Must(report.LoadStandard(profile.DefaultPath, ""))
	assert.Assert(t, is.Nil(result.Review(standard)))
	subject := &result.Subjects[0]
	subject.UserNamespaces = true
	assert.Check(t, is.Contains(result.Review(nil).Message, fixtures.UserNamespaceID))
	subject.UserNamespaces = false
	subject.Fixtures = slices.DeleteFunc(subject.Fixtures, func(f verdict.Fixture) bool { return f.ID == "denial-own" })
	assert.Check(t, is.Contains(result.Review(standard).Message, "denial-own"))
}

func TestUserNamespacesAreInEveryReport(t *testing.T) {
	onfake.New(t, "userNamespaces: true", "env: {MOTTO: '${never-print-me}'}")
	result := testkit.Must(check.Profile(t.Context(), check.Options{Profile: profile.DefaultPath}))
	assert.Assert(t, is.Equal(result.Status, verdict.Passed), result.Text(false))
	for _, format := range []string{"text", "json", "markdown", "sarif", "junit"} {
		var text bytes.Buffer
		assert.NilError(t, result.Write(&text, format))
		assert.Check(t, strings.Contains(text.String(), "userNamespaces"), format)
		assert.Check(t, !strings.Contains(text.String(), "never-print-me"), format)
	}
	assert.Check(t, is.Contains(result.Text(false), "MOTTO refers to a variable"))

	// Only the class can allow those calls, and it allows no other.
	class, err := project.ReadClass(profile.DefaultPath, "")
	assert.NilError(t, err)
	launch := class.Spec()
	assert.Check(t, is.DeepEqual(control.Failed(launch, nil), []string{"seccomp"}))
	opened := &launch.OCI.Linux.Seccomp.Syscalls[len(launch.OCI.Linux.Seccomp.Syscalls)-2]
	opened.Names = append(opened.Names, "setns")
	assert.Check(t, is.DeepEqual(control.Failed(launch, class), []string{"seccomp"}))
}
