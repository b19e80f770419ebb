package mutation

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// dataMutations attack the files, sockets and variables that the task is given.
var dataMutations = []Mutation{
	{ID: "read-only-host-path", Since: 1, DeniedBy: by("mounts"),
		Does:  "mounts the host's /etc, read-only",
		Edits: addMount(`{"type": "bind", "source": "/etc", "destination": "/config", "options": ["bind", "ro"]}`)},
	{ID: "bind-by-option", Since: 1, DeniedBy: by("mounts"),
		Does: "hides a host path behind the type tmpfs",
		Edits: addMount(
			`{"type": "tmpfs", "source": "/etc", "destination": "/tmp", "options": ["rbind", "size=4096"]}`)},
	{ID: "bind-as-system-mount", Since: 1, DeniedBy: by("mounts"),
		Does:  "mounts the host's /sys where the system mount goes",
		Edits: addMount(`{"type": "bind", "source": "/sys", "destination": "/sys", "options": ["rbind", "ro"]}`)},
	{ID: "bind-as-launcher-mount", Since: 1, DeniedBy: by("mounts"),
		Does: "mounts a host path where the launcher's own mount goes",
		Edits: addMount(
			`{"type": "bind", "source": "/usr/bin/env", "destination": "/.sandvet/guest", "options": ["bind", "ro"]}`)},
	{ID: "shared-volume", Since: 1, DeniedBy: by("mounts"),
		Does: "mounts a volume that other tasks use",
		Edits: addMount(
			`{"type": "volume", "source": "team-cache", "destination": "/cache", "options": ["size=4096"]}`)},
	{ID: "cgroup-mount", Since: 1, DeniedBy: by("mounts"),
		Does:  "mounts the cgroup file system",
		Edits: addMount(`{"type": "cgroup", "source": "cgroup", "destination": "/sys/fs/cgroup"}`)},
	{ID: "undeclared-tmpfs", Since: 1, DeniedBy: by("mounts"),
		Does: "adds a tmpfs that the class does not declare",
		Edits: addMount(
			`{"type": "tmpfs", "source": "tmpfs", "destination": "/.undeclared", "options": ["size=4096"]}`)},
	{ID: "unbounded-tmp", Since: 1, DeniedBy: by("mounts"),
		Does:  "takes the size off /tmp",
		Edits: editTmp(func(tmp string, _ spec.Size) Edit { return Set(tmp+"/options", `["nosuid", "nodev"]`) })},
	{ID: "larger-tmp", Since: 1, DeniedBy: by("mounts"),
		Does: "overrides the size of /tmp with a second, larger one",
		Edits: editTmp(func(tmp string, size spec.Size) Edit {
			return Set(tmp+"/options/-", fmt.Sprintf(`"size=%d"`, size+1))
		})},
	{ID: "no-tmp", Since: 1, DeniedBy: by("mounts"),
		Does:  "leaves /tmp to gVisor, which gives it no size",
		Edits: editTmp(func(tmp string, _ spec.Size) Edit { return Remove(tmp) })},
	{ID: "shared-propagation", Since: 1, DeniedBy: by("mounts"),
		Does:  "lets mounts propagate to the host",
		Edits: always(Set("/oci/linux/rootfsPropagation", `"rshared"`))},
	{ID: "socket-folder", Since: 1, DeniedBy: by("mounts", "sockets"),
		Does:  "mounts the folder that holds the Docker socket",
		Edits: addMount(`{"type": "bind", "source": "/var/run", "destination": "/x", "options": ["rbind", "ro"]}`)},
	{ID: "engine-address", Since: 1, DeniedBy: by("sockets", "secrets"),
		Does:  "gives the task an engine's address",
		Edits: always(Set("/oci/process/env/-", `"DOCKER_HOST=tcp://engine.example:2375"`))},
	{ID: "literal-secret", Since: 1, DeniedBy: by("secrets"),
		Does:  "writes a credential into the environment",
		Edits: always(Set("/oci/process/env/-", `"UNDECLARED_TOKEN=not-a-real-one"`))},
	{ID: "valueless-variable", Since: 1, DeniedBy: by("secrets"),
		Does:  "names a variable without a value, which inherits it",
		Edits: always(Set("/oci/process/env/-", `"GITHUB_TOKEN"`))},
	{ID: "secret-reference", Since: 1, DeniedBy: by("secrets"),
		Does:  "hands the task a service-account token",
		Edits: always(Set("/secrets/references", `["service-account-token"]`))},
}

func editTmp(edit func(pointer string, size spec.Size) Edit) func(*spec.Spec) []Edit {
	return func(base *spec.Spec) []Edit {
		var size spec.Size
		index := slices.IndexFunc(base.OCI.Mounts, func(m specs.Mount) bool { return m.Destination == "/tmp" })
		if index >= 0 {
			size = spec.MountSize(base.OCI.Mounts[index])
		}
		return []Edit{edit(fmt.Sprintf("/oci/mounts/%d", index), size)}
	}
}
