package project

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

// ValidateOnly refuses an --only that names what the run does not have, or leaves a class of a live run no fixture.
func (p *Project) ValidateOnly(live bool) error {
	var known, ofFixtures []string
	for _, class := range p.Classes {
		known = append(known, mutation.IDs(class.Declared.AllMutations())...)
		ofFixtures = append(ofFixtures, fixtures.IDs(class.Fixtures())...)
	}
	if live {
		known = slices.Concat(fixtures.IDs(fixtures.All), ofFixtures, known)
	}
	if err := p.Options.RequireKnown(known, ofFixtures); err != nil || !live {
		return err
	}
	isSelected := func(fixture fixtures.Fixture) bool { return fixture.IsSelected(p.Options.Only) }
	for _, class := range p.Classes {
		if !slices.ContainsFunc(class.Fixtures(), isSelected) {
			return verdict.BadUsage("--only selects no fixture of the class "+class.Name,
				"name one; for static checks alone, use `sandvet check`")
		}
	}
	return nil
}

// RequireKnown refuses an ID in Only that is neither a control's nor among known. It says which command has a fixture,
// whether that is built in or among ofFixtures.
func (o Options) RequireKnown(known, ofFixtures []string) error {
	known = slices.Concat(known, control.IDs())
	if o.Cluster.Ask {
		known = append(known, podedit.IDs()...)
	}
	for _, id := range o.Only {
		switch _, isBuiltIn := fixtures.Find(id); {
		case slices.Contains(known, id):
		case isBuiltIn || slices.Contains(ofFixtures, id):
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
