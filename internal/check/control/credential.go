package control

import (
	"regexp"
	"strings"
)

var (
	credentialName = regexp.MustCompile(`(?i)SECRET|PASSWORD|PASSWD|CREDENTIAL|TOKEN($|_)|(API|ACCESS|PRIVATE)_?KEY|` +
		`(^|_)(KEY|PAT|PASS|AUTH)$|_PWD$|^PGPASS`)
	// aboutCredential matches a setting of one, such as TOKEN_LIMIT. A URL that holds one is known by its value.
	aboutCredential = regexp.MustCompile(`(?i)_(LIMIT|BUDGET|COUNT|LENGTH|MAX|MIN|SIZE|TTL|TIMEOUT|LIFETIME|EXPIRY|` +
		`SECONDS|MINUTES|HOURS|DAYS|ENABLED|DISABLED|REQUIRED|TYPE|ENDPOINT|ISSUER|AUDIENCE)$|TOKEN_UR[LI]$`)
	// otherMeaning matches words that only look like one. GPG_KEY, in the official Python images, is a public key's ID.
	otherMeaning = regexp.MustCompile(`(?i)SECRETAR|PASSWORDLESS|^GPG_KEY$|` +
		`(^|_)(CACHE|SORT|PARTITION|PRIMARY|FOREIGN|ROUTING|IDEMPOTENCY|PUBLIC)_KEY$`)
	// password matches one in a URL or a connection string, and a private key.
	password = regexp.MustCompile(`(?i)://[^/@\s:]*:[^/@\s]+@|^\w+:[^/@\s]+@(tcp|unix)\(|` +
		`(^|[?&;\s])(password|passwd|pwd|(access_?)?token|api_?key|(client_?)?secret)=[^&;\s]|` +
		`PRIVATE KEY-----|-----BEGIN [A-Z ]*PRIVATE KEY`)
	// token matches one with a well-known prefix, and a JWT.
	token = regexp.MustCompile(`\b(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abpr]-|hf_|npm_|pypi-|AIza)` +
		`[\w-]{20,}|\bA[KS]IA[A-Z0-9]{16}\b|\beyJ[\w-]+\.eyJ`)
	// noSecret matches a switch, or what is given to a program that insists on a key which it will not use.
	noSecret = regexp.MustCompile(`(?i)^(|0|1|true|false|yes|no|on|off|none|unused)$`)
	// smallNumber matches NAME=value where that is a count, as in MAX_TOKEN=4096. A password can be that short.
	smallNumber = regexp.MustCompile(`(?i)TOKEN\w*=\d{1,5}$`)
)

// Credential says why a variable looks like one, or returns "". The answer holds the name, and never the value. It is
// the one detector, for a class, a file, an image and a running process alike.
func Credential(name, value string) string {
	switch {
	case LooksLikeCredential(name) && !noSecret.MatchString(value) && !smallNumber.MatchString(name+"="+value):
		return name + " is named like a credential"
	case HoldsCredential(value):
		return "the value of " + name + " holds a password or a key"
	default:
		return ""
	}
}

// LooksLikeCredential goes by a variable's name.
func LooksLikeCredential(name string) bool {
	return credentialName.MatchString(name) && !aboutCredential.MatchString(name) &&
		credentialName.MatchString(otherMeaning.ReplaceAllString(name, "_"))
}

// HoldsCredential goes by a variable's value.
func HoldsCredential(value string) bool {
	const shortestToken = 20
	// Most values are short and have none of these marks, and looking at that is quicker than the patterns.
	return strings.ContainsAny(value, "@= ") && password.MatchString(value) ||
		len(value) >= shortestToken && token.MatchString(value)
}
