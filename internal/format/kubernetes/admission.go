package kubernetes

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"text/template"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Admission is all that one class's ValidatingAdmissionPolicy in one namespace is made from. That has the API server
// refuse each Pod that `check` would fail.
type Admission struct {
	Class     *spec.Class
	Namespace string
	// Neighbours are the values of ClassLabel whose Pods are left to their own policies.
	Neighbours     []string
	RuntimeClasses []string
	// Governing are the NetworkPolicies of which a Pod must keep one for each direction. It may join none of Opening.
	Governing, Opening []NetworkPolicy
	// Swaps is true where the nodes are known to give Pods swap.
	Swaps bool
	// Waived is what the class's own Pods are let off. The policy lets that through, and nothing like it.
	Waived []Exception
}

// Exception is one waived finding.
type Exception struct {
	Check control.Rule
	// About is as in verdict.Finding.
	About []string
	// Spec is that of the Pod which has it.
	Spec *document.Node `json:"-"`
}

// Name is that of the policy, and of its binding. Neither is in a namespace, so the name says which it is for.
func (p Admission) Name() string { return "sandvet-" + format.NameOf(p.Class) + "." + p.Namespace }

const valuesAnnotation = "sandvet-values"

// Values is a digest of what the policy allows. It leaves out the rules' wording, and what the edits can find out.
func (p Admission) Values() string {
	class := p.Class
	_, image := spec.SplitImage(class.Image)
	values, _ := json.Marshal([]any{ // plain data
		image, class.Manifests, class.Env, class.Writable, class.Limits.CPU, class.Limits.Memory, class.Limits.Wall,
		p.RuntimeClasses, p.Waived, class.Probe,
	})
	return spec.DigestOf(values)
}

// IsNewerThan reports whether a cluster's policy was printed for other Values.
func (p Admission) IsNewerThan(storedPolicy *document.Node) bool {
	theirs := storedPolicy.Get("metadata", "annotations", valuesAnnotation)
	return theirs != nil && theirs.Text != p.Values()
}

//go:embed admission.tmpl
var admissionText string

// A profile's text reaches CEL only through quote, which leaves printable ASCII on one line, and YAML only through
// that, document.Quote or safetext.Line.
var admissionTemplate = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": document.Quote, "line": safetext.Line, "list": list,
	"indented": func(text string) string { return "|-\n        " + strings.ReplaceAll(text, "\n", "\n        ") },
}).Parse(admissionText))

// YAML returns the policy and its binding.
func (p Admission) YAML() []byte {
	var validations []named
	for _, each := range p.rules() {
		if expression := each.expression(p.Waived); expression != "" {
			validations = append(validations, named{each.checks[0].Control().String() + ": " + each.says, expression})
		}
	}
	var printed bytes.Buffer
	err := admissionTemplate.Execute(&printed, map[string]any{
		"Policy": p, "Annotation": valuesAnnotation,
		"Label": quote(ClassLabel), "Variables": p.variables(), "Validations": validations,
	})
	if err != nil {
		panic("the policy's template fits its data: " + err.Error())
	}
	return printed.Bytes()
}

// Objects returns the same as a tree each.
func (p Admission) Objects() (policy, binding *document.Node) {
	roots, err := document.ParseAll(p.Name(), string(p.YAML()))
	if err != nil {
		panic("a policy is YAML: " + err.Error())
	}
	return roots[0], roots[1]
}

// IsStored reports whether a cluster's policy and binding are these. Further validations only refuse more.
func (p Admission) IsStored(storedPolicy, storedBinding *document.Node) bool {
	same := func(a, b *document.Node) bool {
		return a != nil && b != nil && len(document.Differences(a, b)) == 0
	}
	policy, binding := p.Objects()
	ours, theirs := policy.Get("spec"), storedPolicy.Get("spec")
	differs := func(entry document.Entry) bool {
		return entry.Key.Text != "validations" && !same(entry.Value, theirs.Get(entry.Key.Text))
	}
	missing := func(rule *document.Node) bool {
		return format.Named(theirs.Get("validations").Elements(), rule.Get("expression").Text, "expression") == nil
	}
	return same(binding.Get("spec"), storedBinding.Get("spec")) && len(ours.Fields()) == len(theirs.Fields()) &&
		!slices.ContainsFunc(ours.Fields(), differs) && !slices.ContainsFunc(ours.Get("validations").Items, missing)
}

// NeighboursIn returns the labels that a cluster's policy leaves to others, which may be of classes that are long gone.
func NeighboursIn(storedPolicy *document.Node) (labels []string) {
	condition := format.Named(storedPolicy.Get("spec", "matchConditions").Elements(), "not-of-another-class", "name")
	_, listed, _ := strings.Cut(condition.Get("expression").String(), " in [")
	return strings.FieldsFunc(listed, func(char rune) bool { return strings.ContainsRune("', ])\n", char) })
}

// rules goes in the order of the controls.
func (p Admission) rules() []rule {
	return slices.Concat(p.runtimeRules(), userRules, privilegeRules, namespaceRules, p.networkRules(), mountRules,
		[]rule{terminationLogRule, annotationRule(control.Mounts)}, p.socketRules(), secretRules, p.limitRules(),
		p.deadlineRules())
}
