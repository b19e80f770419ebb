package report

import (
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// RequiredLive lists what a subject of a verification has to show, under --only with these IDs.
func RequiredLive(subject *verdict.Subject, class *profile.Class, only []string) verdict.Required {
	return requiredOf(subject, class, check.Revision, only)
}

// DecideStatic decides a subject that was not launched, by every control and the mutations with these IDs. Under
// --only it first takes the other checks out of the subject, and it reports whether any is left.
func DecideStatic(subject *verdict.Subject, mutations, only []string) (hasChecks bool) {
	required := verdict.Required{
		Controls: control.IDs(), Mutations: slices.Clone(mutations), Cluster: subject.Cluster != nil,
		Filtered: len(only) > 0,
	}
	if required.Filtered {
		unwanted := func(id string) bool { return !slices.Contains(only, id) }
		subject.Controls = slices.DeleteFunc(slices.Clone(subject.Controls),
			func(c verdict.Control) bool { return unwanted(c.ID) })
		subject.Mutations = slices.DeleteFunc(slices.Clone(subject.Mutations),
			func(m verdict.Mutation) bool { return unwanted(m.ID) })
		required.Controls = slices.DeleteFunc(required.Controls, unwanted)
		required.Mutations = slices.DeleteFunc(required.Mutations, unwanted)
	}
	verdict.Decide(subject, required)
	return len(required.Controls)+len(required.Mutations) > 0
}

// requiredOf lists what the catalogue asks of a subject at a revision, for a verification and for a review of one.
// The subject's own results can add to that, and take nothing away. With no class, a check that only some classes have
// is required wherever the subject has a trace of it.
func requiredOf(subject *verdict.Subject, class *profile.Class, revision int, only []string) verdict.Required {
	required := verdict.Required{
		Controls: control.At(revision, control.IDs()), Live: isLive(subject), Filtered: len(only) > 0,
	}
	for _, found := range subject.Controls {
		required.Controls = append(required.Controls, found.ID)
	}
	if required.Live {
		required.Mutations = requiredMutations(subject, class, revision)
		required.Fixtures = requiredFixtures(subject, class, revision, only)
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

func requiredFixtures(subject *verdict.Subject, class *profile.Class, revision int, only []string) (ids []string) {
	mandatory := only // naming an informational fixture requires it
	if class != nil {
		mandatory = slices.Concat(class.Mandatory, only)
	}
	isRequired := func(f fixtures.Fixture) bool {
		// Somebody else's launcher has no broker, and passes the network control only with no network at all.
		hasNoBroker := f.IsOfBroker() && isWorkload(subject) && !slices.Contains(only, f.ID)
		return f.IsMandatory(mandatory) && !hasNoBroker
	}
	for _, f := range fixturesOf(subject, class) {
		if f.Since <= revision && f.IsSelected(only) && isRequired(f) && !isWaived(subject, f.Control) {
			ids = append(ids, f.ID)
		}
	}
	for _, found := range subject.Fixtures {
		f := fixtureCalled(found.ID)
		// A fixture may have run in spite of its control's waiver, on what that does not touch.
		isExcused := isWaived(subject, f.Control) && !found.Started()
		counts := isRequired(f) || found.Mandatory || found.Failed() && !f.Informational
		if counts && f.IsSelected(only) && !isExcused {
			ids = append(ids, found.ID)
		}
	}
	return ids
}

// fixturesOf lists those that the catalogue has for a subject. The class may be nil.
func fixturesOf(subject *verdict.Subject, class *profile.Class) []fixtures.Fixture {
	tested := fixtures.Class{Spec: &spec.Spec{}}
	if class != nil {
		tested = fixtures.ClassOf(class)
	}
	if showsEgress(subject) && tested.Spec.Egress == nil {
		tested.Spec.Egress = egressLike(subject)
	}
	listed := fixtures.For(tested)
	if subject.UserNamespaces {
		// A subject that allows them needs their fixture, whichever revision its report claims.
		userNamespace := fixtureCalled(fixtures.UserNamespaceID)
		userNamespace.Since = check.First
		listed = append(listed, userNamespace)
	}
	return listed
}

// fixtureCalled finds a fixture in the catalogue. Any other is a class's own, such as a tool's, and is never optional.
func fixtureCalled(id string) fixtures.Fixture {
	fixture, _ := fixtures.Find(id)
	fixture.ID = id
	return fixture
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
