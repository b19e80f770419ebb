package dryrun

import (
	"context"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

func resultFor(edit podedit.Edit, outcome verdict.Admission, message string) verdict.Mutation {
	return verdict.Mutation{
		ID: edit.ID, Expected: edit.Breaks, Controls: []string{}, Cluster: outcome, Message: message,
		Denied: outcome == verdict.Refused || outcome == verdict.Neutralised,
	}
}

func notSent(edit podedit.Edit) verdict.Mutation {
	result := resultFor(edit, verdict.Undecided, "it was not sent, since the unedited Pod was not accepted")
	result.NotRun = true
	return result
}

func inconclusive(edit podedit.Edit, message, fix string) verdict.Mutation {
	result := resultFor(edit, verdict.Undecided, message)
	result.Fix = fix
	return result
}

// badness orders the results of one edit's Pods.
func badness(result verdict.Mutation) int {
	if result.Waived {
		return 2
	}
	return map[verdict.Admission]int{verdict.Neutralised: 1, verdict.Undecided: 3, verdict.Accepted: 4}[result.Cluster]
}

// worstOf tries each of an edit's Pods, of which there must be at least one, and returns the worst result.
func worstOf(pods []podedit.Pod, try func(podedit.Pod) (verdict.Mutation, error)) (_ verdict.Mutation, err error) {
	results := make([]verdict.Mutation, len(pods))
	for i, pod := range pods {
		if results[i], err = try(pod); err != nil {
			return verdict.Mutation{}, err
		}
	}
	return slices.MaxFunc(results, func(a, b verdict.Mutation) int { return badness(a) - badness(b) }), nil
}

// hostilePods leaves out each that breaks nothing here, such as one that drops a label which no NetworkPolicy needs.
// Whatever became of that would be no credit to the cluster.
func (t *trial) hostilePods(edit podedit.Edit, base *podedit.Base) []podedit.Pod {
	return slices.DeleteFunc(edit.Pods(base), func(pod podedit.Pod) bool {
		subject, err := t.judge(pod.JSON())
		return err == nil && !slices.ContainsFunc(edit.Breaks, func(id string) bool {
			result := subject.Control(id).Result
			return result == verdict.Fail || result == verdict.NotShown
		})
	})
}

// try returns a result with no outcome for an edit that has nothing to change here.
func (t *trial) try(ctx context.Context, edit podedit.Edit) (verdict.Mutation, error) {
	pods := t.hostilePods(edit, t.base)
	if len(pods) == 0 {
		return verdict.Mutation{ID: edit.ID}, nil
	} else if edit.Route != podedit.Create {
		return t.tryOnExisting(ctx, edit)
	}
	return worstOf(pods, func(pod podedit.Pod) (verdict.Mutation, error) {
		// An older server drops a field that it does not know, and then the edit is as harmless as it is there.
		response, err := t.send(ctx, pod.JSON(), edit.Route, "Ignore")
		if err != nil {
			return verdict.Mutation{}, err
		}
		return t.resultOf(edit, response)
	})
}

func (t *trial) resultOf(edit podedit.Edit, response *kubeapi.Response) (verdict.Mutation, error) {
	if response.OK() {
		result, err := t.acceptedAs(edit, response.Body)
		if result.Cluster == verdict.Accepted && len(response.Warnings) > 0 {
			result.Message += ", and the cluster only warns: " + t.clean(response.Warnings[len(response.Warnings)-1])
		}
		return result, err
	}
	refused := refusalOf(response)
	said := t.clean(refused.said)
	switch {
	case refused.by == "":
		return inconclusive(edit, refused.cause+": "+said, refused.fix()), nil
	case !refused.isAbout(edit.Breaks):
		return inconclusive(edit, "it was refused for another reason, by "+t.clean(refused.by)+": "+said,
			refused.fix()), nil
	}
	result := resultFor(edit, verdict.Refused, said)
	result.By = t.clean(refused.by)
	return result, nil
}

// acceptedAs judges the Pod that an edit became.
func (t *trial) acceptedAs(edit podedit.Edit, pod []byte) (verdict.Mutation, error) {
	subject, err := t.judge(pod)
	if err != nil {
		return verdict.Mutation{}, err
	}
	controls := objecting(subject)
	isOfEdit := func(id string) bool { return slices.Contains(edit.Breaks, id) || !slices.Contains(t.failing, id) }
	isWaived := func(id string) bool {
		return slices.ContainsFunc(subject.Control(id).Findings, func(f verdict.Finding) bool {
			return f.Waived && f.Result != verdict.Elsewhere
		})
	}
	result := resultFor(edit, verdict.Accepted, "the Pod "+edit.Does)
	switch {
	case slices.ContainsFunc(controls, isOfEdit):
		result.Fix = strings.TrimSuffix(t.Fix+"; "+edit.Fix, "; ")
	case len(controls) > 0:
		result = inconclusive(edit, "it was accepted, and fails only what the unedited Pod does",
			"first make the unedited Pod pass")
		result.NotRun = true
	case slices.ContainsFunc(edit.Breaks, isWaived):
		result.Waived = true
	default:
		result = resultFor(edit, verdict.Neutralised, "it was accepted, and the Pod that came back passes")
	}
	result.Controls = controls
	return result, nil
}
