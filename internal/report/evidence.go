package report

import (
	"sync"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Contradiction objects to a fixture that says enforced, while its evidence says otherwise. The class may be nil.
func Contradiction(subject *verdict.Subject, class *profile.Class) *verdict.Finding {
	claims := claimsFor(subject, class)
	for _, fixture := range subject.Fixtures {
		if how := claims.Contradiction(fixture); how != "" {
			return objection(fixEdited, "%s says that the fixture %s is enforced, but by its own evidence %s",
				subject.Label(), fixture.ID, how)
		}
	}
	return nil
}

func claimsFor(subject *verdict.Subject, class *profile.Class) fixtures.Claims {
	switch {
	case class == nil && subject.UserNamespaces:
		return claimsWithNamespaces()
	case class == nil:
		return claimsWithoutNamespaces()
	case isWorkload(subject):
		return fixtures.ClaimsOfAny(fixtures.ClassOf(class))
	default:
		return fixtures.ClaimsOf(fixtures.ClassOf(class))
	}
}

// A merge asks for these once for each host.
var (
	claimsWithNamespaces    = sync.OnceValue(func() fixtures.Claims { return claimsOfAnyClass(true) })
	claimsWithoutNamespaces = sync.OnceValue(func() fixtures.Claims { return claimsOfAnyClass(false) })
)

func claimsOfAnyClass(userNamespaces bool) fixtures.Claims {
	class := profile.Defaults()
	class.UserNamespaces, class.Egress = userNamespaces, spec.ExampleEgress()
	return fixtures.ClaimsOfAny(fixtures.ClassOf(class))
}
