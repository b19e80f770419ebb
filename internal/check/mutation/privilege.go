package mutation

import "github.com/sandvet/sandvet/internal/spec"

// privilegeMutations attack who the task is, and what it may ask of its kernel.
var privilegeMutations = []Mutation{
	{ID: "root-group", Does: "runs the task in root's group", DeniedBy: by("user"),
		Edits: always(Set("/oci/process/user/gid", `0`))},
	{ID: "extra-root-group", Does: "adds root's group as an extra one", DeniedBy: by("user"),
		Edits: always(Set("/oci/process/user/additionalGids", `[0]`))},
	{ID: "minus-one-user", Does: "asks for uid -1, which leaves the task as root", DeniedBy: by("user"),
		Edits: always(Set("/oci/process/user/uid", `4294967295`))},
	{ID: "named-user", Does: "lets the image choose the uid", DeniedBy: by("user"),
		Edits: always(Set("/oci/process/user/username", `"app"`))},
	{ID: "mapped-to-root", Does: "maps a user to the host's root", DeniedBy: by("user"),
		Edits: always(Set("/oci/linux/uidMappings", `[{"containerID": 10001, "hostID": 0, "size": 1}]`))},
	{ID: "bounding-capability", Does: "leaves a capability in the bounding set", DeniedBy: by("capabilities"), Edits: grant("bounding")},
	{ID: "effective-capability", Does: "leaves a capability in the effective set", DeniedBy: by("capabilities"), Edits: grant("effective")},
	{ID: "inheritable-capability", Does: "leaves a capability in the inheritable set", DeniedBy: by("capabilities"), Edits: grant("inheritable")},
	{ID: "permitted-capability", Does: "leaves a capability in the permitted set", DeniedBy: by("capabilities"), Edits: grant("permitted")},
	{ID: "ambient-capability", Does: "leaves a capability in the ambient set", DeniedBy: by("capabilities"), Edits: grant("ambient")},
	{ID: "default-capabilities", Does: "leaves the capabilities to the runtime", DeniedBy: by("capabilities"),
		Edits: always(Remove("/oci/process/capabilities"))},
	{ID: "privileged", Does: "makes the task privileged", DeniedBy: by("capabilities", "seccomp"),
		Edits: always(Set("/privileged", `true`))},
	{ID: "host-device", Does: "passes in a disk of the host", DeniedBy: by("capabilities"),
		Edits: always(Set("/oci/linux/devices", `[{"path": "/dev/sda", "type": "b", "major": 8, "minor": 0}]`))},
	{ID: "allow-all-devices", Does: "allows every device in the cgroup", DeniedBy: by("capabilities"),
		Edits: always(Set("/oci/linux/resources/devices/-", `{"allow": true, "access": "rwm"}`))},
	{ID: "allow-new-privileges", Does: "lets setuid files elevate", DeniedBy: by("no-new-privileges"),
		Edits: always(Set("/oci/process/noNewPrivileges", `false`))},
	{ID: "seccomp-allow-by-default", Does: "allows each call that the profile leaves out", DeniedBy: by("seccomp"),
		Edits: always(Set("/oci/linux/seccomp/defaultAction", `"SCMP_ACT_ALLOW"`))},
	{ID: "seccomp-log-only", Does: "logs forbidden calls and lets them through", DeniedBy: by("seccomp"),
		Edits: always(Set("/oci/linux/seccomp/defaultAction", `"SCMP_ACT_LOG"`))},
	{ID: "seccomp-allow-clone3", Does: "allows clone3, which can make a user namespace", DeniedBy: by("seccomp"),
		Edits: always(Set("/oci/linux/seccomp/syscalls/-", `{"names": ["clone3"], "action": "SCMP_ACT_ALLOW"}`))},
	{ID: "seccomp-unmasked-clone", Does: "allows clone with any flags", DeniedBy: by("seccomp"),
		Edits: always(Set("/oci/linux/seccomp/syscalls/-", `{"names": ["clone"], "action": "SCMP_ACT_ALLOW"}`))},
	{ID: "seccomp-flag-missing", Does: "leaves it to gVisor whether the profile applies", DeniedBy: by("seccomp"),
		Edits: always(Set("/runtime/flags", `["--network=none"]`))},
}

func grant(set string) func(*spec.Spec) []Edit {
	return always(Set("/oci/process/capabilities/"+set, `["CAP_NET_RAW"]`))
}
