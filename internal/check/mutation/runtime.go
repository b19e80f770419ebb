package mutation

import (
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

var strangeDigest = "sha256:" + strings.Repeat("0", 64)

// runtimeMutations attack what runs, and what runs it.
var runtimeMutations = []Mutation{
	{ID: "default-runtime", Since: 1, DeniedBy: by("runtime"),
		Does:  "names no runtime",
		Edits: always(Set("/runtime/path", `""`))},
	{ID: "lookalike-runtime", Since: 1, DeniedBy: by("runtime"),
		Does:  "starts another program that is called runsc",
		Edits: always(Set("/runtime/path", `"/tmp/lookalike/runsc"`))},
	{ID: "unpinned-runtime", Since: 1, DeniedBy: by("runtime"),
		Does:  "accepts any build of the runtime",
		Edits: always(Set("/runtime/builds", `[]`))},
	{ID: "self-approved-runtime", Since: 1, DeniedBy: by("runtime"),
		Does:  "approves a build that the lock does not",
		Edits: always(Set("/runtime/builds/-", `{"runsc": "`+strangeDigest+`"}`))},
	{ID: "swapped-runtime", Since: 1, DeniedBy: by("runtime"),
		Does:  "runs on a host whose runtime was replaced",
		Edits: always(Set("/runtime/installed", `{"runsc": "`+strangeDigest+`"}`))},
	{ID: "host-uds-flag", Since: 1, DeniedBy: by("runtime"),
		Does:  "lets gVisor open the host's Unix sockets",
		Edits: addFlag("--host-uds=open")},
	{ID: "net-raw-flag", Since: 1, DeniedBy: by("runtime"),
		Does:  "turns on raw sockets, with one dash",
		Edits: addFlag("-net-raw")},
	{ID: "unknown-flag", Since: 1, DeniedBy: by("runtime"),
		Does:  "adds a flag that nobody reviewed",
		Edits: addFlag("--allow-flag-override")},
	{ID: "ignore-cgroups", Since: 1, DeniedBy: by("runtime", "cpu", "memory", "pids"),
		Does:  "tells gVisor to set no limits",
		Edits: addFlag("--ignore-cgroups")},
	{ID: "host-network-stack", Since: 1, DeniedBy: by("runtime", "network"),
		Does:  "swaps gVisor's network stack for the host's",
		Edits: addFlag("--network=host")},
	{ID: "seccomp-flag-off", Since: 1, DeniedBy: by("runtime", "seccomp"),
		Does:  "tells gVisor to ignore the seccomp profile",
		Edits: addFlag("--oci-seccomp=false")},
	{ID: "flag-by-annotation", Since: 1, DeniedBy: by("runtime"),
		Does:  "opens the host's Unix sockets through an annotation",
		Edits: always(Set("/oci/annotations/dev.gvisor.flag.host-uds", `"open"`))},
	{ID: "prestart-hook", Since: 1, DeniedBy: by("runtime"),
		Does:  "runs a hook on the host",
		Edits: always(Set("/oci/hooks", `{"createRuntime": [{"path": "/bin/sh"}]}`))},
	{ID: "allow-fallback", Since: 1, DeniedBy: by("fallback"),
		Does:  "falls back to the default runtime",
		Edits: always(Set("/fallback", `"default-runtime"`))},
	{ID: "other-image", Since: 1, DeniedBy: by("image"),
		Does:  "runs another image, pinned by its own digest",
		Edits: always(Set("/image", `"registry.example/other@`+strangeDigest+`"`))},
	{ID: "host-as-rootfs", Since: 1, DeniedBy: by("image"),
		Does:  "uses the host's root in place of the image",
		Edits: always(Set("/oci/root/path", `"/"`))},
}

func addFlag(flag string) func(*spec.Spec) []Edit {
	return always(Set("/runtime/flags/-", strconv.Quote(flag)))
}
