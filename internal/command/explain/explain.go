// Package explain describes the controls, mutations and fixtures from their own definitions, so that the words cannot
// drift from the code.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// List names everything that ID can describe.
func List() string {
	lines := func(ids []string) string { return strings.Join(ids, "\n  ") }
	return fmt.Sprintf("Controls:\n  %s\n\nFixtures:\n  %s\n\nMechanisms:\n  %s\n\nMutations:\n  %s\n\n"+
		"Edits of a Pod:\n  %s\n",
		lines(control.IDs()), lines(fixtures.IDs(allFixtures("NAME", "ID"))), lines(mechanism.IDs()),
		lines(mutation.IDs(allMutations())), lines(podedit.IDs()))
}

// IDs lists those that do not depend on a tool's name.
func IDs() []string {
	return slices.Concat(control.IDs(), fixtures.IDs(fixtures.All), mechanism.IDs(), mutation.IDs(allMutations()),
		podedit.IDs())
}

// allFixtures includes those of a tool that is denied everything, and that of a user's own denial.
func allFixtures(tool, denial string) []fixtures.Fixture {
	var denials []confine.Denial
	for _, right := range confine.Rights {
		denials = append(denials, confine.Denial{Right: right})
	}
	launch := withBroker()
	launch.OCI.Linux.Seccomp = withUserNamespaces().Linux().Seccomp
	return fixtures.For(fixtures.Class{
		Spec: launch, Smoke: [][]string{{"true"}},
		Tools:   []confine.Tool{{Name: tool, Deny: denials}, {Name: tool, DenyRead: []string{"PATH"}}},
		Denials: []spec.Denial{{ID: denial, Run: []string{"PROGRAM"}, Lift: "LIFT"}},
	})
}

// ID describes everything that has this ID, with the values of a class that keeps every default.
func ID(id string) (string, error) {
	var parts []string
	if found, ok := control.Find(id); ok {
		parts = append(parts, describeControl(found))
	}
	for _, found := range allMutations() {
		if found.ID == id {
			parts = append(parts, describeMutation(found))
		}
	}
	if found, ok := podedit.Find(id); ok {
		parts = append(parts, fmt.Sprintf(
			"Edit %s\n  The Pod %s, which breaks: %s.\n  `sandvet check --cluster` sends it as a dry run, to %s.\n",
			id, found.Does, strings.Join(found.Breaks, ", "), routeOf(found)))
	}
	tool := strings.TrimPrefix(id[:max(0, strings.LastIndex(id, "-"))], "tool-")
	for _, found := range allFixtures(tool, strings.TrimPrefix(id, "denial-")) {
		if found.ID == id {
			parts = append(parts, describeFixture(found))
		}
	}
	for _, found := range mechanism.All {
		if found.ID == id {
			parts = append(parts, fmt.Sprintf("Mechanism %s\n  It %s.\n  `sandvet survey` shows that %s.\n", id,
				found.Is, found.Trial))
		}
	}
	if len(parts) == 0 {
		return "", verdict.BadUsage(fmt.Sprintf("%q is no control, mutation, fixture or mechanism", id),
			document.Suggest(id, IDs()))
	}
	return strings.Join(parts, "\n"), nil
}

func routeOf(edit podedit.Edit) string {
	if edit.Route == podedit.Create {
		return "create pods"
	}
	return "patch " + string(edit.Route)
}

func example() *spec.Spec { return profile.Defaults().Spec() }

// withBroker is the example for what only a class with the broker has.
func withBroker() *spec.Spec {
	class := profile.Defaults()
	class.Egress = spec.ExampleEgress()
	return class.Spec()
}

func withUserNamespaces() *spec.Spec {
	class := profile.Defaults()
	class.UserNamespaces = true
	return class.Spec()
}

func allMutations() []mutation.Mutation { return append(mutation.BuiltIn(), mutation.Egress...) }

func passes(c control.Control) string {
	if c.PassesWithBroker == "" {
		return c.Passes
	}
	return c.Passes + "; or, in a class that allows names, " + c.PassesWithBroker
}

func describeControl(c control.Control) string {
	return fmt.Sprintf(
		"Control %s\n  Passes when %s.\n  %s\n  Mutations that it denies: %s\n  Fixtures that show it live: %s\n",
		c.ID, passes(c), c.Why, strings.Join(mutationsDeniedBy(c.ID), ", "), strings.Join(fixturesOf(c.ID), ", "))
}

func mutationsDeniedBy(id string) []string {
	return mutation.IDs(slices.DeleteFunc(allMutations(), func(m mutation.Mutation) bool {
		return !slices.Contains(m.DeniedBy, id)
	}))
}

func fixturesOf(id string) []string {
	return fixtures.IDs(slices.DeleteFunc(slices.Clone(fixtures.All),
		func(f fixtures.Fixture) bool { return f.Control != id }))
}

func describeMutation(m mutation.Mutation) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Mutation %s\n  It %s, and must be denied by exactly: %s.\n", m.ID, m.Does,
		strings.Join(m.DeniedBy, ", "))
	base := example()
	if slices.Contains(mutation.IDs(mutation.Egress), m.ID) {
		base = withBroker()
	}
	for _, edit := range m.Edits(base) {
		if edit.JSON == "" {
			fmt.Fprintf(&text, "  remove %s\n", edit.Pointer)
		} else {
			fmt.Fprintf(&text, "  set %s to %s\n", edit.Pointer, edit.JSON)
		}
	}
	return text.String()
}

func describeFixture(f fixtures.Fixture) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Fixture %s (witness: %s)\n  It shows that %s.\n", f.ID, f.Witness, f.Shows)
	if f.Informational {
		text.WriteString("  It counts towards admission only where a class lists it under `mandatory`.\n")
	}
	class := fixtures.Class{Spec: example(), Smoke: [][]string{{"true"}}}
	if f.ID == fixtures.UserNamespaceID {
		class.Spec = withUserNamespaces()
	}
	for _, claim := range f.Claims(class) {
		fmt.Fprintf(&text, "  %-9s %s\n", claim.Step+":", claim.Says)
	}
	return text.String()
}
