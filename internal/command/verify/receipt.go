package verify

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/verdict"
)

// whole reports whether the session speaks for the classes as `sandvet run` launches them, and so owns their receipts.
func (s *Session) whole() bool {
	options := s.options
	complete := options.Live && len(options.Only) == 0 && !options.Selective && options.Image == ""
	return complete && s.engine.Traits().EarnsReceipt
}

// withdraw is for the first failure of a whole run. Until then the old receipt stands, so tasks go on being launched
// while the host is verified, and a run that is cancelled costs nothing.
func (c *Class) withdraw() {
	if !c.session.whole() {
		return
	}
	// No launch can use a folder that cannot be opened either, and opening the host reports it.
	if dir, err := c.session.stateDir(); err == nil {
		c.noteUnrevoked(receipt.Remove(dir, c.Name))
	}
}

// Withdraw is for a failure that only the caller can see, and that is of no one class.
func (s *Session) Withdraw() {
	for _, class := range s.Classes {
		class.withdraw()
	}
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
	return l.Workload == nil && l.traits().EarnsReceipt && l.class.session.engine.Traits().EarnsReceipt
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
		c.withdraw()
	case c.session.objection != nil:
		c.withdraw()
		note("No receipt was written: " + c.session.objection.Message + ".")
	case !c.session.whole():
		note("No receipt was written: only a whole run of the profile's own image earns one.")
	case c.unpinned:
		note("No receipt was written, so `sandvet run` will refuse. Run `sandvet lock`, or commit the lock below.")
	default:
		if err = c.launchers[decided.own].issueReceipt(expires); err == nil {
			note("`sandvet run` may launch this class here until " + expires.Format(time.RFC3339) + ".")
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
	switch c := l.class; {
	case !IsMandatory(c.declared, fixture) || !l.earnsReceipt():
	case result.Verdict == verdict.NoEffect:
		l.revoke()
	case (result.Failed() || result.Skipped == verdict.SkipHost) && !interrupted:
		c.withdraw()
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
		err = issued.Save(host.State)
	}
	return cmp.Or(err, c.requireNoRevocation(host.State))
}

func (c *Class) requireNoRevocation(dir *state.Dir) error {
	if receipt.LastRevocation(dir, c.Name) != c.lastRevocation {
		return verdict.HostCannot("another verification saw a restriction do nothing meanwhile", "verify again")
	}
	return nil
}
