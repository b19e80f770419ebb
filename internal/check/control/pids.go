package control

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Pids = ID{"pids"}

	PidsTaskLimit           = Pids.rule("task-limit")
	PidsTaskLimitAboveClass = Pids.rule("task-limit-above-class")
)

var pids = Control{
	ID:       Pids.name,
	Since:    1,
	Severity: 5.3,
	Passes:   "there is a host process ceiling within the class's, and the task's own limit is within the class's too",
	Why:      "A fork bomb in the sandbox uses up the host's process table.",
	Rules: []AnyRule{
		Unbounded, AboveClass, PidsTaskLimit, CgroupsIgnored, CgroupChosen, RawCgroupFiles,
	},
	Values: func(launch *spec.Spec) []Value {
		own, _ := launch.Rlimit(spec.RlimitProcesses)
		return []Value{{"pids", int(own)}, {"hostPids", int(hostPids(launch))}}
	},
	check: func(r *review) {
		bounded(r, "the number of host processes", "/oci/linux/resources/pids/limit", hostPids(r.spec),
			r.ceilings().HostPids)
		own, index := r.spec.Rlimit(spec.RlimitProcesses)
		switch {
		case r.class == nil || index >= 0 && own <= uint64(r.class.Limits.Pids):
		case index >= 0 && r.spec.Foreign:
			r.fail(PidsTaskLimitAboveClass, item("/oci/process/rlimits", index),
				fmt.Sprintf("the task's own process limit (nproc) is above the class's %d", r.class.Limits.Pids),
				fmt.Sprintf("set it to %d or less, or raise limits.pids in the profile", r.class.Limits.Pids))
		default:
			r.fail(PidsTaskLimit, "/oci/process/rlimits", "RLIMIT_NPROC is missing or above the class's pids",
				"set it to the class's pids")
		}
		checkCgroupApplies(r)
	},
	Fixes: []Fix{
		keepCgroups,
		{
			For:        rules(Unbounded, AboveClass),
			Docker:     "write `--pids-limit=${pids}`",
			Compose:    "write `pids_limit: ${pids}`",
			Kubernetes: "write `podPidsLimit: ${pids}` in the kubelet's settings",
			OCI:        "write `\"pids\": {\"limit\": ${pids}}` in linux.resources",
		},
		{
			For:   rules(Elsewhere),
			Files: "write `podPidsLimit: ${pids}` in the kubelet's settings, and give them with --context",
		},
		{For: rules(Unbounded), Profile: "write a limit, such as `hostPids: 1024`"},
	},
}

func hostPids(launch *spec.Spec) int64 {
	return valueOr(valueOr(launch.Resources().Pids, specs.LinuxPids{}).Limit, 0)
}
