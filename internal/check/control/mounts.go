package control

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
)

const mountsField = "/oci/mounts"

var mounts = Control{
	ID:       "mounts",
	Since:    1,
	Severity: 8.6,
	Passes: "the only mounts are the declared volumes and tmpfs, each with a size; there is no host path, " +
		"even read-only, and nothing shared between tasks",
	Why: "A read-only host path still gives away keys and sockets, a shared one lets tasks talk, " +
		"and an unbounded one fills the host.",
	Rules: []string{
		"host-path", "shared", "other-type", "undeclared", ruleUnbounded, ruleTooHigh, "implicit-tmp", "propagation",
	},
	Values: func(launch *spec.Spec) []Value {
		var described []string
		for _, mount := range launch.OCI.Mounts {
			if !spec.IsSystemMount(mount) {
				described = append(described,
					fmt.Sprintf("%s %s of %d bytes", mount.Destination, mount.Type, spec.MountSize(mount)))
			}
		}
		return []Value{{"mounts", strings.Join(described, ", ")}}
	},
	check: func(r *review) {
		for i, mount := range r.spec.OCI.Mounts {
			if !spec.IsSystemMount(mount) {
				checkMount(r, mount, item(mountsField, i))
			}
		}
		if !slices.ContainsFunc(r.spec.OCI.Mounts, func(m specs.Mount) bool {
			return path.Clean(m.Destination) == "/tmp"
		}) {
			r.fail("implicit-tmp", mountsField,
				"with nothing mounted on /tmp, gVisor adds a writable tmpfs of no set size",
				"mount a tmpfs with a size on /tmp")
		}
		if strings.HasSuffix(r.spec.Linux().RootfsPropagation, "shared") {
			r.fail("propagation", "/oci/linux/rootfsPropagation", "mounts propagate between the sandbox and the host",
				"remove rootfsPropagation")
		}
	},
	Fixes: []Fix{
		{
			For:        rules("host-path", "shared", "other-type"),
			Docker:     "remove it, and copy what the task needs into a `--tmpfs` with a size",
			Compose:    "remove it, and copy what the task needs into a `tmpfs` with a size",
			Kubernetes: "remove it, and copy what the task needs into an `emptyDir: {medium: Memory, sizeLimit: 64Mi}`",
			OCI:        "remove it, and copy what the task needs into a tmpfs with a size",
		},
		{
			For:        rules(ruleUnbounded, ruleTooHigh, "image-volume"),
			Docker:     "mount it as `--tmpfs=PATH:size=SIZE`, within the class's size",
			Compose:    "mount it as `tmpfs: [\"PATH:size=SIZE\"]`, within the class's size",
			Kubernetes: "mount it as `emptyDir: {medium: Memory, sizeLimit: SIZE}`, within the class's size",
			OCI:        "give it an option such as `size=64m`, within the class's size",
		},
		{
			For:        rules("implicit-tmp"),
			Profile:    "add `{path: /tmp, kind: tmpfs, size: 64MiB}` under `writable`",
			Docker:     "add `--tmpfs=/tmp:size={tmp}m`",
			Compose:    "write `tmpfs: [\"/tmp:size={tmp}m\"]`",
			Kubernetes: "mount an `emptyDir: {medium: Memory, sizeLimit: {tmp}Mi}` on /tmp",
		},
		{For: rules("masked"), Files: "keep what must be hidden out of the sandbox, and remove this path"},
		{
			For: rules("termination-log"),
			Kubernetes: "write `terminationMessagePath: /root/termination-log` on the container, " +
				"and keep the image's /root closed to other users",
		},
		{For: rules("propagation"), Kubernetes: "remove `mountPropagation`"},
		{For: rules(ruleUnbounded), Profile: "give it a size, such as `size: 64MiB`"},
	},
}

func checkMount(r *review, mount specs.Mount, field string) {
	switch {
	case spec.IsBind(mount):
		r.fail("host-path", field, fmt.Sprintf("the host path %s is mounted on %s", mount.Source, mount.Destination),
			"remove it, and copy what the task needs into a volume")
	case mount.Type == spec.Volume && mount.Source != "":
		r.fail("shared", field, fmt.Sprintf("the volume %s outlives the task and is shared with others", mount.Source),
			"remove its source, so that each task gets a fresh one")
	case mount.Type != spec.Volume && mount.Type != spec.Tmpfs:
		r.fail("other-type", field, fmt.Sprintf("a %q file system is mounted on %s", mount.Type, mount.Destination),
			"remove it, or keep it exactly as `sandvet render` prints it")
	default:
		checkWritable(r, mount, field)
	}
}

func checkWritable(r *review, mount specs.Mount, field string) {
	var ceiling spec.Size
	if r.class != nil {
		declared := slices.IndexFunc(r.class.Writable, func(w spec.Writable) bool {
			return w.Path == mount.Destination && (w.Kind == mount.Type || r.spec.Foreign)
		})
		if declared < 0 {
			r.fail("undeclared", field, fmt.Sprintf("the class declares no %s on %s", mount.Type, mount.Destination),
				"remove it, or add it under writable in the profile")
			return
		}
		ceiling = r.class.Writable[declared].Size
	}
	bounded(r, "the size of "+mount.Destination, field, spec.MountSize(mount), ceiling)
}
