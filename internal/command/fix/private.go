package fix

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
)

const redacted = "[redacted]"

// credentialsIn returns, for each edited file, each line of each credential that its workloads are given. Those are the
// ones that can be written apart from their name.
func credentialsIn(workloads []*format.Workload, edited map[string]string) map[string]map[string]bool {
	lines := map[string]map[string]bool{}
	for path := range edited {
		lines[path] = map[string]bool{}
	}
	for _, workload := range workloads {
		for _, path := range slices.DeleteFunc(slices.Clone(workload.Files()),
			func(path string) bool { return lines[path] == nil }) {
			for _, launch := range workload.Specs() {
				for _, entry := range launch.Process().Env {
					name, value, _ := strings.Cut(entry, "=")
					for line := range strings.Lines(value) {
						if control.LooksLikeCredential(name) || control.HoldsCredential(value) {
							lines[path][strings.TrimSpace(line)] = true
						}
					}
				}
			}
		}
	}
	return lines
}

const word = `("[^"\n]*"|'[^'\n]*'|\$\{[^}\n]*\}|[^\s"',}\]]+)`

var (
	assignment = regexp.MustCompile(`([A-Za-z][\w-]*)["']?(?:=|:[ \t]+)` + word)
	// These come after another word, with no name of their own.
	unnamed = regexp.MustCompile(`(?:\b(Bearer|Basic)|\b(login)\b.* -p|--(password|token|api-key)) +` + word)
	// alone matches a value that has a line to itself, or that follows the key `value`.
	alone = []*regexp.Regexp{
		regexp.MustCompile(`(?m)(^[-+ ][ \t]+)([^\r\n]*\S)`),
		regexp.MustCompile(`(\bvalue["']?:[ \t]*)("[^"\n]*"|'[^'\n]*'|[^\r\n,}]*[^\s,}])`),
		regexp.MustCompile(`(\bvalue["']?:[ \t]*)([^\r\n]*\S)`),
	}
	// A switch, or a variable that has no default, says nothing.
	noSecret = regexp.MustCompile(`^["']?(true|false|\$\{?\w+\}?|[|>{\[].?)?["']?$`)
	// Kubernetes has these for the name of a secret, or of a part of one.
	namesSecret = regexp.MustCompile(`^(key|secret|secret[A-Z]\w+|secrets)$`)
)

// hide goes by the place as well as the value: a password such as "postgres" is also a service's name.
func hide(diff string, credentials map[string]bool) string {
	for _, pattern := range alone {
		diff = pattern.ReplaceAllStringFunc(diff, func(found string) string {
			parts := pattern.FindStringSubmatch(found)
			if value, _, _ := strings.Cut(parts[2], " #"); credentials[parts[2]] ||
				credentials[strings.Trim(value, `"' `)] {
				return parts[1] + redacted
			}
			return found
		})
	}
	var hideAssigned func(text string) string
	hideAssigned = func(text string) string {
		return assignment.ReplaceAllStringFunc(text, func(found string) string {
			parts := assignment.FindStringSubmatch(found)
			name, value := strings.ReplaceAll(parts[1], "-", "_"), parts[2]
			if control.LooksLikeCredential(name) && !namesSecret.MatchString(name) && !noSecret.MatchString(value) ||
				control.HoldsCredential(value) {
				return strings.TrimSuffix(found, value) + redacted
			}
			return strings.TrimSuffix(found, value) + hideAssigned(value) // as in --env=NAME=value
		})
	}
	return unnamed.ReplaceAllStringFunc(hideAssigned(diff), func(found string) string {
		if value := unnamed.FindStringSubmatch(found)[4]; !noSecret.MatchString(value) {
			return strings.TrimSuffix(found, value) + redacted
		}
		return found
	})
}
