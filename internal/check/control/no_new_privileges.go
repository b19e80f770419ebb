package control

import "github.com/sandvet/sandvet/internal/spec"

// The control and its rules.
var (
	NoNewPrivileges = ID{"no-new-privileges"}

	NoNewPrivilegesUnset = NoNewPrivileges.rule("unset")
)

var noNewPrivileges = Control{
	ID:       NoNewPrivileges.name,
	Since:    1,
	Severity: 6.5,
	Passes:   "no-new-privileges is set",
	Why:      "Without it, any setuid file in the image is a way back to root.",
	Rules:    []AnyRule{NoNewPrivilegesUnset},
	Values:   func(launch *spec.Spec) []Value { return []Value{{"noNewPrivileges", launch.Process().NoNewPrivileges}} },
	check: func(r *review) {
		if !r.spec.Process().NoNewPrivileges {
			r.fail(NoNewPrivilegesUnset, "/oci/process/noNewPrivileges",
				"a setuid file can raise the task's privileges",
				"set noNewPrivileges to true")
		}
	},
	Fixes: []Fix{
		{
			For:        rules(NoNewPrivilegesUnset),
			Docker:     "add `--security-opt=no-new-privileges`",
			Compose:    "write `security_opt: [no-new-privileges:true]`",
			Kubernetes: "write `allowPrivilegeEscalation: false` in the container's securityContext",
			OCI:        "write `\"noNewPrivileges\": true` in process",
		},
	},
}
