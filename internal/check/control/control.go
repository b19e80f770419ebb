// Package control holds the 18 admission controls. Each is a value in a file of its own, reads only a launch spec,
// and reports every offender. Start with All.
package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// All lists every control, in report order.
var All = []Control{
	runtime, fallback, image, user, capabilities, noNewPrivileges, seccomp, namespaces, network,
	rootfs, mounts, sockets, secrets, cpu, memory, pids, supervision, evidence,
}

// Control is one static condition for admission.
type Control struct {
	ID string
	// Since is the first revision of the catalogue that has the control.
	Since int
	// Severity scores it as code scanning does, by what a task gets when only this control fails.
	Severity float64
	// Passes completes "It passes when", and Why names the attack.
	Passes, Why string
	// PassesWithBroker stands in for Passes where a class has the broker, and is empty if that changes nothing.
	PassesWithBroker string
	// Rules lists those that a launch spec can break. A test requires a mutation for every one.
	Rules []AnyRule
	// Values returns what the control looked at, for generated tests to write out. It holds no digest and no
	// environment value.
	Values func(launch *spec.Spec) []Value
	// ValuesSince gives the first revision of each value that is newer than the control.
	ValuesSince map[string]int

	// Fixes reword a rule's fix for each kind of file. A rule that has none keeps the words that check gives it.
	Fixes []Fix

	check func(r *review)
}

// Value is a named string, int or bool.
type Value struct {
	Name string
	Is   any
}

// ValuesAt returns the values that a suite for this revision writes out.
func (c Control) ValuesAt(revision int, launch *spec.Spec) []Value {
	return slices.DeleteFunc(c.Values(launch), func(value Value) bool { return c.ValuesSince[value.Name] > revision })
}

// IDs lists the controls' IDs.
func IDs() []string {
	ids := make([]string, len(All))
	for i, control := range All {
		ids[i] = control.ID
	}
	return ids
}

// Find returns the control with this ID.
func Find(id string) (Control, bool) {
	if i := slices.Index(IDs(), id); i >= 0 {
		return All[i], true
	}
	return Control{}, false
}

// CheckAll runs every control. With a class its values are the ceilings; with nil any finite limit passes.
func CheckAll(launch *spec.Spec, class *spec.Class) []verdict.Control {
	results := make([]verdict.Control, len(All))
	for i, control := range All {
		results[i] = control.Check(launch, class)
	}
	return results
}

// Failed lists the controls that do not pass.
func Failed(launch *spec.Spec, class *spec.Class) []string {
	return (&verdict.Subject{Controls: CheckAll(launch, class)}).FailedControls()
}

// Check runs one control, and adds what the spec's reader has remarked on.
func (c Control) Check(launch *spec.Spec, class *spec.Class) verdict.Control {
	r := review{
		spec: launch, class: class, fixes: c.Fixes,
		outcome: verdict.Control{ID: c.ID, Result: verdict.Pass, Findings: []verdict.Finding{}},
	}
	c.check(&r)
	for i := range launch.Remarks.Findings {
		switch found := &launch.Remarks.Findings[i]; {
		case found.Control != c.ID:
		case found.Breaks == nil || class != nil && found.Breaks(class):
			r.add(found.Finding)
		}
	}
	for _, note := range launch.Remarks.Notes {
		if note.Control == c.ID {
			r.note(note.Text)
		}
	}
	if r.outcome.Result != verdict.Pass {
		r.outcome.Note = ""
	}
	return r.outcome
}

// review collects one control's findings.
type review struct {
	spec    *spec.Spec
	class   *spec.Class
	fixes   []Fix
	outcome verdict.Control
}

func (r *review) fail(rule AnyRule, field, message, fix string) {
	r.find(verdict.Fail, rule.Name(), field, message, fix)
}

func (r *review) notShown(rule AnyRule, field, message, fix string) {
	r.find(verdict.NotShown, rule.Name(), field, message, fix)
}

func (r *review) find(result verdict.Result, rule, field, message, fix string) {
	if !r.spec.Remarks.Override(r.outcome.ID, rule, field) {
		r.add(verdict.Finding{
			Rule: rule, Result: result, Message: message, Fix: cmp.Or(r.fixFor(rule), fix), Field: field,
			Position: r.spec.Locate(field), About: r.spec.Names(field),
		})
	}
}

func (r *review) add(finding verdict.Finding) {
	if finding.Fix == "" {
		finding.Fix = r.fixFor(finding.Rule)
	}
	r.outcome.Result, r.outcome.Findings = r.outcome.Result.Worse(finding.Result), append(r.outcome.Findings, finding)
}

func (r *review) note(text string) {
	if r.outcome.Note == "" {
		r.outcome.Note = text
	} else if !strings.Contains(r.outcome.Note, text) {
		r.outcome.Note += "; " + text
	}
}

// ceilings returns the class's limits. With no class they are all zero, which is no ceiling.
func (r *review) ceilings() spec.Limits {
	if r.class == nil {
		return spec.Limits{}
	}
	return r.class.Limits
}

// bounded requires a limit to be set, and to be within the class's ceiling if there is one.
func bounded[T ~int64 | ~float64](r *review, what, field string, limit, ceiling T) {
	switch {
	case limit <= 0:
		r.fail(Unbounded, field, what+" has no limit", "set "+field+" above zero")
	case ceiling > 0 && limit > ceiling:
		r.fail(AboveClass, field, fmt.Sprintf("%s is limited to %v, above the class's %v", what, limit, ceiling),
			"lower "+field)
	}
}

func item(list string, index int) string { return fmt.Sprintf("%s/%d", list, index) }

func valueOr[T any](pointer *T, fallback T) T {
	if pointer == nil {
		return fallback
	}
	return *pointer
}

// Severity returns that of the control with this ID, or 0.
func Severity(id string) float64 {
	found, _ := Find(id)
	return found.Severity
}

// At keeps the IDs of the controls that a revision of the catalogue has.
func At(revision int, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		found, _ := Find(id)
		return found.Since > revision
	})
}
