package verify

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/prove"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// receipts is what a class keeps about its receipt while it is verified.
type receipts struct {
	// earner is the proof that can earn one, or nil.
	earner *prove.Proof
	// bindings and lastRevocation are from before the earner's first fixture.
	bindings       receipt.Bindings
	lastRevocation string
	// removalError is why a receipt that should be gone is not.
	removalError atomic.Pointer[error]
}

// tieReceiptTo makes a proof the class's earner, if it can be one. Its failures then take the old receipt away at once,
// starting with one that keeps it from being launched. A user's workload earns nothing: a receipt is about the class's
// own spec.
func (c *Class) tieReceiptTo(proof *prove.Proof, interrupted bool) {
	if proof.Workload != nil || !proof.Traits().Can(engine.EarnReceipt) || !c.engineEarnsReceipt() {
		return
	}
	c.earner = proof
	if proof.Runner == nil {
		if !interrupted {
			c.withdraw(proof.Subject)
		}
		return
	}
	c.bindings, c.lastRevocation = c.bind(c.Runtime), receipt.LastRevocation(c.host().State, c.Name)
	proof.Runner.Ended = c.withdrawIfFailed
	if asDeclared, _ := fixtures.Find(fixtures.AsDeclaredID); asDeclared.IsSelected(c.session.options.Only) {
		proof.Runner.Lab.SawChange = sync.OnceFunc(c.revoke)
	}
}

func (c *Class) engineEarnsReceipt() bool { return c.Engines[0].Traits().Can(engine.EarnReceipt) }

// host returns the one that the earner launches on.
func (c *Class) host() *engine.Host { return c.earner.Launcher.Host() }

// bearsOnReceipt reports whether the session is about the class as `sandvet run` launches it.
func (c *Class) bearsOnReceipt() bool {
	return c.engineEarnsReceipt() && c.session.options.Image == ""
}

// ownsReceipt reports whether the session may write or remove the class's receipt for any failure.
func (c *Class) ownsReceipt() bool { return c.session.isWhole() && c.bearsOnReceipt() }

// withdrawIfFailed takes the receipt away for one fixture's result. Seeing a restriction do nothing outranks an old
// receipt in any kind of run.
func (c *Class) withdrawIfFailed(fixture fixtures.Fixture, result verdict.Fixture, interrupted bool) {
	result.Mandatory = fixture.IsMandatory(c.Declared.Mandatory)
	failed := verdict.Subject{Fixtures: []verdict.Fixture{result}}
	switch {
	case !result.Mandatory:
	case result.Verdict == verdict.NoEffect:
		c.revoke()
		c.noteFailure(c.host().State, failed)
	case (result.Failed() || result.Skipped == verdict.SkipHost) && !interrupted:
		c.withdraw(failed)
	}
}

// revoke removes the receipt, and keeps any verification that is under way from writing another.
func (c *Class) revoke() { c.noteRemovalError(receipt.Revoke(c.host().State, c.Name)) }

// withdraw removes the receipt at the first failure of a whole run. Until then the old receipt stands, so tasks go on
// being launched while the host is verified, and a run that is cancelled costs nothing.
func (c *Class) withdraw(failed ...verdict.Subject) {
	if !c.ownsReceipt() {
		return
	}
	// No launch can use a folder that cannot be opened either, and opening the host reports it.
	if dir, err := c.Project.StateDir(); err == nil {
		c.noteRemovalError(receipt.Remove(dir, c.Name))
		c.noteFailure(dir, failed...)
	}
}

// Withdraw removes every class's receipt, for a failure that only the caller can see.
func (s *Session) Withdraw() {
	for _, class := range s.Classes {
		class.withdraw()
	}
}

// noteFailure keeps what failed, for `sandvet status` to say.
func (c *Class) noteFailure(dir *state.Dir, failed ...verdict.Subject) {
	problems := (&report.Report{Subjects: failed}).Problems()
	if len(problems) == 0 {
		return
	}
	message := safetext.Shorten(strings.Join(report.IDsOf(problems), ", ")+": "+problems[0].Message, 1000)
	_ = receipt.Verification.Note(dir, c.Name, message, problems[0].Fix) // it only explains
}

func (c *Class) noteRemovalError(err error) {
	if err != nil {
		c.removalError.CompareAndSwap(nil, &err)
	}
}

