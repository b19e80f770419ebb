package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

// limits gives each container the Pod's. Under gVisor there is one sandbox for all of them, and only its cgroup counts.
func (d podDraft) limits() {
	resources := d.OCI.Linux.Resources
	quota := d.sandboxLimit(control.CPU, format.CPUField, spec.CPUPeriod)
	resources.CPU = &specs.LinuxCPU{Quota: &quota}
	memory := d.sandboxLimit(control.Memory, format.MemoryField, 1)
	resources.Memory = &specs.LinuxMemory{Limit: &memory, Swap: &memory}
	// The kubelet gives swap only to a container that asks for less memory than its limit.
	if swap := d.cluster.swapSetting(); swap != nil && d.requestsLessMemory() {
		d.Fail(control.MemorySwap, swap.Position, "the kubelet adds swap on top of the memory limit")
	}
	d.hugePages(d.pod.spec)
	d.hugePages(d.container)
	for _, kubelet := range d.cluster.kubelets {
		if enforced, isSet := d.flag(kubelet.Get("cpuCFSQuota")); isSet && !enforced {
			d.Fail(control.CgroupsIgnored.Of(control.CPU), kubelet.Get("cpuCFSQuota").Position,
				"with cpuCFSQuota off, the kubelet accepts a CPU limit and sets nothing")
		}
	}
	d.pids()
}

func (d podDraft) requestsLessMemory() bool {
	return slices.ContainsFunc(d.pod.containers, func(container *document.Node) bool {
		request := container.Get("resources", "requests", "memory")
		if !container.Get("resources", "limits", "memory").IsSet() {
			request = format.FirstSet(request, d.fromLimitRange("memory", "defaultRequest"))
		}
		return request.IsSet() && d.quantity(request, 1) < d.quantity(d.limitOf(container, control.Memory), 1)
	})
}

// limitOf returns a container's own limit, or else the one that its namespace gives it.
func (d podDraft) limitOf(container *document.Node, id control.ID) *document.Node {
	resource := id.String()
	if own := container.Get("resources", "limits", resource); own.IsSet() {
		return own
	}
	given := d.fromLimitRange(resource, "default", "max")
	if given != nil {
		d.Note(id, "the limit is a LimitRange's, which must be there before the Pod is made")
	}
	return given
}

// fromLimitRange returns the first of these keys that is set. Which of several ranges applies is not defined, so it
// takes the loosest.
func (d podDraft) fromLimitRange(resource string, keys ...string) (loosest *document.Node) {
	amount := func(node *document.Node) int64 { return new(values).quantity(node, 1000) }
	for _, limitRange := range d.cluster.limitRanges[cmp.Or(d.pod.owner.namespace(), "default")] {
		for _, limit := range limitRange.Get("spec", "limits").Elements() {
			given := format.FirstSet(limit.Get(keys[0], resource), limit.Get(keys[len(keys)-1], resource))
			if given != nil && limit.Get("type").String() == "Container" &&
				d.cluster.goesWith(limitRange, d.pod.owner.Position.File) &&
				(loosest == nil || amount(loosest) > 0 && (amount(given) > amount(loosest) || amount(given) == 0)) {
				loosest = given
			}
		}
	}
	return loosest
}

func (d podDraft) hugePages(holder *document.Node) {
	for _, limit := range holder.Get("resources", "limits").Fields() {
		if strings.HasPrefix(limit.Key.Text, "hugepages-") && !limit.Value.IsZero() {
			d.Unmodelled(control.Memory, limit.Key.Text, limit.Key.Position)
		}
	}
}

// sandboxLimit adds the RuntimeClass's overhead. It is meant for the runtime, but it raises the one cgroup that the
// task is in.
func (d podDraft) sandboxLimit(id control.ID, field string, scale float64) int64 {
	resource, limit := id.String(), d.podLimit(id, field, scale)
	if limit == 0 {
		return 0
	}
	return limit + max(d.quantity(d.pod.spec.Get("overhead", resource), scale),
		d.cluster.overhead(d.pod.spec.Get("runtimeClassName").String(), resource, scale))
}

// podLimit is the sum of what runs together, or an init container's if that is more. With one that has none, it is 0.
func (d podDraft) podLimit(id control.ID, field string, scale float64) int64 {
	resource := id.String()
	if own := d.pod.spec.Get("resources", "limits", resource); own.IsSet() {
		d.Place(field, own.Position)
		if d.cluster.namespace == "" {
			d.Note(id, "the Pod's own `resources` override its containers' limits, "+
				"but before Kubernetes 1.34 they are dropped unless PodLevelResources is on")
		}
		return d.quantity(own, scale)
	}
	var together, sidecars, alone int64
	inits := d.pod.spec.Get("initContainers").Elements()
	for i, container := range slices.Concat(inits, d.pod.spec.Get("containers").Elements()) {
		given := d.limitOf(container, id)
		limit := d.quantity(given, scale)
		d.Place(field, positionIn(given, container.Get("resources"), container))
		switch {
		case limit == 0 && len(d.pod.containers) > 1:
			name := container.Get("name").String()
			d.Fail(control.Unbounded.Of(id), d.PlaceOf(field),
				"the container "+name+" has no "+resource+
					" limit, and under gVisor that leaves the whole Pod with none")
			d.OverrideField(id, field)
			return 0
		case limit == 0:
			return 0
		case i >= len(inits):
			together += limit
		case container.Get("restartPolicy").String() == "Always":
			sidecars += limit
		default:
			alone = max(alone, sidecars+limit)
		}
	}
	return max(together+sidecars, alone)
}

// pids goes by the loosest kubelet.
func (d podDraft) pids() {
	if measured := d.cluster.measuredPids; measured != nil {
		d.OCI.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(*measured)}
		return
	} else if len(d.cluster.kubelets) == 0 {
		d.Elsewhere(control.Pids, "a Pod cannot limit its processes: the kubelet does", format.PidsField)
		return
	}
	var loosest int64
	for _, kubelet := range d.cluster.kubelets {
		limit := d.integer(kubelet.Get("podPidsLimit"))
		if limit <= 0 || limit > loosest {
			loosest = limit
			d.Place(format.PidsField, positionIn(kubelet.Get("podPidsLimit"), kubelet))
		}
		if limit <= 0 {
			break
		}
	}
	d.OCI.Linux.Resources.Pids = &specs.LinuxPids{Limit: &loosest}
}
