package prove_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// withTwoClasses has the classes "task" and "twin", which differ only in name.
func withTwoClasses(t *testing.T, settings ...string) *onfake.Project {
	p := onfake.New(t, settings...)
	p.Write(profile.DefaultPath, p.Read(profile.DefaultPath)+onfake.Class("twin", settings...))
	p.Lock()
	return p
}

func TestClassesAreProbedSideBySide(t *testing.T) {
	p := withTwoClasses(t)
	var arrived sync.Map
	met := make(chan struct{})
	meet := sync.OnceFunc(func() { close(met) })
	p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
		arrived.Store(launch.Name, true)
		_, hasTask := arrived.Load("task")
		if _, hasTwin := arrived.Load("twin"); hasTask && hasTwin {
			meet()
		}
		select {
		case <-met:
		case <-time.After(30 * time.Second):
			t.Error("one class waited for the other to end")
			meet()
		}
	}
	p.Admitted()
	assert.Equal(t, p.Receipts(), "task twin")
}

func TestAnImagesCodeHasTheHostToItself(t *testing.T) {
	p := withTwoClasses(t, "smoke: [[the-images-code]]")
	p.Engine.Program = func(context.Context, *fake.Process) int {
		before := len(p.Engine.Started())
		time.Sleep(100 * time.Millisecond)
		assert.Check(t, is.Len(p.Engine.Started(), before), "something else was started meanwhile")
		return 0
	}
	p.Admitted()
	started := p.Engine.Started()
	assert.Check(t, is.DeepEqual(started[len(started)-2:], [][]string{{"the-images-code"}, {"the-images-code"}}))
}

func TestNoClassHasAnothersEvidence(t *testing.T) {
	for _, broken := range []string{"task", "twin"} {
		t.Run(broken, func(t *testing.T) {
			p := withTwoClasses(t)
			p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) {
				launch.OCI.Root.Readonly = launch.OCI.Root.Readonly && launch.Name != broken
			}
			for _, subject := range p.Verify().Subjects {
				assert.Check(t, is.Equal(subject.Status == verdict.Admitted, subject.Name != broken), subject.Name)
			}
			assert.Check(t, p.Receipts() != broken && len(p.Receipts()) == len("task"), p.Receipts())
		})
	}
}

func TestAnInformationalFixtureRunsOnlyWhenItIsAskedFor(t *testing.T) {
	const id = "big-file"
	for name, each := range map[string]struct {
		settings []string
		edit     func(*verify.Options)
		want     verdict.Verdict
	}{
		"by default":   {nil, func(*verify.Options) {}, verdict.NotRun},
		"if mandatory": {[]string{"mandatory: [" + id + "]"}, func(*verify.Options) {}, verdict.Enforced},
		"by name":      {nil, func(o *verify.Options) { o.Only = []string{id} }, verdict.Enforced},
		"in full":      {nil, func(o *verify.Options) { o.Full = true }, verdict.Enforced},
		"by a suite":   {nil, func(o *verify.Options) { o.Informational = true }, verdict.Enforced},
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t, each.settings...)
			fixtures.All[slices.Index(fixtures.IDs(fixtures.All), id)].Informational = true
			options := p.Options()
			each.edit(&options)
			result := testkit.Must(verify.Run(t.Context(), options))
			assert.Assert(t, is.Equal(result.Exit, verdict.ExitHeld), result.Text(false))
			found := result.Subjects[0].Fixtures
			shown := found[slices.IndexFunc(found, func(f verdict.Fixture) bool { return f.ID == id })]
			assert.Check(t, is.Equal(shown.Verdict, each.want))
			assert.Check(t, is.Equal(result.ShowsAll(), options.Only == nil))
			assert.Check(t, is.Equal(strings.Contains(result.Text(false), "--only left"), options.Only != nil))
			if options.Only == nil {
				assert.Check(t, is.Len(fleet.Diff(result, p.Verify()).Verdicts, 0), "not asking is no drift")
			}
		})
	}
}
