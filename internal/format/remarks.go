package format

import (
	"cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Add adds a finding that no field of the spec can carry. With no fix of its own, it gets the rule's.
func (d *Draft) Add(rule control.Rule, finding verdict.Finding) { d.AddFor(nil, rule, finding) }

// AddFor adds a finding that counts only against some classes.
func (d *Draft) AddFor(breaks func(*spec.Class) bool, rule control.Rule, finding verdict.Finding) {
	finding.Position = cmp.Or(finding.Position, d.Home)
	d.Remarks.Findings = append(d.Remarks.Findings,
		spec.ReaderFinding{Consequence: rule.Found(finding), Breaks: breaks})
}

// Fail adds a finding. about is what a waiver can call the thing.
func (d *Draft) Fail(rule control.Rule, at verdict.Position, message string, about ...string) {
	d.Add(rule, verdict.Finding{Result: verdict.Fail, Position: at, Message: message, About: about})
}

// NotShown is Fail for what the file leaves open.
func (d *Draft) NotShown(rule control.Rule, at verdict.Position, message string, about ...string) {
	d.Add(rule, verdict.Finding{Result: verdict.NotShown, Position: at, Message: message, About: about})
}

// Note adds text that is shown if the control passes.
func (d *Draft) Note(id control.ID, text string) {
	d.Remarks.Notes = append(d.Remarks.Notes, spec.Note{Control: id.String(), Text: text})
}

// Override leaves out what the control itself finds under a rule, which says nothing true here.
func (d *Draft) Override(rule control.Rule) { d.OverrideField(rule.Control(), rule.Name()) }

// OverrideField leaves out what the control itself finds in these fields of the spec.
func (d *Draft) OverrideField(id control.ID, fields ...string) {
	for _, field := range fields {
		d.Remarks.Overrides[spec.Override{Control: id.String(), RuleOrField: field}] = true
	}
}

// Warn adds something that needs a person, and changes no result.
func (d *Draft) Warn(rule string, at verdict.Position, message, fix string) {
	d.warnings = append(d.warnings, verdict.Finding{Rule: rule, Message: message, Fix: fix, Position: at})
}

// Refix gives rules another fix than the format's own.
func (d *Draft) Refix(fix string, rules ...control.Rule) {
	if d.ownFixes == nil {
		d.ownFixes = map[control.Rule]string{}
	}
	for _, rule := range rules {
		d.ownFixes[rule] = fix
	}
}

// Elsewhere says that the format has nothing for these fields of a control.
func (d *Draft) Elsewhere(id control.ID, message string, fields ...string) {
	d.Add(control.Elsewhere.Of(id), verdict.Finding{Result: verdict.Elsewhere, Position: d.owner, Message: message})
	d.OverrideField(id, fields...)
}

// Unmodelled is for a setting that can weaken a control, and whose effect we do not work out.
func (d *Draft) Unmodelled(id control.ID, setting string, at verdict.Position, otherNames ...string) {
	d.Add(control.Unmodelled.Of(id), verdict.Finding{
		Result: verdict.NotShown, Position: at, About: append([]string{setting}, otherNames...),
		Message: "sandvet does not check " + setting + ", which can weaken the sandbox",
		Fix:     "remove it; or, once it is reviewed, waive it on a target",
	})
}

// Variable is for a value that only the launch will know. It stands in for the findings about these fields.
func (d *Draft) Variable(id control.ID, setting string, at verdict.Position, fields ...string) {
	d.Add(control.Variable.Of(id), verdict.Finding{
		Result: verdict.NotShown, Position: at, Fix: "write the value itself",
		Message: setting + " is left to a variable whose value is not known here",
	})
	d.OverrideField(id, fields...)
}
