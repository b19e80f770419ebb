package control

// The ways to lose every cgroup limit at once, which the cpu, memory and pids controls share.
const (
	ruleCgroupsIgnored = "cgroups-ignored"
	ruleCgroupChosen   = "cgroup-chosen"
	ruleRawCgroupFiles = "raw-cgroup-files"
)

func checkCgroupApplies(r *review) {
	if value, index := r.spec.Runtime.Flag("ignore-cgroups"); index >= 0 && value != "false" {
		r.fail(ruleCgroupsIgnored, item("/runtime/flags", index),
			"--ignore-cgroups makes gVisor accept the limit and set nothing", "remove the flag")
	}
	if r.spec.Linux().CgroupsPath != "" {
		r.notShown(ruleCgroupChosen, "/oci/linux/cgroupsPath",
			"if this cgroup already exists, gVisor joins it and sets no limit",
			"remove cgroupsPath, so that the launcher picks a name never used before")
	}
	if len(r.spec.Resources().Unified) > 0 {
		r.notShown(ruleRawCgroupFiles, "/oci/linux/resources/unified", "raw cgroup files can override the limit",
			"remove them")
	}
}

var keepCgroups = Fix{For: rules(ruleCgroupsIgnored), Files: "remove that setting"}
