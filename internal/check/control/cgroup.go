package control

// OfCgroup lists the controls whose limits a cgroup enforces.
var OfCgroup = []ID{CPU, Memory, Pids}

func checkCgroupApplies(r *review) {
	if value, index := r.spec.Runtime.Flag("ignore-cgroups"); index >= 0 && value != "false" {
		r.fail(CgroupsIgnored, item("/runtime/flags", index),
			"--ignore-cgroups makes gVisor accept the limit and set nothing", "remove the flag")
	}
	if r.spec.Linux().CgroupsPath != "" {
		r.notShown(CgroupChosen, "/oci/linux/cgroupsPath",
			"if this cgroup already exists, gVisor joins it and sets no limit",
			"remove cgroupsPath, so that the launcher picks a name never used before")
	}
	if len(r.spec.Resources().Unified) > 0 {
		r.notShown(RawCgroupFiles, "/oci/linux/resources/unified", "raw cgroup files can override the limit",
			"remove them")
	}
}

var keepCgroups = Fix{For: rules(CgroupsIgnored), Files: "remove that setting"}
