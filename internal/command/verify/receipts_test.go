package verify_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestEachClassHasItsOwnReceipt(t *testing.T) {
	p := onfake.New(t, "env: {WEAK: x}")
	addClass(p, "second")
	p.Admitted()
	assert.Equal(t, p.Receipts(), "second task")
	issued := testkit.Must(receipt.Load(p.Host.State, "task"))
	assert.Check(t, is.Equal(issued.Bindings["engine"], fake.Name))

	p.Engine.Tamper = func(launch *spec.Spec, path engine.Path) {
		if slices.Contains(launch.Process().Env, "WEAK=x") {
			writableRoot(launch, path)
		}
	}
	result := p.Verify()
	assert.Check(t, is.Equal(p.Receipts(), "second"))
	assert.Check(t, is.Len(result.Subjects[0].Notes, 0))
	assert.Check(t, is.Contains(result.Subjects[1].Notes[0], "may launch this class here until"))
}

// The first class has two subjects that hold, so the second subject is not the second class's.
func TestAReceiptComesFromItsOwnClassesSubject(t *testing.T) {
	p := onfake.New(t)
	addClass(p, "weak", "rootfs: writable")
	addClass(p, "third")
	result := verifyWith(t, p,
		careless{after: func(class *engine.Class, candidates []engine.Candidate) []engine.Candidate {
			if class.Policy.Name == "task" {
				return slices.Repeat(candidates, 2)
			}
			return candidates
		}})
	assert.Assert(t, is.Len(result.Subjects, 4))
	assert.Check(t, is.Equal(p.Receipts(), "task third"))
}

func TestEveryLauncherOfAClassMustHold(t *testing.T) {
	p := onfake.New(t)
	verifyWith(t, p, careless{after: func(class *engine.Class, candidates []engine.Candidate) []engine.Candidate {
		return append([]engine.Candidate{{Subject: class.Subject}}, candidates...)
	}})
	assert.Check(t, is.Equal(p.Receipts(), ""))
}

func TestAnEngineThatEarnsNoReceiptTouchesNone(t *testing.T) {
	p := onfake.New(t)
	p.Engine.Has.Abilities &^= engine.EarnReceipt
	assert.Check(t, is.Equal(p.Admitted().Receipts(), ""))

	p.Engine.Has.Abilities |= engine.EarnReceipt
	p.Admitted()
	p.Engine.Has.Abilities &^= engine.EarnReceipt
	p.Engine.Tamper = writableRoot
	assert.Check(t, is.Equal(p.Verify().Status, verdict.NotAdmitted))
	assert.Check(t, is.Equal(p.Receipts(), "task"), "what another engine lacks says nothing of `sandvet run`")
}

func TestATargetNeverEarnsAReceipt(t *testing.T) {
	waivers := "[{control: supervision, reason: r}, {control: evidence, reason: r}]"
	p := onfake.New(t, "targets: [{file: compose.yaml, waivers: "+waivers+"}]")
	class, err := project.ReadClass("sandvet.yaml", "")
	assert.NilError(t, err)
	p.Write("compose.yaml", string(testkit.Must(testkit.Must(formats.As("compose"))(class, false))))

	p.Engine.Targets = true
	result := p.Verify()
	assert.Assert(t, result.Status == verdict.Waived && len(result.Subjects) == 1, result.Text(false))
	assert.Check(t, is.Equal(fixture(result.Subjects[0], "output-flood").Skipped, verdict.SkipWaived))
	assert.Check(t, is.Equal(fixture(result.Subjects[0], "write-root").File, "compose.yaml"))
	assert.Check(t, is.Equal(p.Receipts(), ""))

	// Beside the class's own launch, the target is only read.
	p.Engine.Targets = false
	result = p.Verify()
	assert.Check(t, result.Subjects[0].Status == verdict.Admitted && result.Subjects[1].Engine == "")
	assert.Check(t, is.Equal(p.Receipts(), "task"))
}

