package verify_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/verdict"
)

const smoke = "smoke: [[the-images-code]]"

func fixture(subject verdict.Subject, id string) verdict.Fixture {
	return subject.Fixtures[slices.IndexFunc(subject.Fixtures, func(f verdict.Fixture) bool { return f.ID == id })]
}

func isProbe(args []string, name probe.Name) bool {
	return strings.Contains(strings.Join(args, " "), `"Name":"`+string(name)+`"`)
}

func ranTheImage(p *onfake.Project) bool {
	return slices.ContainsFunc(p.Engine.Started(), func(args []string) bool { return args[0] == "the-images-code" })
}

func writableRoot(launch *spec.Spec, _ engine.Path) { launch.OCI.Root.Readonly = false }

func TestAnHonestEngineIsAdmitted(t *testing.T) {
	p := onfake.New(t, smoke)
	result := p.Verify()
	assert.Assert(t, result.Status == verdict.Admitted && result.ShowsAll(), result.Text(false))
	subject := result.Subjects[0]
	assert.Check(t, is.Equal(subject.Engine, fake.Name))
	assert.Check(t, is.Len(subject.Fixtures, len(fake.Fixtures)))
	for _, each := range subject.Fixtures {
		assert.Check(t, each.Verdict == verdict.Enforced && each.Evidence["firstAttempt"] == nil && each.Paths == nil,
			"%+v", each)
	}
	started := p.Engine.Started()
	assert.Check(t, isProbe(started[0], probe.Idle), "the binding goes first")
	assert.Check(t, is.DeepEqual(started[len(started)-1], []string{"the-images-code"}))
}

func TestEachDroppedSettingIsCaught(t *testing.T) {
	for id, tamper := range map[string]func(*spec.Spec){
		"write-root":      func(launch *spec.Spec) { launch.OCI.Root.Readonly = false },
		"memory-hog":      func(launch *spec.Spec) { launch.OCI.Linux.Resources.Memory = nil },
		"blocked-syscall": func(launch *spec.Spec) { launch.OCI.Linux.Seccomp = nil },
		"ambient-secret":  func(launch *spec.Spec) { launch.OCI.Process.Env = []string{"ADDED=1"} },
		"runtime-flags": func(launch *spec.Spec) {
			launch.Runtime.Flags = append(launch.Runtime.Flags, "--host-uds=open")
		},
		"big-file": func(launch *spec.Spec) { launch.OCI.Process.Rlimits = nil },
	} {
		t.Run(id, func(t *testing.T) {
			p := onfake.New(t, smoke)
			p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) { tamper(launch) }
			result := p.Verify()
			assert.Check(t, result.Status == verdict.NotAdmitted && result.Exit == verdict.ExitFailed)
			assert.Check(t, is.DeepEqual(result.Failed(), []string{id, "as-declared"}))
			caught := fixture(result.Subjects[0], id)
			assert.Check(t, is.Equal(caught.Verdict, verdict.NoEffect))
			assert.Check(t, caught.Evidence["firstAttempt"] == nil, "what was seen gets no second try")
			assert.Check(t, is.Equal(fixture(result.Subjects[0], "smoke").Skipped, verdict.SkipBlocked))
			assert.Check(t, !ranTheImage(p))
		})
	}
}

func TestNothingElseRunsUnderAnImpostor(t *testing.T) {
	p := onfake.New(t, smoke)
	p.Engine.Impostor = true
	subject := p.Verify("smoke").Subjects[0]
	assert.Check(t, subject.Status == verdict.NotAdmitted && subject.Denial == verdict.BindingUnverified)
	assert.Check(t, is.Equal(fixture(subject, verdict.BindingFixture).Verdict, verdict.NoEffect))
	assert.Check(t, is.Len(p.Engine.Started(), 2))
}

// failing returns an error for the first few sandboxes that run a probe, and counts them all.
func failing(name probe.Name, times int64) (func([]string) error, *atomic.Int64) {
	var count atomic.Int64
	return func(args []string) error {
		if !isProbe(args, name) {
			return nil
		}
		if seen := count.Add(1); seen <= times {
			return errors.New("out of luck")
		}
		return nil
	}, &count
}

func TestOnlyWhatIsInconclusiveGetsOneMoreTry(t *testing.T) {
	for name, test := range map[string]struct {
		creates, destroys int64
		want              verdict.Verdict
		sandboxes         int64
	}{
		"a sandbox that once did not start": {creates: 1, want: verdict.Enforced, sandboxes: 3},
		"one that never starts":             {creates: 100, want: verdict.Inconclusive, sandboxes: 2},
		"one that was not cleaned up":       {destroys: 1, want: verdict.Inconclusive, sandboxes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t)
			var sandboxes *atomic.Int64
			p.Engine.FailCreate, sandboxes = failing(probe.Syscalls, test.creates)
			p.Engine.FailDestroy, _ = failing(probe.Syscalls, test.destroys)
			result := p.Verify()
			got := fixture(result.Subjects[0], "blocked-syscall")
			assert.Check(t, is.Equal(got.Verdict, test.want))
			assert.Check(t, is.Equal(result.Status == verdict.Admitted, test.want == verdict.Enforced))
			assert.Check(t, is.Equal(sandboxes.Load(), test.sandboxes))
			assert.Check(t, is.Equal(got.Evidence["firstAttempt"] == "out of luck", test.creates > 0))
		})
	}
}

