package control

import "github.com/sandvet/sandvet/internal/launch"

var noNewPrivileges = Control{
	ID:     "no-new-privileges",
	Passes: "no-new-privileges is set",
	Why:    "Without it, any setuid file in the image is a way back to root.",
	Rules:  []string{"unset"},
	Values: func(spec *launch.Spec) []Value { return []Value{{"noNewPrivileges", spec.Process().NoNewPrivileges}} },
	check: func(r *review) {
		if !r.spec.Process().NoNewPrivileges {
			r.fail("unset", "/oci/process/noNewPrivileges", "a setuid file can raise the task's privileges", "set noNewPrivileges to true")
		}
	},
}
