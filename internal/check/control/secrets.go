package control

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

const envField = "/oci/process/env"

// The control and its rules.
var (
	Secrets = ID{"secrets"}

	SecretsUndeclared   = Secrets.rule("undeclared")
	SecretsInherited    = Secrets.rule("inherited")
	SecretsReferenced   = Secrets.rule("referenced")
	SecretsToken        = Secrets.rule("token")
	SecretsServiceLinks = Secrets.rule("service-links")
	SecretsInImage      = Secrets.rule("in-image")
)

// Findings here give a variable's name and never its value.
var secrets = Control{
	ID:       Secrets.name,
	Since:    1,
	Severity: 8.4,
	Passes:   "the task sees only declared variables, inherits none, and is given no secret or service-account token",
	Why:      "Whatever is in the task's environment belongs to whoever wrote the task.",
	Rules:    []AnyRule{SecretsUndeclared, SecretsInherited, SecretsReferenced},
	Values: func(launch *spec.Spec) []Value {
		var names []string
		for _, entry := range launch.Process().Env {
			name, _, _ := strings.Cut(entry, "=")
			names = append(names, name)
		}
		return []Value{
			{"variables", strings.Join(names, " ")}, {"inherited", len(launch.Secrets.Inherit)},
			{"references", len(launch.Secrets.References)},
		}
	},
	check: func(r *review) {
		for i, entry := range r.spec.Process().Env {
			checkVariable(r, entry, item(envField, i))
		}
		for i, name := range r.spec.Secrets.Inherit {
			name, _, _ = strings.Cut(name, "=")
			r.fail(SecretsInherited, item("/secrets/inherit", i), name+" is inherited from the launcher's environment",
				"remove it")
		}
		for i, name := range r.spec.Secrets.References {
			r.fail(SecretsReferenced, item("/secrets/references", i), "the secret "+name+" is handed to the task",
				"remove it")
		}
	},
	Fixes: []Fix{
		{For: rules(SecretsInherited, SecretsReferenced), Files: "remove it, and keep credentials outside the sandbox"},
		{For: rules(SecretsToken), Files: "write `automountServiceAccountToken: false` in the Pod's spec"},
		{For: rules(SecretsServiceLinks), Files: "write `enableServiceLinks: false` in the Pod's spec"},
	},
}

func checkVariable(r *review, entry, field string) {
	name, value, hasValue := strings.Cut(entry, "=")
	if !hasValue {
		// With no "=", the whole entry could be a pasted secret, so it is not repeated.
		r.fail(SecretsInherited, field, "a variable with no value takes the launcher's",
			"remove it, or give it a value")
		return
	}
	if r.class != nil {
		if declared, ok := r.class.Env[name]; !ok || declared != value {
			r.fail(SecretsUndeclared, field, "the class does not declare "+name+" with this value",
				"remove it, or add it under env in the profile")
			return
		}
	}
	if problem := Credential(name, value); problem != "" {
		r.fail(SecretsUndeclared, field, problem, "remove it, and replace the credential if this was ever shared")
	}
}

// CredentialsInImage returns a finding for each credential that an image sets, and that is still in the task's
// environment. `docker commit` puts a container's variables there.
func CredentialsInImage(environment, imageEnv []string) (findings []verdict.Finding) {
	for _, entry := range imageEnv {
		name, value, _ := strings.Cut(entry, "=")
		if problem := Credential(name, value); problem != "" && slices.Contains(environment, entry) {
			findings = append(findings, verdict.Finding{
				Rule: SecretsInImage.name, Result: verdict.Fail, Message: "in the image, " + problem,
				About: []string{name},
				Fix: "build the image without it, and replace the credential; " +
					"if it is none, set it to \"\" for the task",
			})
		}
	}
	return findings
}
