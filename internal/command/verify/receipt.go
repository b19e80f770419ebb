package verify

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// isLaunchedAsRunDoes reports whether the session is about the class as `sandvet run` launches it.
func (c *Class) isLaunchedAsRunDoes() bool {
	local := c.localEngine()
	return local != nil && local.Traits().Can(engine.EarnReceipt) && c.session.options.Image == ""
}

// ownsReceipt is true only in a whole live run of such a class.
func (c *Class) ownsReceipt() bool {
	options := c.session.options
	return options.Live && len(options.Only) == 0 && !options.Selective && c.isLaunchedAsRunDoes()
}

// withdraw is for the first failure of a whole run. Until then the old receipt stands, so tasks go on being launched
// while the host is verified, and a run that is cancelled costs nothing.
func (c *Class) withdraw(failed ...verdict.Subject) {
	if !c.ownsReceipt() {
		return
	}
	// No launch can use a folder that cannot be opened either, and opening the host reports it.
	if dir, err := c.session.stateDir(); err == nil {
		c.noteUnrevoked(receipt.Remove(dir, c.Name))
		c.noteFailure(dir, failed)
	}
}

// noteFailure keeps what failed, for `sandvet status` to say.
func (c *Class) noteFailure(dir *state.Dir, failed []verdict.Subject) {
	problems := (&report.Report{Subjects: failed}).Problems()
	if len(problems) == 0 {
		return
	}
	message := safetext.Shorten(strings.Join(report.IDsOf(problems), ", ")+": "+problems[0].Message, 1000)
	_ = receipt.Verification.Note(dir, c.Name, message, problems[0].Fix) // it only explains
}

// Withdraw is for a failure that only the caller can see, and that is of no one class.
func (s *Session) Withdraw() {
	for _, class := range s.Classes {
		class.withdraw()
	}
}

// FailTest is for a test of the user's own. No verification repeats that test, so the receipts stay withdrawn until a
// suite passes or an operator clears the failure.
func (s *Session) FailTest(message string) (err error) {
	for _, class := range s.Classes {
		if !class.isLaunchedAsRunDoes() {
			continue
		}
		dir, failure := s.stateDir()
		if failure == nil {
			failure = errors.Join(receipt.Test.Note(dir, class.Name, message, receipt.FixTest),
				receipt.Revoke(dir, class.Name))
		}
		class.noteUnrevoked(failure)
		err = errors.Join(err, failure)
	}
	return err
}

// failedTest returns the earlier failure of a test that keeps the class from being admitted in this run, or nil.
func (c *Class) failedTest() *verdict.Finding {
	if !c.ownsReceipt() || c.session.host == nil || c.session.clearsFailedTest() {
		return nil
	}
	failure := receipt.Test.Last(c.session.host.State, c.Name)
	if failure == nil {
		return nil
	}
	return &verdict.Finding{Message: "on this host, " + failure.Summary() + ": " + failure.Message,
		Fix: receipt.FixTest}
}

func (s *Session) clearsFailedTest() bool {
	handover := s.options.Handover
	return s.options.ClearFailedTest || s.options.IsSuite && (handover == nil || !handover.IsTemporary)
}

func (c *Class) noteUnrevoked(err error) {
	if err != nil {
		c.unrevoked.CompareAndSwap(nil, &err)
	}
}

func (s *Session) stateDir() (*state.Dir, error) {
	if s.host != nil {
		return s.host.State, nil
	}
	return engines.OpenState(s.options.State)
}

// earnsReceipt is never true of a user's workload: a receipt is about the class's own spec.
func (l *launcher) earnsReceipt() bool {
	return l.Workload == nil && l.traits().Can(engine.EarnReceipt) && l.engine.Traits().Can(engine.EarnReceipt)
}

// bind names the engine, so that `sandvet run` takes no receipt that another engine earned.
func (l *launcher) bind(runtime *runtimes.Installed) receipt.Bindings {
	c := l.class
	return receipt.Bind(l.Launcher.Host().ForReceipt(l.Subject.Engine), c.declared, c.Spec, runtime)
}

// settleReceipt is the last step of a run, and says in the notes of the subject that earned one what it did.
func (c *Class) settleReceipt(decided decision, expires time.Time) (err error) {
	note := func(text string) {
		subject := &decided.subjects[decided.own]
		subject.Notes = append(slices.Clone(subject.Notes), text)
	}
	switch {
	case decided.own < 0 || !decided.isAdmitted():
		c.withdraw(decided.subjects...)
	case c.session.objection != nil:
		c.withdraw()
		note("No receipt was written: " + c.session.objection.Message + ".")
	case !c.ownsReceipt():
		note("No receipt was written: only a whole run of the profile's own image earns one.")
	default:
		if err = c.launchers[decided.own].issueReceipt(expires); err == nil {
			note(report.MayLaunch + expires.Format(time.RFC3339) + ".")
		} else {
			c.withdraw()
		}
	}
	if unrevoked := c.unrevoked.Load(); unrevoked != nil {
		err = *unrevoked
	}
	if err != nil {
		return verdict.HostCannot("cannot update the receipt: "+verdict.FindingOf(err).Message,
			"fix that, and verify again")
	}
	return nil
}

// withdrawIfFailed acts at once. Seeing a restriction do nothing outranks an old receipt in any kind of run.
func (l *launcher) withdrawIfFailed(fixture fixtures.Fixture, result verdict.Fixture, interrupted bool) {
	result.Mandatory = true
	failed := verdict.Subject{Fixtures: []verdict.Fixture{result}}
	switch c := l.class; {
	case !IsMandatory(c.declared, fixture) || !l.earnsReceipt():
	case result.Verdict == verdict.NoEffect:
		l.revoke()
		c.noteFailure(l.Launcher.Host().State, []verdict.Subject{failed})
	case (result.Failed() || result.Skipped == verdict.SkipHost) && !interrupted:
		c.withdraw(failed)
	}
}

func (l *launcher) revoke() {
	l.class.noteUnrevoked(receipt.Revoke(l.Launcher.Host().State, l.class.Name))
}

func (l *launcher) issueReceipt(expires time.Time) error {
	c, host := l.class, l.Launcher.Host()
	runtime, err := c.sameRuntime()
	if err != nil {
		return err
	}
	if !maps.Equal(c.bindings, l.bind(runtime)) {
		return verdict.HostCannot("the host changed while it was being verified", "verify again")
	}
	issued := receipt.Receipt{
		Schema: receipt.Schema, Class: c.Name, Policy: c.Spec.Policy,
		Issued: c.session.began.UTC().Truncate(time.Second), Expires: expires,
		Bindings: c.bindings, Guest: host.Guest.Digest, Manifest: c.subject.ImageManifest,
		Digests: host.Digests.Remembered(),
	}
	// Asking again afterwards leaves no moment at which a revocation could be missed.
	if err = c.requireNoRevocation(host.State); err == nil {
		err = errors.Join(receipt.Verification.Clear(host.State, c.Name), receipt.Launch.Clear(host.State, c.Name))
	}
	if err == nil && c.session.clearsFailedTest() {
		err = receipt.Test.Clear(host.State, c.Name)
	}
	if err == nil {
		err = issued.Save(host.State)
	}
	return cmp.Or(err, c.requireNoRevocation(host.State))
}

func (c *Class) requireNoRevocation(dir *state.Dir) error {
	if receipt.LastRevocation(dir, c.Name) != c.lastRevocation {
		return verdict.HostCannot("another verification saw a restriction do nothing meanwhile, or a test fail",
			"verify again")
	}
	return nil
}
