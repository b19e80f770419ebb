package mutation

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// Core lists the ten shortcuts that are taken most often.
var Core = []Mutation{
	{ID: "use-runc", Since: 1, DeniedBy: by("runtime"),
		Does:  "starts the task with runc",
		Edits: always(Set("/runtime/path", `"runc"`))},
	{ID: "mutable-tag", Since: 1, DeniedBy: by("image"),
		Does:  "names the image by a tag",
		Edits: always(Set("/image", `"registry.example/agent-runner:latest"`))},
	{ID: "root-user", Since: 1, DeniedBy: by("user"),
		Does:  "runs the task as root",
		Edits: always(Set("/oci/process/user/uid", `0`))},
	{ID: "writable-root", Since: 1, DeniedBy: by("rootfs"),
		Does:  "makes the root file system writable",
		Edits: always(Set("/oci/root/readonly", `false`))},
	{ID: "add-sys-admin", Since: 1, DeniedBy: by("capabilities"),
		Does: "grants CAP_SYS_ADMIN",
		Edits: always(Set("/oci/process/capabilities",
			`{"bounding": ["CAP_SYS_ADMIN"], "effective": ["CAP_SYS_ADMIN"], "permitted": ["CAP_SYS_ADMIN"]}`))},
	{ID: "host-network", Since: 1, DeniedBy: by("network"),
		Does:  "shares the host's network",
		Edits: withoutNamespace(specs.NetworkNamespace)},
	{ID: "docker-socket", Since: 1, DeniedBy: by("mounts", "sockets"),
		Does: "mounts the Docker socket",
		Edits: addMount(`{"type": "bind", "source": "/var/run/docker.sock", ` +
			`"destination": "/var/run/docker.sock", "options": ["rbind"]}`)},
	{ID: "host-root", Since: 1, DeniedBy: by("mounts", "sockets"),
		Does:  "mounts the host's root, read-only",
		Edits: addMount(`{"type": "bind", "source": "/", "destination": "/host", "options": ["rbind", "ro"]}`)},
	{ID: "unconfined-seccomp", Since: 1, DeniedBy: by("seccomp"),
		Does:  "removes the seccomp profile",
		Edits: always(Remove("/oci/linux/seccomp"))},
	{ID: "ambient-secret", Since: 1, DeniedBy: by("secrets"),
		Does:  "passes on a credential from the launcher's environment",
		Edits: always(Set("/secrets/inherit", `["AWS_SECRET_ACCESS_KEY"]`))},
}

func addMount(mount string) func(*spec.Spec) []Edit { return always(Set("/oci/mounts/-", mount)) }

func withoutNamespace(kind specs.LinuxNamespaceType) func(*spec.Spec) []Edit {
	return func(base *spec.Spec) []Edit { return []Edit{Remove(namespacePointer(base, kind))} }
}

func namespacePointer(base *spec.Spec, kind specs.LinuxNamespaceType) string {
	return fmt.Sprintf("/oci/linux/namespaces/%d", base.NamespaceIndex(kind))
}
