// Package reportkit makes up results, for tests that need many reports or a fixed one.
package reportkit

import (
	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Admitted returns the subject with every result that the catalogue requires of a plain class, each of which holds.
func Admitted(subject verdict.Subject) verdict.Subject {
	subject.Status, subject.Engine = verdict.Admitted, "oci"
	for _, id := range control.IDs() {
		subject.Controls = append(subject.Controls, verdict.Control{ID: id, Result: verdict.Pass})
	}
	for _, id := range mutation.IDs(mutation.BuiltIn()) {
		subject.Mutations = append(subject.Mutations, verdict.Mutation{ID: id, Denied: true})
	}
	for _, fixture := range fixtures.For(fixtures.Class{Spec: &spec.Spec{}}) {
		if !fixture.Informational {
			subject.Fixtures = append(subject.Fixtures,
				verdict.Fixture{ID: fixture.ID, Verdict: verdict.Enforced, Mandatory: true})
		}
	}
	return subject
}

// Waive makes an admitted subject a workload whose image control is waived.
func Waive(subject *verdict.Subject) {
	subject.Status, subject.Format, subject.Class = verdict.Waived, "compose", subject.Name
	subject.Waivers = []verdict.Waiver{{Control: "image", Reason: "r", State: "used"}}
	*subject.Control("image") = verdict.Control{
		ID: "image", Result: verdict.Fail, Waived: true, Findings: []verdict.Finding{{Waived: true}},
	}
}
