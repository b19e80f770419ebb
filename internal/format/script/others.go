package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	fixWriteOut = "write the command itself, outside any quotes or variables"
	fixAudit    = "check what it starts with `sudo sandvet audit`"
)

// unfollowed returns the launch in a command that is no plain `docker run`, or nil.
func unfollowed(command *shell.Command, uses []docker.Command, isProse bool) *format.Workload {
	words := command.Words
	if words[len(words)-1].Text == "--help" {
		return nil
	}
	hidden := func(name, message string) *format.Workload {
		return format.Unread(name, format.DockerRun, words[0].Position, message, fixWriteOut)
	}
	for _, use := range uses {
		switch {
		case use.HasVariable && (len(use.Rest) == 0 || use.IsRun()) && (use.IsPlain() || use.IsRun()):
			return hidden(use.Program(), "a variable stands before the subcommand, and may make this any launch")
		case use.IsRun() && (!isProse || use.IsPlain()):
			return hidden(use.Program()+" run", "this launch goes through "+words[0].Program()+", which is not followed")
		}
	}
	if slices.ContainsFunc(words, func(word shell.Word) bool { return launchText.MatchString(word.Text) }) && !isProse {
		return hidden("launch", "this launch is behind quotes, which are not followed")
	} else if isProse && !isLauncher(words[0]) {
		return nil
	}
	for i, word := range words {
		if isLauncher(word) {
			if found := otherLaunch(command, word.Program(), words[i+1:]); found != nil {
				return found
			}
		} else if len(uses) == 0 && isDisguisedRun(words[i:]) {
			return hidden(word.Program()+" run", "the program is a variable or a wrapper, so this could be any launch")
		}
	}
	return nil
}

var engineVariable = regexp.MustCompile(`(?i)^\$.*(docker|podman|nerdctl|engine|container|compose|kubectl|\bOCI)`)

func isDisguisedRun(words []shell.Word) bool {
	if len(words) > 2 && words[1].Text == "container" {
		words = slices.Concat(words[:1], words[2:])
	}
	if len(words) < 3 || words[1].Text != "run" && words[1].Text != "create" {
		return false
	}
	return words[0].Expands && engineVariable.MatchString(words[0].Text) ||
		strings.HasPrefix(words[2].Text, "-") && docker.HasRunFlag(words[2:])
}

// launchRule is one way for another program to start a container.
type launchRule struct {
	// programs is a list, and the pattern is tried on what follows one of them.
	programs string
	pattern  *regexp.Regexp
	// The subcommand is the pattern's first group.
	message, fix string
	// files, if set, returns those in which the launch is written. With all of them read, it needs no word.
	files func(command *shell.Command, arguments []shell.Word) func([]verdict.Input) bool
}

