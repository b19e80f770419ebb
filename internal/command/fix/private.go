package fix

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// credential is a variable whose value no diff may show.
type credential struct{ name, value string }

var assignment = regexp.MustCompile(`\b([A-Z][A-Z0-9_]*)["']?(?:=|: +)(?:"([^"$]+)"|'([^']+)'|([^\s"'$,}\]]+))`)

// credentialsIn takes those of a file's workloads, and those that are only assigned in its text, as a script's own are.
func credentialsIn(found *formats.Found, file *File) (all []credential) {
	add := func(name, value string) {
		if value != "" && (control.LooksLikeCredential(name) || control.HoldsCredential(value)) {
			all = append(all, credential{name, value})
		}
	}
	for _, workload := range found.Workloads {
		if workload.File != file.Path {
			continue
		}
		for _, launch := range workload.Specs() {
			for _, entry := range launch.Process().Env {
				name, value, _ := strings.Cut(entry, "=")
				add(name, value)
			}
		}
	}
	for _, match := range assignment.FindAllStringSubmatch(file.text, -1) {
		add(match[1], match[2]+match[3]+match[4])
	}
	return all
}

// hide goes by the place as well as the value: a password such as "postgres" is also a service's name.
func hide(diff string, credentials []credential) string {
	for _, each := range credentials {
		if strings.Contains(each.value, "\n") {
			diff = safetext.Redact(diff, []string{each.value})
		} else if strings.Contains(diff, each.value) {
			assigned := regexp.MustCompile(`((?:` + regexp.QuoteMeta(each.name) + `|value)["']?[=:][\s"'>|+-]*)` +
				regexp.QuoteMeta(each.value))
			diff = assigned.ReplaceAllString(diff, "${1}[redacted]")
		}
	}
	return diff
}
