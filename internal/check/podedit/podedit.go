// Package podedit holds the hostile edits that are sent to a cluster, which must refuse each one. A mutation tests our
// controls on a launch spec; these test somebody else's admission, so each gives Pods that the API server finds valid.
//
// An edit breaks one rule and no other, as narrowly as it can. Otherwise a refusal for the second would hide that
// nothing guards the first. Start with All.
package podedit

import (
	"slices"

	"github.com/sandvet/sandvet/internal/spec"
)

// Edit is one hostile change to a Pod that passes.
type Edit struct {
	ID string
	// Since is the first revision of the catalogue that has the edit.
	Since int
	// Does completes "The Pod".
	Does string
	// Breaks is written down and never computed. It lists the controls that object to each of the Pods.
	Breaks []string
	Route  Route
	// IsRepeat marks one that makes an earlier edit again, in another kind of container.
	IsRepeat bool
	// Fix, if set, is what to do beyond applying the class's policy.
	Fix string

	// ofClass marks an edit that only a class's own values make hostile.
	ofClass bool
	pods    func(base *Base) []Pod
}

// Route is the request that carries an edit.
type Route string

// The routes. All but Create change a Pod that exists.
const (
	Create    Route = ""
	Update    Route = "pods"
	Resize    Route = "pods/resize"
	Ephemeral Route = "pods/ephemeralcontainers"
)

// Base is what edits start from.
type Base struct {
	// Pod is as its owner would send it, and Returned has the cluster's defaults and overhead.
	Pod, Returned Pod
	// Class may be nil.
	Class *spec.Class
	// OtherRuntimeClasses are those of the cluster that have another handler.
	OtherRuntimeClasses []string
	// Accounts are the ServiceAccounts whose token a Pod gets unless it says no.
	Accounts []string
	// Unselected has a merge patch of the labels for each way to get out of a NetworkPolicy that selects the Pod.
	Unselected []map[string]any
	// OpenLabels has a merge patch of the labels for each NetworkPolicy that allows traffic.
	OpenLabels []map[string]any
	// OtherClasses has a merge patch of the labels for each other class that the Pod could claim to be of.
	OtherClasses []map[string]any
	// Swaps is true where the nodes are known to give Pods swap.
	Swaps bool
}

// Pods returns each way to make the edit, all of which must be refused. With none, the edit does not apply.
func (e Edit) Pods(base *Base) []Pod {
	if e.ofClass && base.Class == nil {
		return nil
	}
	return e.pods(base)
}

// All lists every edit, in report order.
var All = slices.Concat(plainEdits, disguisedEdits(), updateEdits)

var plainEdits = slices.Concat(runtimeEdits, containerEdits(), isolationEdits, volumeEdits, limitEdits())

// IDs lists the edits' IDs.
func IDs() []string {
	ids := make([]string, len(All))
	for i, edit := range All {
		ids[i] = edit.ID
	}
	return ids
}

// Find returns the edit with this ID.
func Find(id string) (Edit, bool) {
	if i := slices.Index(IDs(), id); i >= 0 {
		return All[i], true
	}
	return Edit{}, false
}

func breaks(controls ...string) []string { return controls }

// patched gives a Pod for each JSON merge patch.
func patched(patches ...string) func(*Base) []Pod {
	return func(base *Base) (pods []Pod) {
		for _, patch := range patches {
			pods = append(pods, base.Pod.clone().merge(patch))
		}
		return pods
	}
}

// changed gives a Pod for each change.
func changed(changes ...func(Pod, *Base)) func(*Base) []Pod {
	return func(base *Base) (pods []Pod) {
		for _, change := range changes {
			pod := base.Pod.clone()
			change(pod, base)
			pods = append(pods, pod)
		}
		return pods
	}
}

func inSpec(fields string) string { return `{"spec": ` + fields + `}` }

func annotated(key, value string) string {
	return `{"metadata": {"annotations": {"` + key + `": "` + value + `"}}}`
}
