package dryrun

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// existing is a Pod of the class that is in the cluster. A resize, an ephemeral container or any other update reaches
// admission only for a Pod that exists, and we store none.
type existing struct {
	name string
	base *podedit.Base
	// lacking says why there is none.
	lacking string
}

// findExisting takes only a Pod that holds the controls. Any other could be refused for what it already is.
func (t *trial) findExisting(ctx context.Context) (existing, error) {
	const page, mostPages = "100", 10
	query := url.Values{"limit": {page}, "fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"}}
	for range mostPages {
		list, err := t.Client.Get(ctx, t.resource("v1", "pods"), "", query)
		if isMissingRight(err, t.resource("v1", "pods"), "list") {
			return existing{lacking: verdict.FindingOf(err).Message}, nil
		} else if err != nil {
			return existing{}, err
		}
		for _, item := range list.Get("items").Elements() {
			if found, is := t.asExisting(item); is {
				return found, nil
			}
		}
		query.Set("continue", list.Get("metadata", "continue").String())
		if query.Get("continue") == "" {
			break
		}
	}
	return existing{lacking: "the namespace has no Pod that meets the class"}, nil
}

func (t *trial) asExisting(item *document.Node) (existing, bool) {
	fields, _ := item.Plain().(map[string]any)
	whole := map[string]any{"apiVersion": "v1", "kind": "Pod"}
	maps.Copy(whole, fields)
	data, _ := json.Marshal(whole) // it was made of JSON
	subject, err := t.judge(data)
	pod, _ := podedit.Decode(data)
	if err != nil || len(objecting(subject)) > 0 || item.Get("metadata", "deletionTimestamp").IsSet() ||
		!pod.IsLabelledLike(t.base.Pod, append(slices.Clone(t.selectedLabels), kubernetes.ClassLabel)) {
		return existing{}, false
	}
	t.private = append(t.private, pod.Private()...)
	base := *t.base
	base.Pod, base.Returned = pod, pod
	return existing{name: item.Get("metadata", "name").String(), base: &base}, true
}

func (t *trial) tryOnExisting(ctx context.Context, edit podedit.Edit) (verdict.Mutation, error) {
	if t.existing.base == nil {
		return t.byReading(edit, t.existing.lacking)
	}
	pods := t.hostilePods(edit, t.existing.base)
	if len(pods) == 0 {
		return t.byReading(edit, "the Pod "+t.existing.name+" has nothing to edit")
	}
	return worstOf(pods, func(pod podedit.Pod) (verdict.Mutation, error) {
		patch, err := jsonpatch.CreateMergePatch(t.existing.base.Pod.JSON(), pod.JSON())
		if err != nil {
			return verdict.Mutation{}, err
		}
		response, err := t.send(ctx, patch, edit.Route, "Ignore")
		if err != nil {
			return verdict.Mutation{}, err
		}
		switch refused := refusalOf(response); {
		case response.OK():
		case refused.cause == causeRight:
			return t.byReading(edit, t.resource("v1", string(edit.Route)).MissingRight("patch").Problem)
		case refused.cause == causeGone || refused.cause == causeSchema:
			return t.byReading(edit, "the Pod "+t.existing.name+" cannot take it: "+t.clean(refused.said))
		}
		return t.resultOf(edit, response)
	})
}

func isMissingRight(err error, resource kubeapi.Resource, verb string) bool {
	known, is := errors.AsType[*verdict.Error](err)
	return is && *known == *resource.MissingRight(verb)
}
