package report

import (
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// requiredOf lists what the catalogue asked of a subject at a revision. The report can add to that, and take nothing
// away. With no class, a check that only some classes have is required wherever the report has a trace of it.
func requiredOf(subject *verdict.Subject, class *profile.Class, revision int) verdict.Required {
	required := verdict.Required{Controls: control.At(revision, control.IDs()), Live: isLive(subject)}
	for _, found := range subject.Controls {
		required.Controls = append(required.Controls, found.ID)
	}
	if required.Live {
		required.Mutations = requiredMutations(subject, class, revision)
		required.Fixtures = requiredFixtures(subject, class, revision)
	}
	return required
}

func requiredMutations(subject *verdict.Subject, class *profile.Class, revision int) (ids []string) {
	var own []mutation.Mutation
	for _, found := range subject.Mutations {
		ids = append(ids, found.ID)
		if found.File != "" {
			own = append(own, mutation.Mutation{ID: found.ID})
		}
	}
	builtIn := mutation.BuiltIn()
	if showsEgress(subject) {
		builtIn = append(builtIn, mutation.Egress...)
	}
	all := mutation.Beside(builtIn, own)
	if class != nil {
		all = append(all, class.AllMutations()...)
	}
	for _, each := range all {
		if each.Since <= revision {
			ids = append(ids, each.ID)
		}
	}
	return ids
}

func requiredFixtures(subject *verdict.Subject, class *profile.Class, revision int) (ids []string) {
	tested, mandatory := fixtures.Class{Spec: &spec.Spec{}}, []string(nil)
	if class != nil {
		tested, mandatory = underTest(class), class.Mandatory
	}
	if subject.UserNamespaces {
		ids = append(ids, fixtures.UserNamespaceID)
	}
	if showsEgress(subject) && tested.Spec.Egress == nil {
		tested.Spec.Egress = egressLike(subject)
	}
	isRequired := func(f fixtures.Fixture) bool {
		// Somebody else's launcher has no broker, and passes the network control only with no network at all.
		hasNoBroker := f.IsOfBroker() && isWorkload(subject)
		return (!f.Informational || slices.Contains(mandatory, f.ID)) && !hasNoBroker && !isWaived(subject, f.Control)
	}
	for _, fixture := range fixtures.For(tested) {
		if fixture.Since <= revision && isRequired(fixture) {
			ids = append(ids, fixture.ID)
		}
	}
	for _, found := range subject.Fixtures {
		// One that the catalogue does not list is a class's own, such as a tool's, and none of those is optional.
		fixture, _ := fixtures.Find(found.ID)
		marked := found.Mandatory && !isWaived(subject, fixture.Control)
		if isRequired(fixture) || marked || found.Failed() && (found.Mandatory || !fixture.Informational) {
			ids = append(ids, found.ID)
		}
	}
	return ids
}

// egressLike returns a way out that has the same fixtures as the subject's class.
func egressLike(subject *verdict.Subject) *spec.Egress {
	egress := spec.ExampleEgress()
	if len(subject.PrivateNames) == 0 {
		egress.Private = nil
	}
	if len(subject.Services) == 0 {
		egress.Services = nil
	}
	return egress
}

// showsEgress reports whether anything in a subject says that its class has the broker.
func showsEgress(subject *verdict.Subject) bool {
	if subject.Runtime != nil && !isWorkload(subject) {
		if network, _ := (spec.Runtime{Flags: subject.Runtime.Flags}).Flag("network"); network == spec.OwnStack {
			return true
		}
	}
	ofEgress := mutation.IDs(mutation.Egress)
	return slices.ContainsFunc(subject.Fixtures, func(f verdict.Fixture) bool { return f.ID == fixtures.EgressID }) ||
		slices.ContainsFunc(subject.Mutations, func(m verdict.Mutation) bool {
			return m.File == "" && slices.Contains(ofEgress, m.ID)
		})
}

// isWorkload reports whether a subject is one of the user's own launch specs. Only those can have waivers.
func isWorkload(subject *verdict.Subject) bool { return subject.Format != "" }

// isWaived goes by a control's findings, which also give the status, so that nothing is excused in silence.
func isWaived(subject *verdict.Subject, id string) bool {
	return verdict.Waivable(id) && slices.ContainsFunc(subject.Controls, func(c verdict.Control) bool {
		return c.ID == id && len(c.Findings) > 0 &&
			!slices.ContainsFunc(c.Findings, func(f verdict.Finding) bool { return !f.Waived })
	})
}

// ClassOf returns the name of the class that a subject is, or was held to.
func ClassOf(subject *verdict.Subject) string {
	if isWorkload(subject) {
		return subject.Class
	}
	return subject.Name
}
