package control

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/spec"
)

const envField = "/oci/process/env"

// Findings here give a variable's name and never its value.
var secrets = Control{
	ID:       "secrets",
	Since:    1,
	Severity: 8.4,
	Passes:   "the task sees only declared variables, inherits none, and is given no secret or service-account token",
	Why:      "Whatever is in the task's environment belongs to whoever wrote the task.",
	Rules:    []string{"undeclared", "inherited", "referenced"},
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
			r.fail("inherited", item("/secrets/inherit", i), name+" is inherited from the launcher's environment",
				"remove it")
		}
		for i, name := range r.spec.Secrets.References {
			r.fail("referenced", item("/secrets/references", i), "the secret "+name+" is handed to the task",
				"remove it")
		}
	},
	Fixes: []Fix{
		{For: rules("inherited", "referenced"), Files: "remove it, and keep credentials outside the sandbox"},
		{For: rules("token"), Files: "write `automountServiceAccountToken: false` in the Pod's spec"},
		{For: rules("service-links"), Files: "write `enableServiceLinks: false` in the Pod's spec"},
	},
}

var credentialName = regexp.MustCompile(
	`(?i)SECRET|PASSWORD|PASSWD|CREDENTIAL|TOKEN($|_)|(API|ACCESS|PRIVATE)_?KEY|` +
		`(^|_)(KEY|PAT|PASS|AUTH)$|_PWD$|^PGPASS`)

var (
	// aboutCredential matches a setting of one, such as TOKEN_LIMIT. A URL that holds one is known by its value.
	aboutCredential = regexp.MustCompile(`(?i)_(LIMIT|BUDGET|COUNT|LENGTH|MAX|MIN|SIZE|TTL|TIMEOUT|LIFETIME|EXPIRY|` +
		`SECONDS|MINUTES|HOURS|DAYS|ENABLED|DISABLED|REQUIRED|TYPE|ENDPOINT|ISSUER|AUDIENCE)$|TOKEN_UR[LI]$`)
	// otherMeaning matches words that only look like one. GPG_KEY, in the official Python images, is a public key's ID.
	otherMeaning = regexp.MustCompile(`(?i)SECRETAR|PASSWORDLESS|^GPG_KEY$|` +
		`(^|_)(CACHE|SORT|PARTITION|PRIMARY|FOREIGN|ROUTING|IDEMPOTENCY|PUBLIC)_KEY$`)
	// credentialValue matches a password in a URL or a connection string, and a private key.
	credentialValue = regexp.MustCompile(`(?i)://[^/@\s:]*:[^/@\s]+@|^\w+:[^/@\s]+@(tcp|unix)\(|` +
		`(^|[?&;\s])(password|passwd|pwd|(access_?)?token|api_?key|(client_?)?secret)=[^&;\s]|PRIVATE KEY-----`)
)

// LooksLikeCredential goes by a variable's name.
func LooksLikeCredential(name string) bool {
	return credentialName.MatchString(name) && !aboutCredential.MatchString(name) &&
		credentialName.MatchString(otherMeaning.ReplaceAllString(name, "_"))
}

// HoldsCredential goes by a variable's value.
func HoldsCredential(value string) bool {
	// Most values have none of these, and looking for them is quicker than the pattern.
	return strings.ContainsAny(value, "@= ") && credentialValue.MatchString(value)
}

func checkVariable(r *review, entry, field string) {
	name, value, hasValue := strings.Cut(entry, "=")
	switch {
	case !hasValue:
		// With no "=", the whole entry could be a pasted secret, so it is not repeated.
		r.fail("inherited", field, "a variable with no value takes the launcher's", "remove it, or give it a value")
	case r.class == nil:
		if LooksLikeCredential(name) {
			r.fail("undeclared", field, name+" is named like a credential", "remove it")
		} else if HoldsCredential(value) {
			r.fail("undeclared", field, "the value of "+name+" holds a password or a key", "remove it")
		}
	default:
		if declared, ok := r.class.Env[name]; !ok || declared != value {
			r.fail("undeclared", field, "the class does not declare "+name+" with this value",
				"remove it, or add it under env in the profile")
		}
	}
}
