package control

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Memory = ID{"memory"}

	MemorySwap    = Memory.rule("swap")
	MemoryOutside = Memory.rule("outside")
	MemoryShared  = Memory.rule("shared")
)

var memory = Control{
	ID:       Memory.name,
	Since:    1,
	Severity: 5.5,
	Passes:   "there is a memory limit within the class's, with no swap on top",
	Why:      "With no limit, the host's OOM killer chooses the victim, and it need not be the task.",
	Rules:    []AnyRule{Unbounded, AboveClass, MemorySwap, CgroupsIgnored, CgroupChosen, RawCgroupFiles},
	Values: func(launch *spec.Spec) []Value {
		limit, withSwap := memoryLimits(launch)
		return []Value{{"limitBytes", int(limit)}, {"limitWithSwapBytes", int(withSwap)}}
	},
	check: func(r *review) {
		limit, withSwap := memoryLimits(r.spec)
		bounded(r, "memory", "/oci/linux/resources/memory/limit", limit, r.ceilings().Memory)
		if limit > 0 && (withSwap <= 0 || withSwap > limit) {
			r.fail(MemorySwap, "/oci/linux/resources/memory/swap", "swap comes on top of the memory limit",
				"set swap equal to limit")
		}
		checkCgroupApplies(r)
	},
	Fixes: []Fix{
		keepCgroups,
		{
			For:     rules(Unbounded, AboveClass),
			Docker:  "write `--memory=${memory}m --memory-swap=${memory}m`",
			Compose: "write `mem_limit: ${memory}m` and `memswap_limit: ${memory}m`",
			Kubernetes: "give every container `resources: {limits: {memory: ...}}`, " +
				"adding up to no more than ${memory}Mi",
			OCI: "write `\"memory\": {\"limit\": ${bytes}, \"swap\": ${bytes}}` in linux.resources",
		},
		{
			For: rules(AboveClass),
			Kubernetes: "keep the containers' `limits.memory`, or the Pod's own if it has one, within ${memory}Mi " +
				"in all; the RuntimeClass's overhead counts too",
		},
		{
			For:        rules(MemorySwap),
			Docker:     "give `--memory-swap` the same value as `--memory`",
			Compose:    "give `memswap_limit` the same value as the memory limit",
			Kubernetes: "give `requests.memory` the same value as `limits.memory`",
		},
		{For: rules(Unbounded), Profile: "write a limit, such as `memory: 768MiB`"},
	},
}

func memoryLimits(launch *spec.Spec) (limit, withSwap spec.Size) {
	settings := valueOr(launch.Resources().Memory, specs.LinuxMemory{})
	limit = spec.Size(valueOr(settings.Limit, 0))
	if limit > spec.MaxSize {
		limit = 0 // how cgroup v1 writes "no limit"
	}
	return limit, spec.Size(valueOr(settings.Swap, 0))
}
