package verify

import (
	"maps"
	"slices"
	"time"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/verdict"
)

// settleReceipt is the last step of a run, and says in the subject's notes what it did.
func (c *Class) settleReceipt(subject *verdict.Subject, expires time.Time) (err error) {
	s := c.session
	note := func(text string) { subject.Notes = append(slices.Clone(subject.Notes), text) }
	switch {
	case subject.Status != verdict.Admitted:
		err = c.unrevoked
	case !s.whole():
		note("No receipt was written: only a whole run of the profile's own image earns one.")
	case c.unpinned:
		note("No receipt was written, so `sandvet run` will refuse. Run `sandvet lock`, or commit the lock below.")
	default:
		if err = c.issueReceipt(expires); err == nil {
			note("`sandvet run` may launch this class here until " + expires.Format(time.RFC3339) + ".")
		}
	}
	if err != nil {
		return verdict.HostCannot("cannot update the receipt: "+verdict.FindingOf(err).Message, "mend that, and verify again")
	}
	return nil
}

// revokeIfBroken acts at once, and in any kind of run: seeing a restriction do nothing outranks an old receipt.
func (c *Class) revokeIfBroken(fixture fixtures.Fixture, result verdict.Fixture) {
	if result.Verdict == verdict.NoEffect && IsMandatory(c.declared, fixture) && !c.session.throughDocker() {
		c.unrevoked = receipt.Remove(c.session.engine.State, c.Name)
	}
}

func (c *Class) issueReceipt(expires time.Time) error {
	s := c.session
	runtime, err := c.sameRuntime()
	if err != nil {
		return err
	}
	if !maps.Equal(c.bindings, receipt.Bind(s.engine, c.declared, c.Spec, runtime)) {
		return verdict.HostCannot("the host changed while it was being verified", "verify again")
	}
	issued := receipt.Receipt{
		Schema: receipt.Schema, Class: c.Name, Policy: c.Spec.Policy, Issued: s.began.UTC().Truncate(time.Second), Expires: expires,
		Bindings: c.bindings, Guest: s.engine.Guest.Digest, Manifest: c.subject.ImageManifest, Digests: s.digests.Remembered(),
	}
	return issued.Save(s.engine.State)
}
