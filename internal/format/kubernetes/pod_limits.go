package kubernetes

import (
	"cmp"
	"fmt"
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

// limit gives one to each container that has none. With a class, those share what the others and the overhead leave.
// The API server refuses a limit below its request.
func (f *podFixer) limit(id control.ID) {
	resource := id.String()
	if !f.LacksLimit(id) || f.spec.Get("resources", "limits", resource).IsSet() {
		return
	}
	scale, unit, whole := 1.0, int64(spec.MiB), int64(f.Values().Limits.Memory)
	text := func(amount int64) string { return format.Size(spec.Size(amount), "Mi") }
	if id == control.CPU {
		scale, unit, whole = 1000, 1, f.Values().Limits.Quota()*1000/spec.CPUPeriod
		text = func(amount int64) string { return fmt.Sprintf(`"%g"`, float64(amount)/scale) }
	}
	all := slices.DeleteFunc(f.eachContainer(), func(c container) bool { return c.list == "ephemeralContainers" })
	limitOf := func(c container) int64 { return f.quantity(c.Get("resources", "limits", resource), scale) }
	// How to divide too much among several is a decision.
	without := slices.DeleteFunc(slices.Clone(all), func(c container) bool { return limitOf(c) > 0 && len(all) > 1 })
	share := whole
	if f.Class != nil && len(without) > 0 {
		whole -= f.cluster.overhead(f.spec.Get("runtimeClassName").String(), resource, scale)
		for _, c := range all {
			if len(all) > 1 {
				whole -= limitOf(c)
			}
		}
		share = whole / int64(len(without))
		if len(without) > 1 {
			share -= share % unit
		}
	}
	for _, c := range without {
		requested := f.quantity(c.Get("resources", "requests", resource), scale)
		if share > 0 && (requested <= share || f.Class == nil) {
			f.set(id, c.at.To("resources", "limits", resource), text(max(share, requested)))
		}
	}
}

func (p Admission) limitRules() []rule {
	// A millionth covers the rounding of doubles, and is less than Kubernetes' least step.
	const rounding = 1e-6
	limits := p.Class.Limits
	noSwap := "true"
	if p.Swaps {
		noSwap = "!c.?resources.?requests.?memory.hasValue() ||\n" +
			amount("c.?resources.?requests.?memory") + " >=\n" + limit("c", "memory")
	}
	return slices.Concat(
		bounds(control.CPU, format.CPUs(p.Class), limits.CPU+rounding),
		bounds(control.Memory, limits.Memory.String(), float64(limits.Memory)),
		[]rule{
			{checks: of(control.MemorySwap), says: "a request may not be below its limit, or the node adds swap",
				loops: over(containers), holds: noSwap},
			{checks: of(control.Unmodelled.Of(control.Memory)), says: "huge pages are not allowed",
				loops: over("([variables.pod] + variables.containers).all(h,",
					"h.?resources.?limits.orValue({}).all(r,"),
				holds: "!r.startsWith('hugepages-') || h.resources.limits[r] == '0'", excuses: sameName("r")},
		})
}

// bounds holds the whole Pod, since gVisor has one cgroup for all its containers.
func bounds(id control.ID, printed string, most float64) []rule {
	resource := id.String()
	return []rule{
		{checks: of(control.Unbounded.Of(id)), says: "the Pod, or else each container, must have a limit above 0",
			holds: fmt.Sprintf("variables.pod.?resources.?limits.?%s.hasValue() ?%s", resource,
				indent(limit("variables.pod", resource)+" > 0.0 :\n"+
					"(variables.pod.containers + variables.inits).all(c,"+indent(limit("c", resource))+" > 0.0)"))},
		{checks: of(control.AboveClass.Of(id)), says: "the Pod's limits and its overhead must add up to at most " +
			printed,
			loops: over("variables." + resource + ".all(total,"),
			holds: "total + " + amount("variables.pod.?overhead.?"+resource) + " <= " + double(most)},
	}
}
