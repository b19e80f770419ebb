package script

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// launchRule is one way for another program, or another subcommand, to start a container.
type launchRule struct {
	// programs is a list, and match is tried on what follows one of them.
	programs string
	match    matcher

	message, fix string
	// files, if set, is for a launch that is written in other files. With those read, it needs no word of its own. It
	// returns none where it cannot tell which they are.
	files func(arguments []shell.Word) []string
}

// matcher returns the subcommand among some arguments, or "" if the rule is not for them. line is the same, joined.
type matcher func(line string, arguments []shell.Word) string

// after matches a subcommand that follows the program's own flags.
func after(subcommand string) matcher {
	pattern := regexp.MustCompile(`^(?:(?:-\S+(?: [^-\s]\S*)??|\$\S+) )*(` + subcommand + `)(?: |$)`)
	return func(line string, _ []shell.Word) string {
		if found := pattern.FindStringSubmatch(line); found != nil {
			return found[1]
		}
		return ""
	}
}

// withHook matches only where an argument is a label or an annotation that a webhook acts on.
func withHook(match matcher) matcher {
	return func(line string, arguments []shell.Word) string {
		if subcommand := match(line, arguments); subcommand != "" && slices.ContainsFunc(arguments, isHook) {
			return subcommand
		}
		return ""
	}
}

func isHook(word shell.Word) bool {
	key, value, isMark := strings.Cut(word.Text, "=")
	return isMark && format.HookedBy(key, value) != nil
}

const (
	compose   = `compose(?: -\S+(?: [^-\s]\S*)??| \$\S+)* `
	workloads = `(?:deploy|statefulset|sts|daemonset|ds|job|cronjob|cj|pod|sandbox|runtimeclass)\S*`

	notAmongFiles = "it starts what is in files that are not known to be among those that were checked"
	fixNameFiles  = "check those files with it"
	fixAudit      = "check what it starts with `sudo sandvet audit`"
	podmanIgnores = "podman may ignore the runtime that the file names"
	fixPodman     = "start it with `podman --runtime runsc run`, or " + fixAudit
	composeRun    = "its flags can change the service, and are not read"
)

var launchRules = []launchRule{
	{"podman", after(compose + `(?:up|run)|kube play|play kube`), podmanIgnores, fixPodman, nil},
	{"podman-compose", after(`up|run`), podmanIgnores, fixPodman, nil},
	{"docker nerdctl", after(compose + `run`), composeRun, fixAudit, nil},
	{"docker-compose", after(`run`), composeRun, fixAudit, nil},
	{"docker nerdctl", after(compose + `(?:up|create)`), notAmongFiles, fixNameFiles, composeFiles},
	{"docker-compose", after(`up|create`), notAmongFiles, fixNameFiles, composeFiles},
	{"docker", after(`service create|stack deploy`), "Swarm drops some settings, and is not read", fixAudit, nil},
	{
		"kubectl oc", after(`run|debug|create ` + workloads + `|set (?:image|env|resources|serviceaccount|sa)|` +
			`(?:patch|edit)(?: \S+)*? ` + workloads),
		"kubectl makes or changes this Pod itself",
		"check what it sends: add `--dry-run=client -o yaml | sandvet check -`", nil,
	},
	{
		"kubectl oc", after(`(?:label|annotate) pods?\S*|(?:delete|patch|edit) (?:netpol|networkpolic)\S*`),
		"it changes which policies a Pod is under", "write that in the manifests, or " + fixAudit, nil,
	},
	{
		"kubectl oc", withHook(after(`label|annotate`)), "a webhook acts on what it sets, and may give a Pod more",
		fixAudit, nil,
	},
	{
		"kubectl oc", after(`(?:apply|create|replace)(?: \S+)*? (?:-[fk]|--filename|--kustomize)\S*`), notAmongFiles,
		"check those files with it, or pipe what it applies to `sandvet check -`", appliedFiles,
	},
	{
		"helm", after(`install|upgrade`), "it installs a chart, with values or from a place that was not checked",
		"check what it installs: `helm template`, with the same arguments, `| sandvet check -`", chartFiles,
	},
	{"ctr crictl", after(`runp?|(?:c|containers?) create|(?:t|tasks?) exec`), "its flags are not read", fixAudit, nil},
	{"runsc runc crun", after(`run|create|do|exec|restore`), "its flags and its bundle are not read", fixAudit, nil},
}

func (rule launchRule) isFor(program string) bool {
	return strings.Contains(" "+rule.programs+" ", " "+program+" ")
}

func isLauncher(program string) bool {
	return slices.ContainsFunc(launchRules, func(rule launchRule) bool { return rule.isFor(program) })
}

