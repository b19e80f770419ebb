package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
)

// NetworkPolicy is what one does to the Pods that it selects.
type NetworkPolicy struct {
	// Selector is empty for one that selects every Pod.
	Selector []Requirement
	// Governs lists the Directions in which it denies whatever no policy allows. Opens is true if it allows something.
	Governs []string
	Opens   bool
}

// Requirement is one part of a label selector. Operator is In, NotIn, Exists or DoesNotExist.
type Requirement struct {
	Key, Operator string
	Values        []string
}

// policy is a NetworkPolicy among the files.
type policy struct {
	NetworkPolicy
	object
	// isReplaced is true once a later one has its name.
	isReplaced bool
}

// policies are filed by what they do, so that a Pod can stop looking once it has its answer.
type policies struct {
	all     []*policy
	byKey   map[string]*policy
	closing [2]selectorIndex[*policy]
	opening selectorIndex[*policy]
}

func (x *policies) add(o object) {
	spec := o.Get("spec")
	hasRules := func(direction string) bool { return !isEmptyList(spec.Get(strings.ToLower(direction))) }
	added := &policy{object: o, NetworkPolicy: NetworkPolicy{
		Selector: requirementsOf(spec.Get("podSelector")), Governs: governedBy(spec),
		Opens: slices.ContainsFunc(governedBy(spec), hasRules),
	}}
	if x.byKey == nil {
		x.byKey = map[string]*policy{}
	} else if earlier := x.byKey[o.key()]; earlier != nil {
		earlier.isReplaced = true
	}
	x.byKey[o.key()], x.all = added, append(x.all, added)
	for i, direction := range Directions {
		if slices.Contains(added.Governs, direction) {
			x.closing[i].add(cmp.Or(o.namespace(), "default"), added.Selector, added)
		}
	}
	if added.Opens {
		x.opening.add(o.namespace(), added.Selector, added)
	}
}

func isEmptyList(node *document.Node) bool {
	return !node.IsSet() || node.Kind == document.List && len(node.Items) == 0
}

// NetworkPolicies returns those that are in a namespace, or name none.
func (c *Cluster) NetworkPolicies(namespace string) (found []NetworkPolicy) {
	for _, each := range c.policies.all {
		if theirs := each.namespace(); theirs == "" || theirs == namespace {
			found = append(found, each.NetworkPolicy)
		}
	}
	return found
}

func exactly(labels *document.Node) (all []Requirement) {
	for _, label := range labels.Fields() {
		all = append(all, Requirement{label.Key.Text, "In", []string{label.Value.Text}})
	}
	return all
}

func requirementsOf(selector *document.Node) []Requirement {
	all := exactly(selector.Get("matchLabels"))
	for _, expression := range selector.Get("matchExpressions").Elements() {
		each := Requirement{Key: expression.Get("key").String(), Operator: expression.Get("operator").String()}
		for _, value := range expression.Get("values").Elements() {
			each.Values = append(each.Values, value.Text)
		}
		all = append(all, each)
	}
	// A file and the API server give the same selector in different orders.
	slices.SortStableFunc(all, func(a, b Requirement) int { return strings.Compare(a.Key, b.Key) })
	return all
}

// holds takes the Pod's label, or nil where it has none.
func (r Requirement) holds(have *document.Node) bool {
	listed := have != nil && slices.Contains(r.Values, have.Text)
	return r.Operator == "In" && listed || r.Operator == "NotIn" && !listed ||
		r.Operator == "Exists" && have != nil || r.Operator == "DoesNotExist" && have == nil
}

// Labels returns a merge patch that makes the policy select a Pod.
func (p NetworkPolicy) Labels() map[string]any {
	patch := map[string]any{}
	for _, each := range p.Selector {
		var value any
		if each.Operator == "In" || each.Operator == "Exists" {
			value = append(slices.Clone(each.Values), "sandvet")[0]
		}
		if patch[each.Key] == nil || each.Operator == "In" {
			patch[each.Key] = value
		}
	}
	return patch
}

// Escapes returns a merge patch of the labels for each way to be no longer selected.
func (p NetworkPolicy) Escapes() (patches []map[string]any) {
	for _, each := range p.Selector {
		values := map[string][]any{"In": {nil, "sandvet"}, "Exists": {nil}, "DoesNotExist": {"sandvet"}}[each.Operator]
		if each.Operator == "NotIn" {
			for _, value := range each.Values {
				values = append(values, value)
			}
		}
		for _, value := range values {
			patches = append(patches, map[string]any{each.Key: value})
		}
	}
	return patches
}

// Selects reports whether the policy applies to a workload's Pod as it is written.
func (p NetworkPolicy) Selects(source *Source) bool {
	return allHold(p.Selector, source.pod.metadata.Get("labels"))
}

func allHold(selector []Requirement, labels *document.Node) bool {
	return !slices.ContainsFunc(selector, func(r Requirement) bool { return !r.holds(labels.Get(r.Key)) })
}

// Labels returns a selector that asks for every label of the Pod.
func (s *Source) Labels() []Requirement { return exactly(s.pod.metadata.Get("labels")) }
