package kubernetes

import (
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// policyIndex finds the NetworkPolicies that might select a Pod, without trying each on each.
type policyIndex struct {
	all []packedObject
	// broad holds those that no label narrows, as they were read: every Pod has to look at each.
	broad map[int]object
	// last maps a policy's key to the index of the one that replaces all before it.
	last map[string]int
	// filed has each policy under one label that it needs, or under none: once for its namespace, and once for any.
	filed map[filing][]int
}

type filing struct {
	anyNamespace            bool
	namespace, label, value string
}

func (x *policyIndex) add(policy object) {
	if x.last == nil {
		x.last, x.broad = map[string]int{}, map[int]object{}
	}
	// The rarest label keeps policies apart that all share another.
	under := filing{anyNamespace: true}
	for _, wanted := range policy.Get("spec", "podSelector", "matchLabels").Fields() {
		other := filing{anyNamespace: true, label: wanted.Key.Text, value: wanted.Value.Text}
		if other.label != "" && !addedByController(other.label) &&
			(under.label == "" || len(x.filed[other]) < len(x.filed[under])) {
			under = other
		}
	}
	if under.label == "" && len(x.broad) < mostBroad {
		x.broad[len(x.all)] = policy
	}
	appendUnder(&x.filed, under, len(x.all))
	appendUnder(&x.filed, filing{false, known(policy.namespace()), under.label, under.value}, len(x.all))
	x.last[policy.key()], x.all = len(x.all), append(x.all, policy.pack())
}

const mostBroad = 100

func (x *policyIndex) get(index int) object {
	if policy, isKept := x.broad[index]; isKept {
		return policy
	}
	return x.all[index].unpack()
}

// known returns nothing for a namespace that a variable chooses.
func known(namespace string) string {
	if format.IsVariable(namespace) {
		return ""
	}
	return namespace
}

// candidates returns indices into all, in order. It leaves out only what could not select the Pod.
func (x *policyIndex) candidates(namespace string, labels *document.Node) (indices []int) {
	look := func(label, value string) {
		if known(namespace) == "" {
			indices = append(indices, x.filed[filing{true, "", label, value}]...)
		} else {
			indices = slices.Concat(indices, x.filed[filing{false, namespace, label, value}],
				x.filed[filing{false, "", label, value}])
		}
	}
	look("", "")
	for _, label := range labels.Fields() {
		look(label.Key.Text, label.Value.Text)
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}
