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

// The control and its rules.
var (
	Mounts = ID{"mounts"}

	MountsHostPath       = Mounts.rule("host-path")
	MountsShared         = Mounts.rule("shared")
	MountsOtherType      = Mounts.rule("other-type")
	MountsUndeclared     = Mounts.rule("undeclared")
	MountsImplicitTmp    = Mounts.rule("implicit-tmp")
	MountsPropagation    = Mounts.rule("propagation")
	MountsImageVolume    = Mounts.rule("image-volume")
	MountsMasked         = Mounts.rule("masked")
	MountsTerminationLog = Mounts.rule("termination-log")
	MountsHidden         = Mounts.rule("hidden")
	MountsPodmanTmpfs    = Mounts.rule("podman-tmpfs")
	MountsClaimSize      = Mounts.rule("claim-size")
)

var mounts = Control{
	ID:       Mounts.name,
	Since:    1,
	Severity: 8.6,
	Passes: "the only mounts are the declared volumes and tmpfs, each with a size; there is no host path, " +
		"even read-only, and nothing shared between tasks",
	Why: "A read-only host path still gives away keys and sockets, a shared one lets tasks talk, " +
		"and an unbounded one fills the host.",
	Rules: []AnyRule{
		MountsHostPath, MountsShared, MountsOtherType, MountsUndeclared, Unbounded, AboveClass, MountsImplicitTmp,
		MountsPropagation,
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
		if !mountsTmp(r.spec) {
			r.fail(MountsImplicitTmp, mountsField,
				"with nothing mounted on /tmp, gVisor adds a writable tmpfs of no set size",
				"mount a tmpfs with a size on /tmp")
		}
		if strings.HasSuffix(r.spec.Linux().RootfsPropagation, "shared") {
			r.fail(MountsPropagation, "/oci/linux/rootfsPropagation",
				"mounts propagate between the sandbox and the host",
				"remove rootfsPropagation")
		}
	},
	Fixes: []Fix{
		{
			For:        rules(MountsHostPath, MountsShared, MountsOtherType),
			Docker:     "remove it, and copy what the task needs into a `--tmpfs` with a size",
			Compose:    "remove it, and copy what the task needs into a `tmpfs` with a size",
			Kubernetes: "remove it, and copy what the task needs into an `emptyDir: {medium: Memory, sizeLimit: 64Mi}`",
			OCI:        "remove it, and copy what the task needs into a tmpfs with a size",
		},
		{
			For:        rules(Unbounded, AboveClass, MountsImageVolume),
			Docker:     "mount it as `--tmpfs=PATH:size=SIZE`, within the class's size",
			Compose:    "mount it as `tmpfs: [\"PATH:size=SIZE\"]`, within the class's size",
			Kubernetes: "mount it as `emptyDir: {medium: Memory, sizeLimit: SIZE}`, within the class's size",
			OCI:        "give it an option such as `size=64m`, within the class's size",
		},
		{
			For:        rules(MountsImplicitTmp),
			Profile:    "add `{path: /tmp, kind: tmpfs, size: 64MiB}` under `writable`",
			Docker:     "add `--tmpfs=/tmp:size=${tmp}m`",
			Compose:    "write `tmpfs: [\"/tmp:size=${tmp}m\"]`",
			Kubernetes: "mount an `emptyDir: {medium: Memory, sizeLimit: ${tmp}Mi}` on /tmp",
		},
		{For: rules(MountsMasked), Files: "keep what must be hidden out of the sandbox, and remove this path"},
		{
			For: rules(MountsTerminationLog),
			Kubernetes: "write `terminationMessagePath: /root/termination-log` on the container, " +
				"and keep the image's /root closed to other users",
		},
		{For: rules(MountsPodmanTmpfs), Files: "add `--read-only-tmpfs=false`"},
		{
			For: rules(MountsClaimSize),
			Files: "mount an `emptyDir: {medium: Memory, sizeLimit: SIZE}`; " +
				"or, if its storage class is known to enforce the size, waive it on a target",
		},
		{For: rules(MountsPropagation), Kubernetes: "remove `mountPropagation`"},
		{For: rules(Unbounded), Profile: "give it a size, such as `size: 64MiB`"},
	},
}

func mountsTmp(launch *spec.Spec) bool {
	return slices.ContainsFunc(launch.OCI.Mounts,
		func(m specs.Mount) bool { return path.Clean(m.Destination) == "/tmp" })
}

func checkMount(r *review, mount specs.Mount, field string) {
	switch {
	case spec.IsBind(mount):
		r.fail(MountsHostPath, field, fmt.Sprintf("the host path %s is mounted on %s", mount.Source, mount.Destination),
			"remove it, and copy what the task needs into a volume")
	case mount.Type == spec.Volume && mount.Source != "":
		r.fail(MountsShared, field, fmt.Sprintf("the volume %s outlives the task and is shared with others",
			mount.Source),
			"remove its source, so that each task gets a fresh one")
	case mount.Type != spec.Volume && mount.Type != spec.Tmpfs:
		r.fail(MountsOtherType, field, fmt.Sprintf("a %q file system is mounted on %s", mount.Type, mount.Destination),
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
			r.fail(MountsUndeclared, field, fmt.Sprintf("the class declares no %s on %s", mount.Type,
				mount.Destination),
				"remove it, or add it under writable in the profile")
			return
		}
		ceiling = r.class.Writable[declared].Size
	}
	bounded(r, "the size of "+mount.Destination, field, spec.MountSize(mount), ceiling)
}