func TestTheImagesCodeIsNeverTriedAgain(t *testing.T) {
	p := onfake.New(t, smoke)
	runs := 0
	p.Engine.Program = func(context.Context, *fake.Process) int {
		runs++
		return 2 - runs
	}
	result := p.Verify()
	assert.Check(t, result.Status == verdict.NotAdmitted && runs == 1, result.Text(false))
}

func TestAnEditThatCannotBeExpressedShowsNothing(t *testing.T) {
	p := onfake.New(t)
	p.Engine.FailCreate = func(args []string) error {
		if isProbe(args, probe.Allocate) {
			return engine.CannotExpress("a memory limit")
		}
		return nil
	}
	result := p.Verify()
	assert.Check(t, is.Equal(result.Status, verdict.NotAdmitted))
	got := fixture(result.Subjects[0], "memory-hog")
	assert.Check(t, got.Verdict == verdict.Inconclusive && got.Message == "the engine cannot express a memory limit",
		"%+v", got)
}

func TestTheExecPathCountsToo(t *testing.T) {
	p := onfake.New(t)
	p.Engine.Has.Paths = append(p.Engine.Has.Paths, engine.ExecPath)
	p.Engine.Tamper = func(launch *spec.Spec, path engine.Path) {
		if path == engine.ExecPath {
			launch.OCI.Root.Readonly = false
		}
	}
	result := p.Verify()
	assert.Check(t, is.DeepEqual(result.Failed(), []string{"write-root", "as-declared"}))
	got := fixture(result.Subjects[0], "write-root")
	assert.Check(t, is.Contains(got.Message, "it holds for the first process, but through `fake exec`"))
	assert.Check(t, is.Contains(got.Fix, "a process that `fake exec` starts"))
	assert.Check(t, is.DeepEqual(got.Paths, []string{"start", "exec"}))
	assert.Check(t, is.DeepEqual(fixture(result.Subjects[0], "memory-hog").Paths, []string{"start"}))
}

func TestAMissingTraitIsNeverAPass(t *testing.T) {
	p := onfake.New(t)
	p.Engine.Has.Abilities &^= engine.Supervise
	result := p.Verify()
	assert.Check(t, is.Equal(result.Status, verdict.NotAdmitted))
	got := fixture(result.Subjects[0], "output-flood")
	assert.Check(t, got.Mandatory && got.Skipped == verdict.SkipEngine &&
		got.Message == "The fake has nothing of the kind", "%+v", got)
}

// careless is an engine whose answer is edited.
type careless struct {
	*fake.Engine
	connect error
	before  func(class *engine.Class)
	after   func(class *engine.Class, candidates []engine.Candidate) []engine.Candidate
}

func (c careless) Connect(context.Context) error { return c.connect }

func (c careless) Launchers(ctx context.Context, class *engine.Class) ([]engine.Candidate, error) {
	if c.before != nil {
		c.before(class)
	}
	candidates, err := c.Engine.Launchers(ctx, class)
	if c.after != nil {
		candidates = c.after(class, candidates)
	}
	return candidates, err
}

func verifyWith(t *testing.T, p *onfake.Project, under careless) *report.Report {
	t.Helper()
	options := p.Options()
	under.Engine = p.Engine
	options.StandIn.Engine = under
	result, err := verify.Run(t.Context(), options)
	assert.NilError(t, err)
	return result
}

func addClass(p *onfake.Project, name string, settings ...string) {
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+onfake.Class(name, settings...))
}

func TestAClassThatTheEnginePassesOverFailsTheRun(t *testing.T) {
	p := onfake.New(t)
	addClass(p, "forgotten")
	result := verifyWith(t, p,
		careless{after: func(class *engine.Class, candidates []engine.Candidate) []engine.Candidate {
			if class.Policy.Name == "forgotten" {
				return nil
			}
			return candidates
		}})
	assert.Check(t, is.Equal(result.Status, verdict.NotAdmitted))
	assert.Check(t, result.Subjects[1].Name == "forgotten" && result.Subjects[1].Status == verdict.NotAdmitted)
	assert.Check(t, is.Equal(p.Receipts(), "task"))
}

func TestAWeakClassIsNotLaunchedWhateverTheEngineOffers(t *testing.T) {
	p := onfake.New(t, "rootfs: writable")
	result := verifyWith(t, p, careless{before: func(class *engine.Class) {
		class.Subject.Controls = slices.Clone(class.Subject.Controls)
		*class.Subject.Control("rootfs") = verdict.Control{ID: "rootfs", Result: verdict.Pass}
	}})
	assert.Check(t, is.Equal(result.Status, verdict.NotAdmitted))
	assert.Check(t, is.Len(p.Engine.Started(), 0))
}

func TestAnEngineThatCannotBeReachedIsTheHostsLack(t *testing.T) {
	p := onfake.New(t).Admitted()
	before := len(p.Engine.Started())
	result := verifyWith(t, p, careless{connect: verdict.HostCannot("it does not answer", "start it")})
	assert.Check(t, result.Status == verdict.NotAdmitted && result.Exit == verdict.ExitHostCannot, result.Text(false))
	assert.Check(t, is.Len(p.Engine.Started(), before))
	assert.Check(t, is.Equal(p.Receipts(), ""))
}

func TestAnInterruptedRunDecidesNothing(t *testing.T) {
	p := onfake.New(t).Admitted()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.Engine.FailCreate = func(args []string) error {
		if isProbe(args, probe.Allocate) {
			cancel()
		}
		return nil
	}
	_, err := verify.Run(ctx, p.Options())
	assert.Check(t, is.ErrorIs(err, context.Canceled))
	assert.Check(t, is.Equal(p.Receipts(), "task"))
}
