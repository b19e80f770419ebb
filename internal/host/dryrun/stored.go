package dryrun

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// stored is what the cluster has under the name of the class's own policy.
type stored struct {
	name string
	// doubt is empty only if that is the policy which we would print, and the server is seen to apply such policies.
	doubt      string
	neighbours []string
	// stale is set if it was printed for other values. It may then allow what the class has given up, such as one
	// path, and no edit would guess that.
	stale *verdict.Finding
}

func (t *trial) readStored(ctx context.Context) (stored, error) {
	if t.Placement.Class == nil {
		return stored{doubt: "with no class there is no policy of sandvet's to compare"}, nil
	}
	candidates := []kubernetes.Admission{t.Placement.Policy(t.Now, t.cluster)}
	if len(t.base.OpenLabels) == 0 { // no other NetworkPolicy of the cluster allows traffic
		candidates = append(candidates, t.Placement.Policy(t.Now))
	}
	found := stored{name: candidates[0].Name()}
	var objects []*document.Node
	for _, plural := range []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"} {
		resource := kubeapi.Resource{Version: "admissionregistration.k8s.io/v1", Plural: plural}
		object, err := t.Client.Get(ctx, resource, found.name, nil)
		if isMissingRight(err, resource, "get") {
			found.doubt = verdict.FindingOf(err).Message
			return found, nil
		} else if err != nil {
			return found, err
		}
		objects = append(objects, object)
	}
	found.neighbours = kubernetes.NeighboursIn(objects[0])
	if candidates[0].IsNewerThan(objects[0]) {
		found.stale = &verdict.Finding{
			Rule: "stale-policy", Fix: t.Fix, Position: t.Pod.Workload.Position,
			Message: "the policy " + found.name + " was printed for other values or waivers than the class has now",
		}
	}
	if !slices.ContainsFunc(candidates, func(p kubernetes.Admission) bool {
		return p.IsStored(objects[0], objects[1])
	}) {
		found.doubt = "the cluster does not have the policy " + found.name + " as sandvet prints it"
		return found, nil
	}
	// A server can store policies and have their plugin turned off.
	for _, edit := range podedit.All {
		if edit.Route != podedit.Create {
			continue
		}
		if probe, err := t.try(ctx, edit); err != nil || strings.HasPrefix(probe.By, policyKind+" ") {
			return found, err
		}
	}
	found.doubt = "the policy " + found.name + " is stored, but was not seen to refuse anything"
	return found, nil
}

// byReading answers for an edit that could not be sent. It holds only if the cluster has our own policy, to the letter:
// our tests send each such edit to that policy on a real API server.
func (t *trial) byReading(edit podedit.Edit, obstacle string) (verdict.Mutation, error) {
	if t.stored.doubt != "" {
		return inconclusive(edit, "it needs a Pod to change: "+obstacle+"; and "+t.stored.doubt,
			"check again while a Pod of the class exists (one with `schedulingGates` never starts), "+
				"or apply sandvet's own policy"), nil
	}
	base := *t.base
	base.Pod = base.Returned
	pods := t.hostilePods(edit, &base)
	if len(pods) == 0 {
		return inconclusive(edit, "the Pod that came back has nothing of the kind to change",
			"look for a webhook that takes the Pod's labels away"), nil
	}
	return worstOf(pods, func(pod podedit.Pod) (verdict.Mutation, error) {
		result, err := t.acceptedAs(edit, pod.JSON())
		if err != nil {
			return verdict.Mutation{}, err
		}
		if result.Cluster == verdict.Accepted && !result.Waived {
			result = resultFor(edit, verdict.Refused, "")
			result.By = policyKind + " " + t.stored.name
		}
		if result.Denied {
			result.Unsent, result.Message = true, "it was not sent, since "+obstacle
		}
		return result, nil
	})
}

// notes say what the results rest on.
func (t *trial) notes(results []verdict.Mutation) (notes []string) {
	unsent := slices.DeleteFunc(slices.Clone(results), func(result verdict.Mutation) bool { return !result.Unsent })
	if len(unsent) > 0 {
		notes = append(notes, fmt.Sprintf(
			"Of the edits that change a Pod which exists, %d are credited only since the policy %s is the one that "+
				"sandvet prints, and is in force. The first is %s: %s.",
			len(unsent), t.stored.name, unsent[0].ID, unsent[0].Message))
	} else if t.existing.name != "" {
		notes = append(notes, "Updates, resizes and ephemeral containers were tried on the Pod "+t.existing.name+".")
	}
	leftOut := idsOf(slices.DeleteFunc(slices.Clone(results), func(r verdict.Mutation) bool { return !isLeftOut(r) }))
	if len(leftOut) > 0 && t.Placement.Class == nil {
		notes = append(notes, fmt.Sprintf("With no class there are no ceilings, so %d edits were left out.",
			len(leftOut)))
	} else if len(leftOut) > 0 {
		notes = append(notes, "These edits break nothing here, and were left out: "+strings.Join(leftOut, ", ")+".")
	}
	if others := t.Placement.Neighbours; len(others) > 0 {
		notes = append(notes, fmt.Sprintf("Whoever may create Pods here can also label one as %s, and get that class.",
			strings.Join(others, " or ")))
	}
	return notes
}
