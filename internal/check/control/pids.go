package control

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

var pids = Control{
	ID:     "pids",
	Passes: "there is a host process ceiling within the class's, and the task's own limit is within the class's too",
	Why:    "A fork bomb in the sandbox uses up the host's process table.",
	Rules:  []string{ruleUnbounded, ruleTooHigh, "task-limit", ruleCgroupsIgnored, ruleCgroupChosen, ruleRawCgroupFiles},
	Values: func(launch *spec.Spec) []Value {
		own, _ := launch.Rlimit(spec.RlimitProcesses)
		return []Value{{"pids", int(own)}, {"hostPids", int(hostPids(launch))}}
	},
	check: func(r *review) {
		bounded(r, "the number of host processes", "/oci/linux/resources/pids/limit", hostPids(r.spec), r.ceilings().HostPids)
		if own, index := r.spec.Rlimit(spec.RlimitProcesses); r.class != nil && (index < 0 || own > uint64(r.class.Limits.Pids)) {
			r.fail("task-limit", "/oci/process/rlimits", "RLIMIT_NPROC is missing or above the class's pids", "set it to the class's pids")
		}
		checkCgroupApplies(r)
	},
}

func hostPids(launch *spec.Spec) int64 {
	return valueOr(valueOr(launch.Resources().Pids, specs.LinuxPids{}).Limit, 0)
}
