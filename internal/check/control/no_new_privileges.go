package control

import "github.com/sandvet/sandvet/internal/spec"

var noNewPrivileges = Control{
	ID:     "no-new-privileges",
	Passes: "no-new-privileges is set",
	Why:    "Without it, any setuid file in the image is a way back to root.",
	Rules:  []string{"unset"},
	Values: func(launch *spec.Spec) []Value { return []Value{{"noNewPrivileges", launch.Process().NoNewPrivileges}} },
	check: func(r *review) {
		if !r.spec.Process().NoNewPrivileges {
			r.fail("unset", "/oci/process/noNewPrivileges", "a setuid file can raise the task's privileges", "set noNewPrivileges to true")
		}
	},
}
