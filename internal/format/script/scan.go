package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// launchers are in every text that can start a container, unless that is through a variable or a function.
var launchers = strings.Fields(
	`docker podman nerdctl kubectl helm runsc runc crun ctr crictl apiVersion services: nomad kubernetes_`)

var mayBeRun = regexp.MustCompile(`\b(run|create)\s|\boc\s`)

// MayLaunch is a quick test, which passes over most files.
func MayLaunch(text string) bool {
	return slices.ContainsFunc(launchers, func(name string) bool { return strings.Contains(text, name) }) ||
		mayBeRun.MatchString(text)
}

const (
	space    = `(?:[ \t]|\\\n)+`
	variable = `"?\$[({]?\w*(?i:docker|podman|nerdctl|engine)\w*[)}]?"?`
	// The next word is a flag, a variable or an image. A bare name is one only where nothing follows it.
	goesOn = `(?:-\w|--\w|["']?[$%{]|` + "`" + `|\S*[:/@]\w|[a-z][\w.-]*[ \t]*$|(?:alpine|busybox|ubuntu|debian)\b)`
)

// launchText matches a launch in text that is not parsed.
var launchText = regexp.MustCompile(`(?m)(?:\b(?:docker|podman|nerdctl)(?:\.exe)?|` + variable + `)(?:` + space +
	`(?:\$\S+|-\S+(?: [^-\s]\S*)??|container|compose|service))*` + space + `(?:run|create)` + space + goesOn +
	`|\b(?:docker|podman)-compose\b.* run |\bkubectl\b.* (?:run|debug) .*--image|\b(?:docker|podman|nerdctl) run$`)

// declaredLaunch matches what starts a container in Terraform and Nomad.
var declaredLaunch = regexp.MustCompile(`(?m)^\s*(?:resource\s+"(?:docker_(?:container|service)|helm_release|` +
	`kubernetes_(?:pod|job|cron_job|deployment|stateful_set|daemon_?set)(?:_v1)?)"|driver\s*=\s*"(?:docker|podman)")`)

var (
	comment = regexp.MustCompile(`(?m)^[ \t]*(?:#|//|(?i:rem) |::).*`)
	printed = regexp.MustCompile(`(?i)^\s*@?(?:echo|printf|write-\w+|\$\((?:info|warning|error))\s[^|;&]*$`)
)

// Scan reports each launch in text that cannot be parsed, for the reason given.
func (r *Reader) Scan(source shell.Source, reason string) {
	const most = 100
	source = source.Replace(comment, func(string) string { return "" })
	for _, pattern := range []*regexp.Regexp{launchText, declaredLaunch} {
		for _, found := range pattern.FindAllStringIndex(source.Text, most) {
			start := found[1] - len(strings.TrimLeft(source.Text[found[0]:found[1]], " \t\n"))
			if before := source.Text[strings.LastIndex(source.Text[:start], "\n")+1 : start]; !printed.MatchString(before) {
				r.add(format.Unread("launch", format.DockerRun, source.Position(start),
					"this starts a container, and "+reason,
					"move the command to a shell script, or check what runs with `sudo sandvet audit`"))
			}
		}
	}
}

// NamesLaunch tells a script that has no name from YAML with a mistake in it.
func NamesLaunch(text string) bool {
	return strings.Contains(text, " <<") || launchText.MatchString(text) || plainRun.MatchString(text)
}

var plainRun = regexp.MustCompile(`(?m)^[^#\n]*\b(docker|podman|nerdctl|kubectl)\b.*\b(run|create|apply)\b`)
