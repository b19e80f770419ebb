package profile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	// unexpanded is ${NAME} anywhere, GitHub's ${{ ... }}, or $NAME as the value or as a part of a path.
	unexpanded = regexp.MustCompile(`\$\{(\{|[A-Za-z_][^}]*\})|(^|:)\$[A-Z_][A-Z0-9_]*($|[:/])`)
	// credentialValue is a token with a well-known prefix, a private key, a JWT, or an address with a password.
	credentialValue = regexp.MustCompile(
		`\b(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abpr]-|hf_|npm_|pypi-|AIza)[\w-]{20,}|` +
			`\bA[KS]IA[A-Z0-9]{16}\b|-----BEGIN [A-Z ]*PRIVATE KEY|\beyJ[\w-]+\.eyJ|://[^/:@\s]*:[^/@\s]+@`)
	// plainSetting is a switch or a small number, as in TOKENIZERS_PARALLELISM or MAX_TOKEN_COUNT.
	plainSetting = regexp.MustCompile(`(?i)^(|true|false|yes|no|on|off|none|\d{1,5})$`)
)

// setEnv never repeats a value.
func (c *Class) setEnv(w *writtenClass) error {
	c.Env = w.Env
	for _, name := range slices.Sorted(maps.Keys(w.Env)) {
		at, value := document.Pointer("env", name), w.Env[name]
		warn := func(rule, problem, fix string) {
			c.Warnings = append(c.Warnings,
				verdict.Finding{Rule: rule, Message: name + problem, Fix: fix, Position: c.Locate(at)})
		}
		switch {
		// Nor this name: a NAME=value that was typed as a key would give the value away.
		case !variableName.MatchString(name) || strings.ContainsRune(value, 0):
			return c.errorf(at, "write `NAME: value`, with letters, digits and underscores in the name",
				"this is not a valid variable")
		case unexpanded.MatchString(value):
			warn("env-unexpanded", " refers to a variable, and nothing is expanded: the task gets that text",
				"write the value itself, unless it is a secret")
		case credentialValue.MatchString(value), control.LooksLikeCredential(name) && !plainSetting.MatchString(value):
			warn("env-credential", " looks like a credential, which every task of the class could read and give away",
				"remove it, and replace the credential if this file was ever shared")
		}
	}
	return nil
}
