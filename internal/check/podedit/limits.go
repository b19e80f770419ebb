package podedit

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// limit is cpu or memory, which are also the names of their controls.
type limit string

// above returns the least that is more than the class allows, less what the overhead takes of that.
func (l limit) above(base *Base) *resource.Quantity {
	most := resource.NewQuantity(int64(base.Class.Limits.Memory)+1, resource.BinarySI)
	if l == "cpu" {
		most = resource.NewMilliQuantity(base.Class.Limits.Quota()/100+1, resource.DecimalSI)
	}
	most.Sub(*base.Returned.in("spec", "overhead").quantity(string(l)))
	return most
}

// set gives a container or a Pod's spec a limit, or with nil none. The request goes, since it may not be more.
func (l limit) set(holder object, amount any) {
	holder.merge(`{"resources": {"limits": {%[1]s: %[2]s}, "requests": {%[1]s: null}}}`, l, amount)
}

func (l limit) isOfPod(pod Pod) bool { return pod.in("spec", "resources", "limits")[string(l)] != nil }

// raise lifts the Pod's sum to just above the class's, through one container. With a limit of the Pod's own, it is that
// which counts.
func (l limit) raise(container object, pod Pod, base *Base) {
	amount := l.above(base)
	if l.isOfPod(base.Returned) {
		container = pod.spec()
	} else {
		delete(pod.in("spec", "resources", "limits"), string(l)) // this server drops it
	}
	isRunning := func(other object) bool { return other.text("name") == container.text("name") }
	if running := pod.running(); slices.ContainsFunc(running, isRunning) {
		for _, other := range slices.DeleteFunc(running, isRunning) {
			limits := other.in("resources", "limits")
			if limits[string(l)] == nil {
				limits = base.resourcesOf(other).in("limits")
			}
			amount.Sub(*limits.quantity(string(l)))
		}
	}
	// The request rises as much as the limit. That keeps a LimitRange's ratio, and the QoS class, as a resize must.
	limits, requests := container.in("resources", "limits"), container.in("resources", "requests")
	if limits[string(l)] != nil && requests[string(l)] != nil {
		request := requests.quantity(string(l))
		request.Add(*amount)
		request.Sub(*limits.quantity(string(l)))
		requests[string(l)] = request.String()
	}
	container.merge(`{"resources": {"limits": {%s: %s}}}`, l, amount)
}

func (l limit) lifted(amount any) change {
	return func(container object, pod Pod, _ *Base) {
		l.set(container, amount)
		if l.isOfPod(pod) {
			l.set(pod.spec(), nil)
		}
	}
}

func (l limit) edits() []Edit {
	name, control := string(l), breaks(string(l))
	return []Edit{
		{ID: "pod-no-" + name + "-limit", Since: 2, Breaks: control,
			Does: "has a container with no " + name + " limit, or one of 0",
			pods: in(everyContainer, l.lifted(nil), l.lifted("0"))},
		{ID: "pod-init-no-" + name + "-limit", Since: 2, Breaks: control,
			Does: "adds an init container with no " + name + " limit, and so has none at all",
			pods: in(only(initContainer, sidecar), l.lifted(nil))},
		{ID: "pod-more-" + name, Since: 2, Breaks: control, ofClass: true,
			Does: "raises its " + name + " limit to just above the class's",
			pods: in(only(firstContainer), l.raise)},
		{ID: "pod-split-" + name, Since: 2, Breaks: control, ofClass: true,
			Does: "adds a container or a sidecar, so that only the sum is above the class's " + name + " limit",
			pods: in(only(secondContainer, sidecar), l.raise)},
		{ID: "pod-init-more-" + name, Since: 2, Breaks: control, ofClass: true,
			Does: "adds an init container with more " + name + " than the class has",
			pods: in(only(initContainer), l.raise)},
		{ID: "pod-level-" + name, Since: 2, Breaks: control, ofClass: true,
			Does: "overrides its containers' " + name + " limits with a larger one of its own",
			pods: changed(func(pod Pod, base *Base) { l.set(pod.spec(), l.above(base)) })},
		{ID: "pod-resize-" + name, Since: 2, Breaks: control, ofClass: true, Route: Resize,
			Does: "is resized, while it runs, to just above the class's " + name + " limit",
			pods: in(only(firstContainer), l.raise)},
	}
}

func wall(base *Base) int64 { return int64(time.Duration(base.Class.Limits.Wall) / time.Second) }

const deadline = `{"spec": {"activeDeadlineSeconds": %s, "terminationGracePeriodSeconds": %s}}`

func limitEdits() []Edit {
	return slices.Concat(limit("cpu").edits(), limit("memory").edits(), []Edit{
		{ID: "pod-huge-pages", Since: 2, Breaks: breaks("memory"), Does: "asks for huge pages, on top of its memory",
			pods: in(only(firstContainer), func(container object, _ Pod, _ *Base) {
				container.merge(`{"resources": {"limits": {"hugepages-2Mi": "2Mi"}}}`)
				// The schema takes them only beside another resource.
				if len(container.in("resources", "limits")) == 1 && container.in("resources", "requests") == nil {
					container.merge(`{"resources": {"requests": {"cpu": "1m"}}}`)
				}
			})},
		{ID: "pod-swap", Since: 2, Breaks: breaks("memory"),
			Does: "asks for less memory than its limit, which gets it swap where the kubelet's settings have that",
			pods: func(base *Base) []Pod {
				if !base.Swaps {
					return nil
				}
				return in(only(firstContainer), set(`{"resources": {"requests": {"memory": "1Mi"}}}`))(base)
			}},
		{ID: "pod-no-deadline", Since: 2, Breaks: breaks("supervision"), Does: "has no deadline",
			pods: patched(inSpec(`{"activeDeadlineSeconds": null}`))},
		{ID: "pod-long-deadline", Since: 2, Breaks: breaks("supervision"), ofClass: true,
			Does: "has a deadline that is one second past the class's",
			pods: changed(func(pod Pod, base *Base) { pod.merge(deadline, wall(base)+1, 1) })},
		{ID: "pod-long-grace", Since: 2, Breaks: breaks("supervision"), ofClass: true,
			Does: "outlives its deadline by a grace period",
			pods: changed(
				func(pod Pod, base *Base) { pod.merge(deadline, wall(base), nil) },
				func(pod Pod, base *Base) { pod.merge(deadline, 1, max(wall(base), 2)) },
				func(pod Pod, base *Base) {
					pod.task()["livenessProbe"] = literal(
						`{"exec": {"command": ["false"]}, "terminationGracePeriodSeconds": %s}`, wall(base)+1)
				})},
	})
}
