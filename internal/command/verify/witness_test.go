package verify_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAsDeclaredAnswersForEveryLaunch(t *testing.T) {
	for name, chosen := range map[string]func(args []string) bool{
		"another fixture's":    func(args []string) bool { return isProbe(args, probe.Flood) },
		"the image's own code": func(args []string) bool { return args[0] == "the-images-code" },
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t, smoke).Admitted()
			var once atomic.Bool
			p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
				if chosen(launch.Process().Args) && !once.Swap(true) {
					launch.OCI.Hostname = "other"
				}
			}
			result := p.Verify()
			assert.Check(t, is.DeepEqual(result.Failed(), []string{fixtures.AsDeclaredID}))
			got := fixture(result.Subjects[0], fixtures.AsDeclaredID)
			assert.Check(t, is.Equal(got.Verdict, verdict.NoEffect))
			assert.Check(t, is.Contains(got.Message, "/hostname (other, not sandbox)"))
			assert.Check(t, is.Equal(p.Receipts(), ""))
		})
	}
}

func TestASandboxThatCannotBeReadIsNotShown(t *testing.T) {
	p := onfake.New(t, smoke)
	p.Engine.FailRead = func([]string) error { return errors.New("there is no record") }
	result := p.Verify()
	got := fixture(result.Subjects[0], fixtures.AsDeclaredID)
	assert.Check(t, got.Verdict == verdict.Inconclusive && got.Message == "there is no record", "%+v", got)
	assert.Check(t, result.Status == verdict.NotAdmitted && !ranTheImage(p))
}

func TestOneReadBackServesEveryFixture(t *testing.T) {
	p := onfake.New(t).Admitted()
	others := func(args []string) bool { return !isProbe(args, probe.Limits) }
	assert.Check(t, is.Len(slices.DeleteFunc(p.Engine.Started(), others), 1))
}

func TestAnImageThatIsWrittenToMeanwhileIsSeen(t *testing.T) {
	p := onfake.New(t)
	p.Engine.FailCreate = func([]string) error {
		root := testkit.Must(filepath.Glob(p.Host.State.Path(state.Images, "*", "rootfs")))[0]
		return os.WriteFile(filepath.Join(root, "added"), nil, 0o600)
	}
	assert.Check(t, is.DeepEqual(p.Verify().Failed(), []string{fixtures.AsDeclaredID}))
}

// Each fault is there for the first try alone, so a second one would pass.
func TestASecondTryErasesNothing(t *testing.T) {
	t.Run("an unpinned program", func(t *testing.T) {
		p := onfake.New(t)
		var looks atomic.Int64
		p.Engine.Unpinned = func() bool { return looks.Add(1) <= 2 }
		got := fixture(p.Verify().Subjects[0], verdict.BindingFixture)
		assert.Check(t, is.Equal(got.Verdict, verdict.NoEffect))
		assert.Check(t, is.Contains(got.Message, "not a pinned file"))
	})
	t.Run("what a probe did before its sandbox died", func(t *testing.T) {
		p := onfake.New(t)
		var once, dies atomic.Bool
		p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
			if isProbe(launch.Process().Args, probe.Syscalls) && launch.Linux().Seccomp != nil && !once.Swap(true) {
				launch.OCI.Linux.Seccomp = nil
				dies.Store(true)
			}
		}
		p.Engine.DiesLate = func() bool { return dies.Swap(false) }
		got := fixture(p.Verify("blocked-syscall").Subjects[0], "blocked-syscall")
		assert.Check(t, got.Verdict == verdict.NoEffect && got.Evidence["firstAttempt"] == nil, "%+v", got)
	})
}

func TestAnEditToAnUnpackedImagesVariablesIsUndone(t *testing.T) {
	p := onfake.New(t).Admitted()
	file := testkit.Must(filepath.Glob(p.Host.State.Path(state.Images, "*", "image.json")))[0]
	unpacked := p.Read(file)
	p.Write(file, strings.Replace(unpacked, `"env":`, `"env":["ADDED=1"],"was":`, 1))
	assert.Check(t, !strings.Contains(p.Admitted().Read(file), "ADDED"))
}