func after(subcommand string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?:-\S+(?: [^-\s]\S*)??|\$\S+) )*(` + subcommand + `)(?: |$)`)
}

const (
	composeFlags  = `(?: -\S+(?: [^-\s]\S*)??| \$\S+)*`
	notAmongFiles = "it starts what is in files that are not among those that were checked"
	fixNameFiles  = "check those files with it"
)

var launchRules = []launchRule{
	{"podman", after(`compose` + composeFlags + ` (?:up|run)|kube play|play kube`), podmanIgnores, fixPodman, nil},
	{"podman-compose", after(`up|run`), podmanIgnores, fixPodman, nil},
	{"docker nerdctl", after(`compose` + composeFlags + ` run`), composeRun, fixAudit, nil},
	{"docker-compose", after(`run`), composeRun, fixAudit, nil},
	{"docker nerdctl", after(`compose` + composeFlags + ` (?:up|create)`), notAmongFiles, fixNameFiles, composeFiles},
	{"docker-compose", after(`up|create`), notAmongFiles, fixNameFiles, composeFiles},
	{"docker", after(`service create|stack deploy`), "Swarm drops some settings, and is not read", fixAudit, nil},
	{
		"kubectl oc", after(`run|debug|create (?:deployment|deploy|job|cronjob|cj)|set image`),
		"kubectl makes this Pod itself", "check what it sends: add `--dry-run=client -o yaml | sandvet check -`", nil,
	},
	{
		"kubectl oc", after(`(?:apply|create|replace)(?: \S+)*? (?:-[fk]\S*|--filename\S*|--kustomize\S*)`), notAmongFiles,
		"check those files with it, or pipe what it applies to `sandvet check -`", appliedFiles,
	},
	{
		"helm", after(`install|upgrade`), "it installs a chart, with values or from a place that was not checked",
		"check what it installs: `helm template`, with the same arguments, `| sandvet check -`", chartFiles,
	},
	{"ctr crictl", after(`runp?|(?:c|containers?) create`), "its flags are not read", fixAudit, nil},
	{"runsc runc crun", after(`run|create|do`), "its flags and its bundle are not read", fixAudit, nil},
}

const (
	podmanIgnores = "podman may ignore the runtime that the file names"
	fixPodman     = "start it with `podman --runtime runsc run`, or " + fixAudit
	composeRun    = "its flags can change the service, and are not read"
)

func isLauncher(word shell.Word) bool {
	return slices.ContainsFunc(launchRules, func(rule launchRule) bool {
		return slices.Contains(strings.Fields(rule.programs), word.Program())
	})
}

var subcommands = regexp.MustCompile(`\b(compose|kube|play|up|runp?|create|service|stack|deploy|debug|set|apply|` +
	`replace|install|upgrade|do)\b`)

func otherLaunch(command *shell.Command, program string, arguments []shell.Word) *format.Workload {
	line := shell.Line(arguments)
	if strings.Contains(line, "--dry-run") && command.To == nil {
		return nil
	}
	for _, rule := range launchRules {
		found := rule.pattern.FindStringSubmatch(line)
		if found == nil || !slices.Contains(strings.Fields(rule.programs), program) {
			continue
		}
		// Only these words are repeated, since a flag's value among them could be a secret.
		name := strings.Join(append([]string{program}, subcommands.FindAllString(found[1], 2)...), " ")
		launch := format.Unread(name, format.Script, command.Words[0].Position, rule.message, rule.fix)
		if rule.files != nil {
			launch.Through = rule.files(command, arguments)
		}
		return launch
	}
	return nil
}

func valuesOf(arguments []shell.Word, flags ...string) (values []string) {
	for i, word := range arguments {
		name, value, hasValue := strings.Cut(word.Text, "=")
		switch {
		case !slices.Contains(flags, name):
		case hasValue:
			values = append(values, value)
		case i+1 < len(arguments):
			values = append(values, arguments[i+1].Text)
		}
	}
	return values
}

func always([]verdict.Input) bool { return true }

func composeFiles(command *shell.Command, arguments []shell.Word) func([]verdict.Input) bool {
	switch files := valuesOf(arguments, "-f", "--file"); {
	case slices.Equal(files, []string{"-"}) && hereDocumentOf(command):
		return always
	case files != nil:
		return format.AllRead(files)
	}
	return func(inputs []verdict.Input) bool {
		return slices.ContainsFunc(inputs, func(input verdict.Input) bool { return input.Format == format.Compose })
	}
}

// hereDocumentOf reports whether a command reads one as it was written, which has then been looked at by itself.
func hereDocumentOf(command *shell.Command) bool {
	from := command.From
	if from != nil && from.Input != nil && len(from.Words) == 1 && from.Words[0].Text == "cat" {
		command = from
	}
	return command.Input != nil && !wholeVariable.MatchString(command.Input.Text)
}

var (
	wholeVariable = regexp.MustCompile(`(?m)^\$\S+$`)
	// These print an object that has no container.
	makesSettings = regexp.MustCompile(`\bcreate (secret|configmap|cm|namespace|ns|serviceaccount|sa|\w*role\w*) `)
)

func appliedFiles(command *shell.Command, arguments []shell.Word) func([]verdict.Input) bool {
	files := valuesOf(arguments, "-f", "--filename", "-k", "--kustomize")
	isPiped := files == nil || slices.Equal(files, []string{"-"})
	switch {
	case isPiped && hereDocumentOf(command),
		isPiped && command.From != nil && makesSettings.MatchString(shell.Line(command.From.Words)):
		return always
	case slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, "://") }):
		return nil
	default:
		return format.AllRead(files)
	}
}

func chartFiles(_ *shell.Command, arguments []shell.Word) func([]verdict.Input) bool {
	var charts []string
	for _, word := range arguments {
		if strings.HasPrefix(word.Text, "--set") || word.Text == "-f" || strings.HasPrefix(word.Text, "--values") {
			return nil
		} else if strings.Contains(word.Text, "/") && !strings.HasPrefix(word.Text, "-") || word.Text == "." {
			charts = append(charts, word.Text+"/Chart.yaml")
		}
	}
	return format.AllRead(charts)
}

// ReadKubeUnit is for a Quadlet unit that has Podman play a manifest.
func (r *Reader) ReadKubeUnit(file shell.Source) {
	for _, setting := range shell.UnitSettings(file) {
		if setting.Section == "Kube" && setting.Key == "Yaml" {
			r.add(format.Unread("podman kube play", format.Script, setting.Value.Position(0), podmanIgnores, fixPodman))
		}
	}
}
