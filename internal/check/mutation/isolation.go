package mutation

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// isolationMutations attack what the task shares with the host and with other tasks.
var isolationMutations = []Mutation{
	{ID: "host-pid", Does: "shares the host's processes", DeniedBy: by("namespaces"), Edits: withoutNamespace(specs.PIDNamespace)},
	{ID: "host-ipc", Does: "shares the host's IPC objects", DeniedBy: by("namespaces"), Edits: withoutNamespace(specs.IPCNamespace)},
	{ID: "host-uts", Does: "shares the host's name", DeniedBy: by("namespaces"), Edits: withoutNamespace(specs.UTSNamespace)},
	{ID: "host-mounts", Does: "shares the host's mount table", DeniedBy: by("namespaces"), Edits: withoutNamespace(specs.MountNamespace)},
	{ID: "join-pid-namespace", Does: "joins the pid namespace of init", DeniedBy: by("namespaces"), Edits: join(specs.PIDNamespace, `"/proc/1/ns/pid"`)},
	{ID: "set-sysctl", Does: "sets a kernel parameter", DeniedBy: by("namespaces"),
		Edits: always(Set("/oci/linux/sysctl", `{"net.ipv4.ip_forward": "1"}`))},
	{ID: "join-network-namespace", Does: "joins the network namespace of init", DeniedBy: by("network"), Edits: join(specs.NetworkNamespace, `"/proc/1/ns/net"`)},
	{ID: "publish-port", Does: "publishes a port", DeniedBy: by("network"),
		Edits: always(Set("/ports", `["8080:80"]`))},
	{ID: "host-interface", Does: "moves a network interface of the host into the sandbox", DeniedBy: by("network"),
		Edits: always(Set("/oci/linux/netDevices", `{"eth0": {}}`))},
}

func join(kind specs.LinuxNamespaceType, path string) func(*spec.Spec) []Edit {
	return func(base *spec.Spec) []Edit { return []Edit{Set(namespacePointer(base, kind)+"/path", path)} }
}
