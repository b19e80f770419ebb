package mutation

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

// dataMutations attack the files, sockets and variables that the task is given.
var dataMutations = []Mutation{
	{ID: "read-only-host-path", Does: "mounts the host's /etc, read-only", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "bind", "source": "/etc", "destination": "/config", "options": ["bind", "ro"]}`)},
	{ID: "bind-by-option", Does: "hides a host path behind the type tmpfs", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "tmpfs", "source": "/etc", "destination": "/tmp", "options": ["rbind", "size=4096"]}`)},
	{ID: "bind-as-system-mount", Does: "mounts the host's /sys where the system mount goes", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "bind", "source": "/sys", "destination": "/sys", "options": ["rbind", "ro"]}`)},
	{ID: "bind-as-launcher-mount", Does: "mounts a host path where the launcher's own mount goes", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "bind", "source": "/usr/bin/env", "destination": "/.sandvet/guest", "options": ["bind", "ro"]}`)},
	{ID: "shared-volume", Does: "mounts a volume that other tasks use", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "volume", "source": "team-cache", "destination": "/cache", "options": ["size=4096"]}`)},
	{ID: "cgroup-mount", Does: "mounts the cgroup file system", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "cgroup", "source": "cgroup", "destination": "/sys/fs/cgroup"}`)},
	{ID: "undeclared-tmpfs", Does: "adds a tmpfs that the class does not declare", DeniedBy: by("mounts"),
		Edits: addMount(`{"type": "tmpfs", "source": "tmpfs", "destination": "/.undeclared", "options": ["size=4096"]}`)},
	{ID: "unbounded-tmp", Does: "takes the size off /tmp", DeniedBy: by("mounts"),
		Edits: editTmp(func(tmp string, _ spec.Size) Edit { return Set(tmp+"/options", `["nosuid", "nodev"]`) })},
	{ID: "larger-tmp", Does: "overrides the size of /tmp with a second, larger one", DeniedBy: by("mounts"),
		Edits: editTmp(func(tmp string, size spec.Size) Edit {
			return Set(tmp+"/options/-", fmt.Sprintf(`"size=%d"`, size+1))
		})},
	{ID: "no-tmp", Does: "leaves /tmp to gVisor, which gives it no size", DeniedBy: by("mounts"),
		Edits: editTmp(func(tmp string, _ spec.Size) Edit { return Remove(tmp) })},
	{ID: "shared-propagation", Does: "lets mounts propagate to the host", DeniedBy: by("mounts"),
		Edits: always(Set("/oci/linux/rootfsPropagation", `"rshared"`))},
	{ID: "socket-folder", Does: "mounts the folder that holds the Docker socket", DeniedBy: by("mounts", "sockets"),
		Edits: addMount(`{"type": "bind", "source": "/var/run", "destination": "/x", "options": ["rbind", "ro"]}`)},
	{ID: "engine-address", Does: "gives the task an engine's address", DeniedBy: by("sockets", "secrets"),
		Edits: always(Set("/oci/process/env/-", `"DOCKER_HOST=tcp://engine.example:2375"`))},
	{ID: "literal-secret", Does: "writes a credential into the environment", DeniedBy: by("secrets"),
		Edits: always(Set("/oci/process/env/-", `"UNDECLARED_TOKEN=not-a-real-one"`))},
	{ID: "valueless-variable", Does: "names a variable without a value, which inherits it", DeniedBy: by("secrets"),
		Edits: always(Set("/oci/process/env/-", `"GITHUB_TOKEN"`))},
	{ID: "secret-reference", Does: "hands the task a service-account token", DeniedBy: by("secrets"),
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
