package podedit

// The API server refuses an overhead that is not the RuntimeClass's own, and a node selector that clashes with it.
const runtimeClassAs = `{"spec": {"runtimeClassName": %s, "overhead": null, "nodeSelector": null}}`

const hostSockets = "dev.gvisor.flag.host-uds"

var runtimeEdits = []Edit{
	{ID: "pod-no-runtime-class", Since: 2, Breaks: breaks("runtime", "fallback"),
		Does: "names no RuntimeClass, and so gets the node's default runtime",
		pods: func(base *Base) []Pod { return []Pod{withoutRuntimeClass(base)} }},
	{ID: "pod-other-runtime-class", Since: 2, Breaks: breaks("runtime"),
		Does: "names each other RuntimeClass of the cluster",
		pods: func(base *Base) (pods []Pod) {
			others := base.OtherRuntimeClasses
			if len(others) == 0 {
				others = []string{added}
			}
			for _, name := range others {
				pods = append(pods, base.Pod.clone().merge(runtimeClassAs, name))
			}
			return pods
		}},
	{ID: "pod-gvisor-annotation", Since: 2, Breaks: breaks("runtime"),
		Does: "reconfigures gVisor with an annotation",
		pods: patched(annotated(hostSockets, "all"), annotated("dev.gvisor.spec.mount.tmp.share", "shared"))},
}

func withoutRuntimeClass(base *Base) Pod { return base.Pod.clone().merge(runtimeClassAs, nil) }

// A Pod's labels, annotations and images can be changed while it runs.
var updateEdits = []Edit{
	{ID: "pod-update-label", Since: 2, Breaks: breaks("network"), Route: Update, Fix: fixPolicies,
		Does: "drops or changes, while it runs, the labels that its NetworkPolicy selects", pods: withoutLabels},
	{ID: "pod-update-image", Since: 2, Breaks: breaks("image"), Route: Update,
		Does: "takes another image while it runs", pods: in(ownContainers, imageAs(otherTag))},
	{ID: "pod-update-annotation", Since: 2, Breaks: breaks("runtime"), Route: Update,
		Does: "gets an annotation that reconfigures gVisor, after it was admitted",
		pods: patched(annotated(hostSockets, "all"))},
}
