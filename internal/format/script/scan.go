package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// telltales are in every text that can start a container, in one case or the other.
var telltales = strings.Fields(`docker podman nerdctl kube helm runsc runc crun ctr crictl compose engine container
	apiversion services: nomad --rm --privileged --cap- --security-opt --tmpfs --net --volume --mount --runtime
	-it -ti`)

var telltaleCommands = []string{"up -d", "apply -f", "$dc", "${dc", "$(dc", "oc "}

// MayLaunch is a quick test, which passes over most files.
func MayLaunch(text string) bool {
	text = strings.ToLower(text)
	has := func(telltale string) bool { return strings.Contains(text, telltale) }
	return slices.ContainsFunc(telltales, has) || slices.ContainsFunc(telltaleCommands, has)
}

const (
	space    = `(?:[ \t]|\\\n)+`
	variable = `"?\$[({]?\w*(?i:docker|podman|nerdctl|engine)\w*[)}]?"?`
	// The next word is a flag, a variable or an image. A bare name is one only where nothing follows it.
	goesOn = `(?:-\w|--\w|["']?[$%{]|` + "`" + `|\S*[:/@]\w|[a-z][\w.-]*[ \t]*$|(?:alpine|busybox|ubuntu|debian)\b)`
)

// launchText matches a `docker run` in text that is not parsed.
var launchText = regexp.MustCompile(`(?m)(?:\b(?:docker|podman|nerdctl)(?:\.exe)?|` + variable + `)(?:` + space +
	`(?:\$\S+|-\S+(?: [^-\s]\S*)??|container))*` + space + `(?:run|create)` + space + goesOn +
	`|\b(?:docker|podman|nerdctl) run$`)

// declaredLaunch matches what starts a container in Terraform, Nomad and a Quadlet unit.
var declaredLaunch = regexp.MustCompile(`(?m)^[ \t]*(?:resource\s+"(?:docker_(?:container|service)|helm_release|` +
	`kubernetes_(?:pod|job|cron_job|deployment|stateful_set|daemon_?set)(?:_v1)?)"|driver\s*=\s*"(?:docker|podman)"|` +
	`\[Container\]$)`)

var (
	comment = regexp.MustCompile(`(?m)^[ \t]*(?://|(?i:rem) |::|;).*|(?:^|[ \t])#.*`)
	printed = regexp.MustCompile(`(?im)^[ \t]*@?(?:echo|printf|label|write-\w+|\$\((?:info|warning|error))\s[^|;&\n]*$`)
)

// Scan reports each launch in text that cannot be parsed, for the reason given.
func (r *Reader) Scan(source shell.Source, reason string) {
	const most = 100
	if !MayLaunch(source.Text) {
		return
	}
	nothing := func(string) string { return "" }
	source = source.Replace(comment, nothing).Replace(printed, nothing)
	for _, pattern := range []*regexp.Regexp{launchText, declaredLaunch} {
		for _, found := range pattern.FindAllStringIndex(source.Text, most) {
			r.add(format.Unread("launch", format.DockerRun, source.Position(found[0]),
				"this starts a container, and "+reason,
				"move the command to a shell script, or check what runs with `sudo sandvet audit`"))
		}
	}
	for _, found := range launcherInText.FindAllStringSubmatchIndex(source.Text, -1) {
		at := shell.Word{Position: source.Position(found[2])}
		if launch := r.otherLaunchIn(source.Text[found[0]:found[1]], at); launch != nil {
			r.add(launch)
		}
	}
}

// NamesLaunch tells a script that has no name from YAML with a mistake in it.
func NamesLaunch(text string) bool {
	return strings.Contains(text, " <<") || launchText.MatchString(text) || plainRun.MatchString(text)
}

var plainRun = regexp.MustCompile(`(?m)^[^#\n]*\b(docker|podman|nerdctl|kubectl)\b.*\b(run|create|apply)\b`)
