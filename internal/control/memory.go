package control

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/launch"
)

var memory = Control{
	ID:     "memory",
	Passes: "there is a memory limit within the class's, with no swap on top",
	Why:    "With no limit, the host's OOM killer chooses the victim, and it need not be the task.",
	Rules:  []string{ruleUnbounded, ruleTooHigh, "swap", ruleCgroupsIgnored, ruleCgroupChosen, ruleRawCgroupFiles},
	Values: func(spec *launch.Spec) []Value {
		limit, withSwap := memoryLimits(spec)
		return []Value{{"limitBytes", int(limit)}, {"limitWithSwapBytes", int(withSwap)}}
	},
	check: func(r *review) {
		limit, withSwap := memoryLimits(r.spec)
		bounded(r, "memory", "/oci/linux/resources/memory/limit", limit, r.ceilings().Memory)
		if limit > 0 && (withSwap <= 0 || withSwap > limit) {
			r.fail("swap", "/oci/linux/resources/memory/swap", "swap comes on top of the memory limit", "set swap equal to limit")
		}
		checkCgroupApplies(r)
	},
}

func memoryLimits(spec *launch.Spec) (limit, withSwap launch.Size) {
	settings := valueOr(spec.Resources().Memory, specs.LinuxMemory{})
	if limit = launch.Size(valueOr(settings.Limit, 0)); limit > launch.MaxSize {
		limit = 0 // how cgroup v1 writes "no limit"
	}
	return limit, launch.Size(valueOr(settings.Swap, 0))
}
