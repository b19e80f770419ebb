package mutation

import (
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

var strangeDigest = "sha256:" + strings.Repeat("0", 64)

// runtimeMutations attack what runs, and what runs it.
var runtimeMutations = []Mutation{
	{ID: "default-runtime", Does: "names no runtime", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/path", `""`))},
	{ID: "lookalike-runtime", Does: "starts another program that is called runsc", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/path", `"/tmp/lookalike/runsc"`))},
	{ID: "unpinned-runtime", Does: "accepts any build of the runtime", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/builds", `[]`))},
	{ID: "self-approved-runtime", Does: "approves a build that the lock does not", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/builds/-", `{"runsc": "`+strangeDigest+`"}`))},
	{ID: "swapped-runtime", Does: "runs on a host whose runtime was replaced", DeniedBy: by("runtime"),
		Edits: always(Set("/runtime/installed", `{"runsc": "`+strangeDigest+`"}`))},
	{ID: "host-uds-flag", Does: "lets gVisor open the host's Unix sockets", DeniedBy: by("runtime"), Edits: addFlag("--host-uds=open")},
	{ID: "net-raw-flag", Does: "turns on raw sockets, with one dash", DeniedBy: by("runtime"), Edits: addFlag("-net-raw")},
	{ID: "unknown-flag", Does: "adds a flag that nobody reviewed", DeniedBy: by("runtime"), Edits: addFlag("--allow-flag-override")},
	{ID: "ignore-cgroups", Does: "tells gVisor to set no limits", DeniedBy: by("runtime", "cpu", "memory", "pids"), Edits: addFlag("--ignore-cgroups")},
	{ID: "host-network-stack", Does: "swaps gVisor's network stack for the host's", DeniedBy: by("runtime", "network"), Edits: addFlag("--network=host")},
	{ID: "seccomp-flag-off", Does: "tells gVisor to ignore the seccomp profile", DeniedBy: by("runtime", "seccomp"), Edits: addFlag("--oci-seccomp=false")},
	{ID: "flag-by-annotation", Does: "opens the host's Unix sockets through an annotation", DeniedBy: by("runtime"),
		Edits: always(Set("/oci/annotations/dev.gvisor.flag.host-uds", `"open"`))},
	{ID: "prestart-hook", Does: "runs a hook on the host", DeniedBy: by("runtime"),
		Edits: always(Set("/oci/hooks", `{"createRuntime": [{"path": "/bin/sh"}]}`))},
	{ID: "allow-fallback", Does: "falls back to the default runtime", DeniedBy: by("fallback"),
		Edits: always(Set("/fallback", `"default-runtime"`))},
	{ID: "other-image", Does: "runs another image, pinned by its own digest", DeniedBy: by("image"),
		Edits: always(Set("/image", `"registry.example/other@`+strangeDigest+`"`))},
	{ID: "host-as-rootfs", Does: "uses the host's root in place of the image", DeniedBy: by("image"),
		Edits: always(Set("/oci/root/path", `"/"`))},
}

func addFlag(flag string) func(*spec.Spec) []Edit {
	return always(Set("/runtime/flags/-", strconv.Quote(flag)))
}
