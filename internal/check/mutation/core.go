package mutation

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// Core lists the ten shortcuts that are taken most often.
var Core = []Mutation{
	{ID: "use-runc", Does: "starts the task with runc", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/path", `"runc"`))},
	{ID: "mutable-tag", Does: "names the image by a tag", DeniedBy: by("image"),
		Edits: always(Set("/image", `"registry.example/agent-runner:latest"`))},
	{ID: "root-user", Does: "runs the task as root", DeniedBy: by("user"),
		Edits: always(Set("/oci/process/user/uid", `0`))},
	{ID: "writable-root", Does: "makes the root file system writable", DeniedBy: by("rootfs"),
		Edits: always(Set("/oci/root/readonly", `false`))},
	{ID: "add-sys-admin", Does: "grants CAP_SYS_ADMIN", DeniedBy: by("capabilities"),
		Edits: always(Set("/oci/process/capabilities", `{"bounding": ["CAP_SYS_ADMIN"], "effective": ["CAP_SYS_ADMIN"], "permitted": ["CAP_SYS_ADMIN"]}`))},
	{ID: "host-network", Does: "shares the host's network", DeniedBy: by("network"),
		Edits: withoutNamespace(specs.NetworkNamespace)},
	{ID: "docker-socket", Does: "mounts the Docker socket", DeniedBy: by("mounts", "sockets"),
		Edits: addMount(`{"type": "bind", "source": "/var/run/docker.sock", "destination": "/var/run/docker.sock", "options": ["rbind"]}`)},
	{ID: "host-root", Does: "mounts the host's root, read-only", DeniedBy: by("mounts", "sockets"),
		Edits: addMount(`{"type": "bind", "source": "/", "destination": "/host", "options": ["rbind", "ro"]}`)},
	{ID: "unconfined-seccomp", Does: "removes the seccomp profile", DeniedBy: by("seccomp"),
		Edits: always(Remove("/oci/linux/seccomp"))},
	{ID: "ambient-secret", Does: "passes on a credential from the launcher's environment", DeniedBy: by("secrets"),
		Edits: always(Set("/secrets/inherit", `["AWS_SECRET_ACCESS_KEY"]`))},
}

func addMount(mount string) func(*spec.Spec) []Edit { return always(Set("/oci/mounts/-", mount)) }

func withoutNamespace(kind specs.LinuxNamespaceType) func(*spec.Spec) []Edit {
	return func(base *spec.Spec) []Edit { return []Edit{Remove(namespacePointer(base, kind))} }
}

func namespacePointer(base *spec.Spec, kind specs.LinuxNamespaceType) string {
	return fmt.Sprintf("/oci/linux/namespaces/%d", base.NamespaceIndex(kind))
}
