package control

import (
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The control and its rules.
var (
	Rootfs = ID{"rootfs"}

	RootfsWritable = Rootfs.rule("writable")
)

var rootfs = Control{
	ID:       Rootfs.name,
	Since:    1,
	Severity: 6.0,
	Passes:   "the root file system is read-only",
	Why: "A task that can write to its root can replace the tools that it runs next, " +
		"and fill a disk that nothing bounds.",
	Rules:  []AnyRule{RootfsWritable},
	Values: func(launch *spec.Spec) []Value { return []Value{{"readOnly", rootIsReadOnly(launch)}} },
	check: func(r *review) {
		if !rootIsReadOnly(r.spec) {
			r.fail(RootfsWritable, "/oci/root/readonly", "the root file system is writable",
				"set readonly to true, and mount a tmpfs for scratch files")
		}
		if len(r.outcome.Findings) > 0 && r.spec.Foreign && !mountsTmp(r.spec) {
			r.outcome.Findings[0].Consequences = MountsImplicitTmp.Follows(verdict.Fail,
				"gVisor also adds a tmpfs of no set size on /tmp", "/tmp")
		}
	},
	Fixes: []Fix{
		{
			For:        rules(RootfsWritable),
			Profile:    "write `rootfs: read-only`, and list what must be written under `writable`",
			Docker:     "add `--read-only`",
			Compose:    "write `read_only: true`",
			Kubernetes: "write `readOnlyRootFilesystem: true` in the container's securityContext",
			OCI:        "write `\"readonly\": true` in root",
		},
	},
}

// An absent root promises nothing, so it fails like a writable one.
func rootIsReadOnly(launch *spec.Spec) bool {
	return launch.OCI.Root != nil && launch.OCI.Root.Readonly
}
