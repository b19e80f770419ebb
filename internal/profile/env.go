package profile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	// unexpanded is ${NAME} anywhere, GitHub's ${{ ... }}, or $NAME as the value or as a part of a path.
	unexpanded = regexp.MustCompile(`\$\{(\{|[A-Za-z_][^}]*\})|(^|:)\$[A-Z_][A-Z0-9_]*($|[:/])`)
)

// setEnv never repeats a value.
func (c *Class) setEnv(w *writtenClass) error {
	c.Env = w.Env
	for _, name := range slices.Sorted(maps.Keys(w.Env)) {
		at, value := document.Pointer("env", name), w.Env[name]
		switch {
		// Nor this name: a NAME=value that was typed as a key would give the value away.
		case !variableName.MatchString(name) || strings.ContainsRune(value, 0):
			return c.errorf(at, "write `NAME: value`, with letters, digits and underscores in the name",
				"this is not a valid variable")
		case unexpanded.MatchString(value):
			c.Warnings = append(c.Warnings, verdict.Finding{
				Rule: "env-unexpanded", Position: c.Locate(at),
				Message: name + " refers to a variable, and nothing is expanded: the task gets that text",
				Fix:     "write the value itself, unless it is a secret",
			})
		}
	}
	return nil
}
