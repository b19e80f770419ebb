package control

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/launch"
)

// AllowedFlags maps each flag of runsc that a class may set to its allowed values. None of them gives the task
// more of the host than gVisor's defaults do.
var AllowedFlags = map[string][]string{
	"allow-suid":         {"false"},
	"cpu-num-from-quota": {"true", "false"},
	"directfs":           {"true", "false"},
	"file-access":        {"exclusive", "shared"},
	"file-access-mounts": {"exclusive", "shared"},
	"host-fifo":          {"none"},
	"host-uds":           {"none"},
	"ignore-cgroups":     {"false"},
	"net-raw":            {"false"},
	"network":            {"none"},
	"oci-seccomp":        {"true"},
	"overlay2":           {"none", "root:memory", "root:self"},
	"platform":           {"systrap", "kvm", "ptrace"},
	"watchdog-action":    {"log", "panic"},
}

func flagAllowed(flag launch.Flag) bool { return slices.Contains(AllowedFlags[flag.Name], flag.Value) }

func checkRuntimeFlags(r *review) {
	for i, text := range r.spec.Runtime.Flags {
		flag, field := launch.ParseFlag(text), item("/runtime/flags", i)
		values, known := AllowedFlags[flag.Name]
		switch {
		case flagAllowed(flag):
		case flag.Name == "":
			r.fail("flag", field, fmt.Sprintf("%q is not a flag", text), "write each flag as one item, --name=value")
		case known:
			r.fail("flag", field, fmt.Sprintf("the flag %s is not on the allowlist", text), fmt.Sprintf("remove it, or write --%s=%s", flag.Name, values[0]))
		default:
			r.fail("flag", field, fmt.Sprintf("the flag --%s is not on the allowlist", flag.Name),
				"remove it, or "+document.Suggest(flag.Name, slices.Sorted(maps.Keys(AllowedFlags))))
		}
	}
}