// FailTest revokes the receipts for a failed test of the user's own. No verification repeats that test, so they stay
// revoked until a suite passes or an operator clears the failure.
func (s *Session) FailTest(message string) (err error) {
	for _, class := range s.Classes {
		if !class.bearsOnReceipt() {
			continue
		}
		dir, failure := s.project.StateDir()
		if failure == nil {
			failure = errors.Join(receipt.Test.Note(dir, class.Name, message, receipt.FixTest),
				receipt.Revoke(dir, class.Name))
		}
		class.noteRemovalError(failure)
		err = errors.Join(err, failure)
	}
	return err
}

// earlierTestFailure returns the failure of a test that keeps the class from being admitted in this run, or nil.
func (c *Class) earlierTestFailure() *verdict.Finding {
	if !c.ownsReceipt() || c.Project.Host == nil || c.session.clearsFailedTest() {
		return nil
	}
	failure := receipt.Test.Last(c.Project.Host.State, c.Name)
	if failure == nil {
		return nil
	}
	message := "on this host, " + failure.Summary() + ": " + failure.Message
	return &verdict.Finding{Message: message, Fix: receipt.FixTest}
}

func (s *Session) clearsFailedTest() bool { return s.options.ClearFailedTest || s.options.IsSuite }

// settleReceipt writes or removes the receipt, as the last step of a run. It takes what decide gave for the class
// itself, and says what it did in the notes of the earner's subject.
func (c *Class) settleReceipt(subjects []verdict.Subject) (err error) {
	note := func(text string) {
		subject := &subjects[slices.Index(c.proofs, c.earner)]
		subject.Notes = append(slices.Clone(subject.Notes), text)
	}
	isNotAdmitted := func(s verdict.Subject) bool { return s.Status != verdict.Admitted }
	switch expires := report.ExpiryOf(c.Project.Began); {
	case c.earner == nil || slices.ContainsFunc(subjects, isNotAdmitted):
		c.withdraw(subjects...)
	case c.session.callersFailure != nil:
		c.withdraw()
		note("No receipt was written: " + c.session.callersFailure.Message + ".")
	case !c.ownsReceipt():
		note("No receipt was written: only a whole run of the profile's own image earns one.")
	default:
		if err = c.issueReceipt(expires); err == nil {
			note(report.MayLaunch + expires.Format(time.RFC3339) + ".")
		} else {
			c.withdraw()
		}
	}
	if removalError := c.removalError.Load(); removalError != nil {
		err = *removalError
	}
	if err != nil {
		return verdict.HostCannot("cannot update the receipt: "+verdict.FindingOf(err).Message,
			"fix that, and verify again")
	}
	return nil
}

// bind returns what a receipt is tied to. That names the engine, so `sandvet run` takes none that another one earned.
func (c *Class) bind(runtime *runtimes.Installed) receipt.Bindings {
	return receipt.Bind(c.host().ForReceipt(c.earner.Subject.Engine), c.Declared, c.Spec, runtime)
}

// issueReceipt writes the receipt, unless the host has changed or it was revoked since the first fixture.
func (c *Class) issueReceipt(expires time.Time) error {
	host := c.host()
	runtime, err := c.SameRuntime()
	if err != nil {
		return err
	} else if !maps.Equal(c.bindings, c.bind(runtime)) {
		return verdict.HostCannot("the host changed while it was being verified", "verify again")
	}
	if err := c.requireNoRevocation(); err != nil {
		return err
	}
	err = errors.Join(receipt.Verification.Clear(host.State, c.Name), receipt.Launch.Clear(host.State, c.Name))
	if err == nil && c.session.clearsFailedTest() {
		err = receipt.Test.Clear(host.State, c.Name)
	}
	if err != nil {
		return err
	}
	issued := receipt.Receipt{
		Schema: receipt.Schema, Class: c.Name, Policy: c.Spec.Policy,
		Issued: c.Project.Began.UTC().Truncate(time.Second), Expires: expires,
		Bindings: c.bindings, Guest: host.Guest.Digest, Manifest: c.Subject.ImageManifest,
		Digests: host.Digests.Remembered(),
	}
	if err := issued.Save(host.State); err != nil {
		return err
	}
	// Asking again leaves no moment at which a revocation could be missed.
	return c.requireNoRevocation()
}

func (c *Class) requireNoRevocation() error {
	if receipt.LastRevocation(c.host().State, c.Name) != c.lastRevocation {
		return verdict.HostCannot("another verification saw a restriction do nothing meanwhile, or a test fail",
			"verify again")
	}
	return nil
}