func TestOnlyAWholePinnedRunEarnsAReceipt(t *testing.T) {
	p := onfake.New(t)
	assert.NilError(t, os.Remove("sandvet.lock"))
	var progress strings.Builder
	options := p.Options()
	options.Progress = func(line string) { progress.WriteString(line + "\n") }
	unpinned := testkit.Must(verify.Run(t.Context(), options))
	assert.Check(t, is.Equal(unpinned.Exit, verdict.ExitFailed))
	for _, want := range []string{
		"task: not-admitted (binding-unverified)", "image is not pinned", "runtime is not",
		`"schema": "sandvet.lock/v1"`,
	} {
		assert.Check(t, is.Contains(unpinned.Text(false), want))
	}
	assert.Check(t, is.Contains(progress.String(), "task: write-root"))
	assert.Check(t, is.Equal(p.Receipts(), ""))

	// The lock that it prints is all that was missing.
	assert.NilError(t, unpinned.Lock.Save("sandvet.lock"))
	assert.NilError(t, os.Remove("state/receipts/"+p.Admitted().Receipts()+".json"))
	result := p.Verify("memory-hog", "rootfs")
	assert.Check(t, result.Status == verdict.Partial && result.Exit == verdict.ExitHeld)
	assert.Check(t, is.Equal(fixture(result.Subjects[0], "write-root").Verdict, verdict.Enforced))
	assert.Check(t, is.Equal(fixture(result.Subjects[0], "big-file").Verdict, verdict.NotRun))
	assert.Check(t, is.Equal(p.Receipts(), ""))

	for _, narrow := range []func(*verify.Options){
		func(options *verify.Options) { options.Image = "oci:image:1" },
		func(options *verify.Options) { options.Selective = true },
	} {
		options := p.Options()
		narrow(&options)
		assert.Check(t, is.Contains(testkit.Must(verify.Run(t.Context(), options)).Text(false), "only a whole run"))
		assert.Check(t, is.Equal(p.Receipts(), ""))
	}
}

func TestAPartialRunTakesAReceiptAwayOnlyForWhatItSaw(t *testing.T) {
	p := onfake.New(t).Admitted()
	p.Engine.FailCreate, _ = failing(probe.WriteFiles, 100)
	assert.Check(t, is.Equal(p.Verify("write-root").Status, verdict.NotAdmitted))
	assert.Check(t, is.Equal(p.Receipts(), "task"))

	p.Engine.FailCreate, p.Engine.Tamper = nil, writableRoot
	p.Verify("write-root")
	assert.Check(t, is.Equal(p.Receipts(), ""))
}

func TestAFailedSuiteEarnsNoReceipt(t *testing.T) {
	p := onfake.New(t)
	session := testkit.Must(verify.Open(t.Context(), p.Options()))
	defer session.Close()
	assert.Check(t, is.Equal(testkit.Must(session.Decide(t.Context())).Status, verdict.Admitted))
	assert.Check(t, is.Equal(p.Receipts(), ""), "only Finish writes one")

	session.FailAll(verdict.Finding{Message: "a test failed"})
	assert.Check(t, is.Equal(testkit.Must(session.Finish(t.Context())).Status, verdict.NotAdmitted))
	assert.Check(t, is.Equal(p.Receipts(), ""))
}

func TestAHostThatChangesMeanwhileEarnsNoReceipt(t *testing.T) {
	for problem, file := range map[string]func(*onfake.Project) string{
		"the runtime changed": func(*onfake.Project) string { return "bin/runsc" },
		"the host changed":    func(p *onfake.Project) string { return p.Host.Guest.Path },
	} {
		t.Run(problem, func(t *testing.T) {
			p := onfake.New(t)
			session := testkit.Must(verify.Open(t.Context(), p.Options()))
			defer session.Close()
			testkit.Must(session.Decide(t.Context()))
			p.Write(file(p), "another")
			_, err := session.Finish(t.Context())
			assert.Check(t, is.ErrorContains(err, problem))
			assert.Check(t, is.Equal(p.Receipts(), ""))
		})
	}
}
