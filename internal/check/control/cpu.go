package control

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	CPU = ID{"cpu"}

	CPUBurst    = CPU.rule("burst")
	CPURealTime = CPU.rule("real-time")
)

var cpu = Control{
	ID:       CPU.name,
	Since:    1,
	Severity: 5.0,
	Passes:   "there is a CPU quota within the class's; shares are not a ceiling",
	Why:      "With no quota, one task can take every core from the others.",
	Rules:    []AnyRule{Unbounded, AboveClass, CPUBurst, CgroupsIgnored, CgroupChosen, RawCgroupFiles},
	Values: func(launch *spec.Spec) []Value {
		quota, period := cpuQuota(launch)
		return []Value{{"quotaMicroseconds", int(quota)}, {"periodMicroseconds", int(period)}}
	},
	check: func(r *review) {
		quota, period := cpuQuota(r.spec)
		bounded(r, "CPU use", "/oci/linux/resources/cpu/quota", float64(quota)/float64(period),
			float64(r.ceilings().Quota())/spec.CPUPeriod)
		settings := r.spec.Resources().CPU
		if settings != nil && (valueOr(settings.Burst, 0) > 0 || valueOr(settings.RealtimeRuntime, 0) != 0) {
			r.fail(CPUBurst, "/oci/linux/resources/cpu", "burst and real-time budgets come on top of the quota",
				"remove them")
		}
		checkCgroupApplies(r)
	},
	Fixes: []Fix{
		{
			For:        rules(Unbounded, AboveClass),
			Docker:     "write `--cpus=${cpu}`",
			Compose:    "write `cpus: ${cpu}`",
			Kubernetes: "give every container `resources: {limits: {cpu: ...}}`, adding up to no more than ${cpu}",
			OCI:        "write `\"cpu\": {\"quota\": ${quota}, \"period\": 100000}` in linux.resources",
		},
		{
			For: rules(AboveClass),
			Kubernetes: "keep the containers' `limits.cpu`, or the Pod's own if it has one, within ${cpu} in all; " +
				"the RuntimeClass's overhead counts too",
		},
		keepCgroups,
		{For: rules(Unbounded), Profile: "write a limit, such as `cpu: 1`"},
	},
}

func cpuQuota(launch *spec.Spec) (quota int64, period uint64) {
	settings := valueOr(launch.Resources().CPU, specs.LinuxCPU{})
	period = valueOr(settings.Period, 0)
	if period == 0 {
		period = spec.CPUPeriod // the kernel's default too
	}
	return valueOr(settings.Quota, 0), period
}
