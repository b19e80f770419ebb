package control

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// ID names a control. Only this package can make an ID or a Rule, so a misspelt one does not compile.
type ID struct{ name string }

func (id ID) String() string { return id.name }

// Compare orders IDs by their names.
func (id ID) Compare(other ID) int { return strings.Compare(id.name, other.name) }

// Rule is one way in which one control can fail. Each is declared in its control's file.
type Rule struct {
	control ID
	name    string
}

func (id ID) rule(name string) Rule { return Rule{id, name} }

// Control returns the control that the rule belongs to.
func (r Rule) Control() ID { return r.control }

// Name returns what a finding calls the rule.
func (r Rule) Name() string { return r.name }

func (r Rule) String() string { return r.control.name + "/" + r.name }

// MarshalText gives CONTROL/RULE.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// RuleOf returns the rule that one of a control's findings breaks.
func RuleOf(control string, finding verdict.Finding) Rule { return Rule{ID{control}, finding.Rule} }

// BrokenIn reports whether the subject has a finding under the rule.
func (r Rule) BrokenIn(subject *verdict.Subject) bool {
	return slices.ContainsFunc(subject.Control(r.control.name).Findings, func(finding verdict.Finding) bool {
		return finding.Rule == r.name
	})
}

// Found returns the finding under this rule and its control.
func (r Rule) Found(finding verdict.Finding) verdict.Consequence {
	finding.Rule = r.name
	return verdict.Consequence{Control: r.control.name, Finding: finding}
}

// Follows returns a finding that follows from another control's, and so outlives a waiver of that one.
func (r Rule) Follows(result verdict.Result, message string, about ...string) []verdict.Consequence {
	return []verdict.Consequence{r.Found(verdict.Finding{
		Result: result, Message: message, About: about,
		Fix: "remove the setting; or, once this is reviewed too, add a waiver for " + r.control.name,
	})}
}

// Shared is a rule that several controls have.
type Shared struct{ name string }

// The shared rules.
var (
	Unbounded  = Shared{"unbounded"}
	AboveClass = Shared{"above-class"}
	// These lose every cgroup limit at once.
	CgroupsIgnored = Shared{"cgroups-ignored"}
	CgroupChosen   = Shared{"cgroup-chosen"}
	RawCgroupFiles = Shared{"raw-cgroup-files"}
	Systemd        = Shared{"systemd"}
	// These are about what a file does not show.
	Elsewhere   = Shared{"elsewhere"}
	Unmodelled  = Shared{"unmodelled"}
	Variable    = Shared{"variable"}
	Unread      = Shared{"unread"}
	NoSuchField = Shared{"no-such-field"}
	Claims      = Shared{"claims"}
	Knative     = Shared{"knative"}
	// These are about a sandbox that is running.
	Lost     = Shared{"lost"}
	Unjailed = Shared{"unjailed"}
	Exec     = Shared{"exec"}
)

// Of returns the rule of one control.
func (s Shared) Of(id ID) Rule { return id.rule(s.name) }

// Name returns what a finding calls the rule.
func (s Shared) Name() string { return s.name }

// AnyRule is a Rule or a Shared, in a place where the control is known.
type AnyRule interface{ Name() string }
