package kubernetes

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// marks returns an object's labels and annotations.
func (o object) marks() []document.Entry {
	return slices.Concat(o.Get("metadata", "labels").Fields(), o.Get("metadata", "annotations").Fields())
}

func isHook(mark document.Entry) bool { return format.HookedBy(mark.Key.Text, mark.Value.Text) != nil }

// optOuts has the key with which a Pod turns off what its namespace asks for.
var optOuts = map[string]string{
	"istio-injection": "sidecar.istio.io/inject", "istio.io/rev": "sidecar.istio.io/inject",
	"linkerd.io/inject": "linkerd.io/inject", "kuma.io/sidecar-injection": "kuma.io/sidecar-injection",
}

// hooks is for what a webhook adds for the Pod's labels, its ServiceAccount or its namespace.
func (d podDraft) hooks() {
	own, namespace := d.pod.metadata, d.pod.owner.namespace()
	marks := slices.Clip(own.Get("labels").Fields())
	for _, holder := range slices.Concat(d.cluster.accounts[accountKey(namespace, d.pod.account())],
		d.cluster.namespaces[namespace]) {
		marks = append(marks, holder.marks()...)
	}
	skipped := strings.Split(own.Get("annotations", "eks.amazonaws.com/skip-containers").String(), ",")
	for _, mark := range marks {
		key := mark.Key.Text
		optOut := format.FirstSet(own.Get("labels", optOuts[key]), own.Get("annotations", optOuts[key]))
		if optOuts[key] != "" && slices.Contains(format.HooksOff, optOut.String()) ||
			key == "eks.amazonaws.com/role-arn" && d.Name != "" && slices.Contains(skipped, d.Name) {
			continue
		}
		for _, id := range format.HookedBy(key, mark.Value.Text) {
			d.Unmodelled(id, key, mark.Key.Position)
		}
	}
}

func annotationRule(id control.ID) rule {
	hook := format.Hooks[slices.IndexFunc(format.Hooks, func(hook format.Hook) bool { return hook.Control == id })]
	return rule{
		checks: of(control.Unmodelled.Of(id)), says: "no annotation may ask the runtime or a plugin for more",
		loops: over(annotations), excuses: sameName("k"),
		holds: "variables.annotations[k] in " + list(format.HooksOff) + " ||\n!k.matches(" + quote(hook.Keys.String()) +
			")",
	}
}
