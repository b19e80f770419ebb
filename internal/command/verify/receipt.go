package verify

import (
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

// withdrawReceipts comes first, so that a run that fails, or is killed, leaves the host not admitted.
func (s *Session) withdrawReceipts() error {
	if !s.whole() {
		return nil
	}
	dir, err := s.stateDir()
	if err != nil {
		return nil //nolint:nilerr // no launch can use such a folder either, and opening the host reports it
	}
	for _, class := range s.Classes {
		if err := receipt.Remove(dir, class.Name); err != nil {
			return verdict.HostCannot("cannot remove the old receipt: "+err.Error(), "make the state folder writable")
		}
	}
	return nil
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
	if decided.own < 0 {
		return nil
	}
	subject := &decided.subjects[decided.own]
	note := func(text string) { subject.Notes = append(slices.Clone(subject.Notes), text) }
	switch {
	case slices.ContainsFunc(decided.subjects, func(s verdict.Subject) bool { return s.Status != verdict.Admitted }):
		err = c.unrevoked
	case c.session.objection != nil:
		note("No receipt was written: " + c.session.objection.Message + ".")
	case !c.session.whole():
		note("No receipt was written: only a whole run of the profile's own image earns one.")
	case c.unpinned:
		note("No receipt was written, so `sandvet run` will refuse. Run `sandvet lock`, or commit the lock below.")
	default:
		if err = c.launchers[decided.own].issueReceipt(expires); err == nil {
			note("`sandvet run` may launch this class here until " + expires.Format(time.RFC3339) + ".")
		}
	}
	if err != nil {
		return verdict.HostCannot("cannot update the receipt: "+verdict.FindingOf(err).Message,
			"fix that, and verify again")
	}
	return nil
}

// revokeIfBroken acts at once, and in any kind of run: seeing a restriction do nothing outranks an old receipt.
func (l *launcher) revokeIfBroken(fixture fixtures.Fixture, result verdict.Fixture) {
	if c := l.class; result.Verdict == verdict.NoEffect && IsMandatory(c.declared, fixture) && l.earnsReceipt() {
		c.unrevoked = receipt.Remove(l.Launcher.Host().State, c.Name)
	}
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
	return issued.Save(host.State)
}