var (
	subcommands = regexp.MustCompile(
		`^(compose|kube|play|up|runp?|create|service|stack|deploy|debug|set|patch|apply|` +
			`replace|install|upgrade|do|label|annotate|delete|edit|exec|restore)$`)
	// What comes after -- is the task's.
	dryRun = regexp.MustCompile(`^(?:(?:[^-\s]\S*|-[^-\s]\S*|--\S+) )*--dry-run(?:=client|=server|=true)?(?: |$)`)
	// With one of these, a script's paths need not be the repository's, or its files are not as they were checked.
	leavesFiles = regexp.MustCompile(
		`\b(cd|pushd)\s+["']?[/~]|COMPOSE_FILE|--project-directory|\b(sed|yq|perl)\b.*\s(-\w*i|--in-?place)\b|` +
			`kustomize edit`)
)

// otherLaunch returns the launch that a program makes with these arguments, or nil.
func (r *Reader) otherLaunch(command *shell.Command, program string, arguments []shell.Word) *format.Workload {
	line := shell.Line(arguments)
	i := slices.IndexFunc(launchRules, func(rule launchRule) bool {
		return rule.isFor(program) && rule.match(line, arguments) != ""
	})
	if i < 0 || dryRun.MatchString(line) && command.To == nil {
		return nil
	}
	rule := launchRules[i]
	if rule.files != nil && readsWhatWasSeen(command, arguments) {
		return nil
	}
	// Only these words are repeated, since a flag's value among them could be a secret.
	name := slices.DeleteFunc(strings.Fields(rule.match(line, arguments)), func(word string) bool {
		return !subcommands.MatchString(word)
	})
	name = slices.Insert(slices.Compact(name), 0, program)
	launch := format.Unread(strings.Join(name, " "), format.Script, command.Words[0].Position, rule.message, rule.fix)
	if r.keepsToFiles == nil {
		r.keepsToFiles = new(!leavesFiles.MatchString(r.File.Text))
	}
	isRemote := slices.ContainsFunc(command.Words, func(word shell.Word) bool { return word.Program() == "ssh" })
	if rule.files == nil || !*r.keepsToFiles || isRemote {
		return launch
	}
	paths := rule.files(arguments)
	if strings.Contains(launch.Name, "compose") {
		r.noteCompose(paths)
	}
	if !slices.ContainsFunc(paths, elsewhere.MatchString) {
		launch.OnlyThrough(paths)
	}
	return launch
}

func (r *Reader) noteCompose(paths []string) {
	r.startsCompose = true
	if len(paths) == 1 {
		r.Effects.ComposeAlone[path.Base(paths[0])] = true
	}
}

var (
	wholeVariable = regexp.MustCompile(`(?m)^\$\S+$`)
	// These print an object that has no container.
	makesSettings = regexp.MustCompile(`\bcreate (secret|configmap|cm|namespace|ns|serviceaccount|sa|\w*role\w*) `)
)

// readsWhatWasSeen is true of a command whose one file is its input, where that is a here-document as it was written,
// or starts nothing.
func readsWhatWasSeen(command *shell.Command, arguments []shell.Word) bool {
	files := valuesOf(arguments, "-f", "--file", "--filename")
	if !slices.Equal(files, []string{"-"}) && !strings.HasSuffix(shell.Line(arguments), " -f-") {
		return false
	}
	if from := command.From; from != nil && makesSettings.MatchString(shell.Line(from.Words)) {
		return true
	} else if from != nil && shell.Line(from.Words) == "cat" {
		command = from
	}
	return command.Input != nil && !wholeVariable.MatchString(command.Input.Text)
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

var elsewhere = regexp.MustCompile(`(?i)://|\$\{?\w*TE?MP`)

// hidesFlags matches a variable before the subcommand that is no flag's value.
var hidesFlags = regexp.MustCompile(`(^|(^| )([^-\s]\S*|--\S+=\S*) )\$\S+ (.* )?(up|create)( |$)`)

// composeFiles returns none if a variable may add files, or a file of variables may give any setting another value.
func composeFiles(arguments []shell.Word) []string {
	if valuesOf(arguments, "--env-file") != nil || hidesFlags.MatchString(shell.Line(arguments)) {
		return nil
	} else if files := valuesOf(arguments, "-f", "--file"); files != nil {
		return files
	}
	return []string{format.DefaultCompose}
}

func appliedFiles(arguments []shell.Word) []string {
	return valuesOf(arguments, "-f", "--filename", "-k", "--kustomize")
}

func chartFiles(arguments []shell.Word) (charts []string) {
	for _, word := range arguments {
		if strings.HasPrefix(word.Text, "--set") || word.Text == "-f" || strings.HasPrefix(word.Text, "--values") {
			return nil
		} else if strings.Contains(word.Text, "/") && !strings.HasPrefix(word.Text, "-") || word.Text == "." {
			charts = append(charts, word.Text+"/Chart.yaml")
		}
	}
	return charts
}
