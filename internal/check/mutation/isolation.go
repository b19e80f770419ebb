package mutation

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// isolationMutations attack what the task shares with the host and with other tasks.
var isolationMutations = []Mutation{
	{ID: "host-pid", Since: 1, DeniedBy: by("namespaces"),
		Does:  "shares the host's processes",
		Edits: withoutNamespace(specs.PIDNamespace)},
	{ID: "host-ipc", Since: 1, DeniedBy: by("namespaces"),
		Does:  "shares the host's IPC objects",
		Edits: withoutNamespace(specs.IPCNamespace)},
	{ID: "host-uts", Since: 1, DeniedBy: by("namespaces"),
		Does:  "shares the host's name",
		Edits: withoutNamespace(specs.UTSNamespace)},
	{ID: "host-mounts", Since: 1, DeniedBy: by("namespaces"),
		Does:  "shares the host's mount table",
		Edits: withoutNamespace(specs.MountNamespace)},
	{ID: "join-pid-namespace", Since: 1, DeniedBy: by("namespaces"),
		Does:  "joins the pid namespace of init",
		Edits: join(specs.PIDNamespace, `"/proc/1/ns/pid"`)},
	{ID: "set-sysctl", Since: 1, DeniedBy: by("namespaces"),
		Does:  "sets a kernel parameter",
		Edits: always(Set("/oci/linux/sysctl", `{"net.ipv4.ip_forward": "1"}`))},
	{ID: "join-network-namespace", Since: 1, DeniedBy: by("network"),
		Does:  "joins the network namespace of init",
		Edits: join(specs.NetworkNamespace, `"/proc/1/ns/net"`)},
	{ID: "publish-port", Since: 1, DeniedBy: by("network"),
		Does:  "publishes a port",
		Edits: always(Set("/ports", `["8080:80"]`))},
	{ID: "host-interface", Since: 1, DeniedBy: by("network"),
		Does:  "moves a network interface of the host into the sandbox",
		Edits: always(Set("/oci/linux/netDevices", `{"eth0": {}}`))},
}

func join(kind specs.LinuxNamespaceType, path string) func(*spec.Spec) []Edit {
	return func(base *spec.Spec) []Edit { return []Edit{Set(namespacePointer(base, kind)+"/path", path)} }
}
