package fix

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format/formats"
)

const redacted = "[redacted]"

// credentialsIn returns each line of each credential that a file's workloads are given. Those are the ones that can be
// written apart from their name.
func credentialsIn(found *formats.Found, path string) (lines []string) {
	for _, workload := range found.Workloads {
		if workload.File != path {
			continue
		}
		for _, launch := range workload.Specs() {
			for _, entry := range launch.Process().Env {
				name, value, _ := strings.Cut(entry, "=")
				if control.LooksLikeCredential(name) || control.HoldsCredential(value) {
					lines = append(lines, strings.Split(strings.TrimSpace(value), "\n")...)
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
	// A switch, or a variable that has no default, says nothing.
	noSecret = regexp.MustCompile(`^["']?(true|false|\$\{?\w+\}?|[|>{\[].?)?["']?$`)
	// Kubernetes has these for the name of a secret, or of a part of one.
	namesSecret = regexp.MustCompile(`^(key|secret|secret[A-Z]\w+|secrets)$`)
)

// hide goes by the place as well as the value: a password such as "postgres" is also a service's name.
func hide(diff string, credentials []string) string {
	for _, value := range credentials {
		if value != "" && strings.Contains(diff, value) {
			alone := regexp.MustCompile(`(?m)((?:^[-+ ][ \t]+|\bvalue["']?:[ \t]*)["']?)` + regexp.QuoteMeta(value) +
				`(["']?[ \t\r]*(?:$|[,}#]))`)
			diff = alone.ReplaceAllString(diff, "${1}"+redacted+"${2}")
		}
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
