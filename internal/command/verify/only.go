package verify

import (
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// selected reads --only for a live run: an ID picks its fixture, and failing that, its control's fixtures.
func (c *Class) selected(fixture fixtures.Fixture) bool {
	only := c.session.options.Only
	_, controlIsAFixture := fixtures.Find(fixture.Control)
	return len(only) == 0 || slices.Contains(only, fixture.ID) ||
		slices.Contains(only, fixture.Control) && !controlIsAFixture
}

func validateOnly(options Options, classes []*Class) error {
	var mutations []mutation.Mutation
	live := fixtures.IDs(fixtures.All)
	for _, class := range classes {
		mutations = append(mutations, class.declared.AllMutations()...)
		live = append(live, fixtures.IDs(class.fixtures())...)
	}
	if err := requireKnown(options, mutations, live); err != nil {
		return err
	}
	for _, class := range classes {
		if options.Live && !slices.ContainsFunc(class.fixtures(), class.selected) {
			return verdict.BadUsage("--only selects no fixture of the class "+class.Name,
				"name one; for static checks alone, use `sandvet check`")
		}
	}
	return nil
}

func requireKnown(options Options, mutations []mutation.Mutation, live []string) error {
	known := slices.Concat(control.IDs(), mutation.IDs(mutations))
	if options.Live {
		known = slices.Concat(live, known)
	}
	if options.Cluster.Ask {
		known = slices.Concat(known, podedit.IDs())
	}
	for _, id := range options.Only {
		switch {
		case slices.Contains(known, id):
		case slices.Contains(live, id):
			return verdict.BadUsage(id+" is a live fixture", "run it with `sandvet verify --only "+id+"`")
		case slices.Contains(podedit.IDs(), id):
			return verdict.BadUsage(id+" is an edit for a cluster",
				"run it with `sandvet check --cluster --only "+id+"`")
		default:
			return verdict.BadUsage(fmt.Sprintf("--only names %q, which is no check of this run", id),
				document.Suggest(id, known))
		}
	}
	return nil
}

// keepOnly reads --only for a static check.
func keepOnly(only []string, subject *verdict.Subject, required *verdict.Required) {
	if len(only) == 0 {
		return
	}
	unwanted := func(id string) bool { return !slices.Contains(only, id) }
	subject.Controls = slices.DeleteFunc(slices.Clone(subject.Controls),
		func(c verdict.Control) bool { return unwanted(c.ID) })
	subject.Mutations = slices.DeleteFunc(slices.Clone(subject.Mutations),
		func(m verdict.Mutation) bool { return unwanted(m.ID) })
	required.Controls = slices.DeleteFunc(required.Controls, unwanted)
	required.Mutations = slices.DeleteFunc(required.Mutations, unwanted)
}
