package verify_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAReceiptStaysWhileTheHostIsVerified(t *testing.T) {
	p := onfake.New(t).Admitted()
	var launches atomic.Int64
	p.Engine.FailCreate = func([]string) error {
		launches.Add(1)
		assert.Check(t, is.Contains(p.Receipts(), "task"))
		return nil
	}
	p.Admitted()
	assert.Check(t, launches.Load() > 10)
}

func TestAReceiptOutlivesAnInterruption(t *testing.T) {
	p := onfake.New(t).Admitted()
	before := p.Read("state/receipts/task.json")
	for point := int64(1); ; point += 1 + point/8 {
		ctx, interrupt := context.WithCancel(t.Context())
		var passed atomic.Int64
		p.Engine.DiesLate = func() bool {
			if passed.Add(1) == point {
				interrupt()
			}
			return false
		}
		p.Engine.FailCreate = func([]string) error {
			p.Engine.DiesLate()
			return nil
		}
		p.Engine.FailDestroy = p.Engine.FailCreate
		_, err := verify.Run(ctx, p.Options())
		interrupt()
		if err == nil {
			assert.Check(t, point > 30)
			return
		}
		assert.Assert(t, errors.Is(err, context.Canceled), err)
		assert.Assert(t, is.Equal(p.Receipts(), "task"), "at point %d", point)
		assert.Assert(t, is.Equal(p.Read("state/receipts/task.json"), before))
	}
}

func TestTheFirstFailureTakesTheReceiptAtOnce(t *testing.T) {
	for name, sabotage := range map[string]func(*onfake.Project){
		"no-effect":    func(p *onfake.Project) { p.Engine.Tamper = writableRoot },
		"inconclusive": func(p *onfake.Project) { p.Engine.FailCreate, _ = failing(probe.WriteFiles, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			p := onfake.New(t).Admitted()
			sabotage(p)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			options := p.Options()
			options.Progress = func(line string) {
				if strings.Contains(line, name) {
					assert.Check(t, is.Equal(p.Receipts(), ""))
					interrupt()
				}
			}
			_, err := verify.Run(ctx, options)
			assert.Check(t, errors.Is(err, context.Canceled))
		})
	}
}

func TestAChangeTakesTheReceiptBeforeAsDeclaredHasEnded(t *testing.T) {
	p := onfake.New(t).Admitted()
	p.Engine.Tamper = func(launch *spec.Spec, _ engine.Path) { launch.OCI.Hostname = "no probe feels this" }
	options := p.Options()
	options.Progress = func(line string) {
		if strings.Contains(line, "write-root") {
			assert.Check(t, is.Contains(line, "enforced"))
			assert.Check(t, is.Equal(p.Receipts(), ""))
		}
	}
	assert.Check(t, is.Equal(testkit.Must(verify.Run(t.Context(), options)).Status, verdict.NotAdmitted))
}

func TestAHostThatCannotBeVerifiedLosesItsReceipt(t *testing.T) {
	p := onfake.New(t).Admitted()
	assert.NilError(t, os.Remove("bin/runsc"))
	session := testkit.Must(verify.Open(t.Context(), p.Options()))
	defer session.Close()
	assert.Check(t, is.Equal(p.Receipts(), ""))
}

func TestALaterFailureOutranksAnEarlierPass(t *testing.T) {
	p := onfake.New(t).Admitted()
	session := testkit.Must(verify.Open(t.Context(), p.Options()))
	defer session.Close()
	assert.Check(t, is.Equal(testkit.Must(session.Decide(t.Context())).Status, verdict.Admitted))

	p.Engine.Tamper = writableRoot
	p.Verify("write-root")
	_, err := session.Finish(t.Context())
	assert.Check(t, is.ErrorContains(err, "another verification saw a restriction do nothing"))
	assert.Check(t, is.Equal(p.Receipts(), ""))

	p.Engine.Tamper = nil
	assert.Check(t, is.Equal(p.Admitted().Receipts(), "task"))
}

func TestAFailedClassLosesItsReceiptThoughALaterOneStopsTheRun(t *testing.T) {
	p := onfake.New(t)
	testkit.WriteLayout("other", "1", testkit.Image(testkit.Layer(testkit.Entry{Name: "file"})))
	later := onfake.Class("later", "image: oci:other:1")
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+later)
	p.Lock()
	options := p.Options()
	options.Class = "task"
	testkit.Must(verify.Run(t.Context(), options))
	assert.Equal(t, p.Receipts(), "task")

	p.Write("sandvet.yaml", "version: 1\npolicy: test-r1\nclasses:\n"+onfake.Class("task", "rootfs: writable")+later)
	testkit.Check(os.RemoveAll("other"))
	_, err := verify.Run(t.Context(), p.Options())
	assert.Check(t, err != nil)
	assert.Equal(t, p.Receipts(), "")
}
