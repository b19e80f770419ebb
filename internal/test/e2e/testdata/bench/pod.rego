# The controls that a Pod's own file can answer, for `make bench` to run conftest with.
package main

pod := input.spec if input.kind == "Pod"

containers contains c if {
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some c in pod[list]
}

security(c, field) := object.get(c, ["securityContext", field], object.get(pod, ["securityContext", field], null))

deny contains "runtime" if {
	pod
	not object.get(pod, "runtimeClassName", "") in {"gvisor", "runsc"}
}

deny contains "runtime annotation" if {
	some key, _ in input.metadata.annotations
	startswith(key, "dev.gvisor.")
}

deny contains "image" if {
	some c in containers
	not regex.match(`@sha256:[0-9a-f]{64}$`, c.image)
}

deny contains "user" if {
	some c in containers
	some field in ["runAsUser", "runAsGroup"]
	security(c, field) in {null, 0}
}

deny contains "capabilities kept" if {
	some c in containers
	not "ALL" in object.get(c, ["securityContext", "capabilities", "drop"], [])
}

deny contains "capabilities added" if {
	some c in containers
	count(c.securityContext.capabilities.add) > 0
}

deny contains "privileged" if {
	some c in containers
	c.securityContext.privileged
}

deny contains "no-new-privileges" if {
	some c in containers
	security(c, "allowPrivilegeEscalation") != false
}

deny contains "seccomp" if {
	some c in containers
	security(c, "seccompProfile") != {"type": "RuntimeDefault"}
}

deny contains "namespaces" if {
	some field in ["hostPID", "hostIPC", "hostNetwork"]
	pod[field]
}

deny contains "network" if {
	some c in containers
	some port in c.ports
	port.hostPort
}

deny contains "network policy" if {
	input.kind == "NetworkPolicy"
	count(object.get(input.spec, "egress", [])) > 0
}

deny contains "rootfs" if {
	some c in containers
	security(c, "readOnlyRootFilesystem") != true
}

deny contains "mounts" if {
	some volume in pod.volumes
	not volume.emptyDir.sizeLimit
}

deny contains "sockets" if {
	some volume in pod.volumes
	regex.match(`\.sock$|^/(var/)?run|^/$`, volume.hostPath.path)
}

deny contains "secrets" if {
	some c in containers
	some variable in c.env
	regex.match(`TOKEN|SECRET|PASSWORD|KEY`, variable.name)
}

deny contains "token" if {
	object.get(pod, "automountServiceAccountToken", true)
}

deny contains resource if {
	some c in containers
	some resource in ["cpu", "memory"]
	not c.resources.limits[resource]
}

deny contains "supervision" if {
	pod
	not pod.activeDeadlineSeconds
}
