package docker

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// word is one argument of a command line.
type word struct {
	text string
	verdict.Position
	// expands is true if a shell will put something into it.
	expands bool
}

// ArgumentListReader takes a command line that a program built, as a JSON list.
var ArgumentListReader = format.Reader{
	Format: format.DockerRun,
	Matches: func(root *document.Node) bool {
		_, isRun := runArguments(wordsOf(root))
		return isRun
	},
	Read: func(file *format.File, root *document.Node) error {
		return readCommand(file, wordsOf(root))
	},
}

func wordsOf(list *document.Node) (words []word) {
	for _, item := range list.Elements() {
		words = append(words, word{text: item.Text, Position: item.Position})
	}
	return words
}

// dockerOwnFlags come before the subcommand, and take a value.
var dockerOwnFlags = strings.Fields("-H --host -c --context --config -l --log-level --tlscacert --tlscert --tlskey")

var wrappers = strings.Fields("sudo doas env exec command time timeout nice nohup xargs ssh")

func isPrinting(words []word) bool { return words[0].text == "echo" || words[0].text == "printf" }

// runArguments returns what follows `docker run` or `docker create`, wherever sudo, env or the like has put it.
func runArguments(words []word) (arguments []word, isRun bool) {
	start := slices.IndexFunc(words, isDocker)
	if start < 0 || isPrinting(words) {
		return nil, false
	}
	for i := start + 1; i < len(words); i++ {
		switch text := words[i].text; {
		case text == "run" || text == "create":
			// After a word that we do not know, this is a command only if it goes on like one.
			rest := words[i+1:]
			wrapped := start == 0 || slices.Contains(wrappers, path.Base(words[0].text)) ||
				len(rest) > 0 && strings.HasPrefix(rest[0].text, "-")
			return rest, wrapped && (len(rest) != 1 || rest[0].text != "--help")
		case slices.Contains(dockerOwnFlags, text):
			i++
		case text != "container" && !strings.HasPrefix(text, "-"):
			return runArguments(words[i:]) // the first "docker" may have been a user's name, after sudo -u
		}
	}
	return nil, false
}

func readCommand(file *format.File, words []word) error {
	arguments, _ := runArguments(words)
	line := commandLine{
		Container: &Container{
			Dir: filepath.Dir(file.Path), Options: clientOptions(words[:len(words)-len(arguments)]),
		}, rest: arguments,
	}
	if err := line.parse(); err != nil {
		return verdict.At(words[0].Position, err)
	}
	reference, _ := spec.SplitImage(line.Image())
	repository, _, _ := strings.Cut(path.Base(reference), ":")
	name := cmp.Or(line.Last("name").Value, repository)
	if slices.ContainsFunc(file.Workloads, func(w *format.Workload) bool { return w.Name == name }) {
		name += fmt.Sprint("-line-", words[0].Line)
	}
	if err := line.Validate(); err != nil {
		return err
	}
	file.Workloads = append(file.Workloads, NewWorkload(name, format.DockerRun, words[0].Position, line.Container))
	return nil
}

// commandLine reads flags up to the image. The words after it are the task's command, and are never looked at.
type commandLine struct {
	*Container
	rest []word
}

var errNoImage = verdict.BadUsage("this docker command names no image", "give the whole command")

func (l *commandLine) next() (word, error) {
	if len(l.rest) == 0 {
		return word{}, errNoImage
	}
	first := l.rest[0]
	l.rest = l.rest[1:]
	return first, nil
}

func (l *commandLine) parse() error {
	for flagsEnded := false; ; {
		argument, err := l.next()
		switch {
		case err != nil:
		case argument.text == "--" && !flagsEnded:
			flagsEnded = true
		case strings.HasPrefix(argument.text, "--") && !flagsEnded:
			name, value, hasValue := strings.Cut(argument.text[2:], "=")
			err = l.flag(name, value, hasValue, argument)
		case strings.HasPrefix(argument.text, "-") && !flagsEnded:
			err = l.shortFlags(argument)
		case l.standsForFlags(argument):
			l.Add(hiddenFlagsOption, argument.text, argument.Position)
		case strings.Contains(argument.text, "="):
			// It is not repeated: it is most likely a variable that has lost its -e.
			err = verdict.BadInput(argument.Position, "Docker would take this word for the image",
				"put -e before it if it is a variable")
		default:
			l.Add(imageOption, argument.text, argument.Position)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

var flagListName = regexp.MustCompile(`(?i)ARGS|FLAGS|OPT|\[[@*]\]|^\$[@*]`)

// standsForFlags tells $DOCKER_FLAGS from $IMAGE. Either guess fails the check, so this only chooses the better
// message.
func (l *commandLine) standsForFlags(argument word) bool {
	if !argument.expands || !strings.HasPrefix(argument.text, "$") || strings.Contains(argument.text, "@sha256:") ||
		len(l.rest) == 0 {
		return false
	}
	return flagListName.MatchString(argument.text) || strings.HasPrefix(l.rest[0].text, "-")
}

func (l *commandLine) shortFlags(argument word) error {
	for letters := argument.text[1:]; letters != ""; letters = letters[1:] {
		name, value := letters[:1], letters[1:]
		if dockerFlags[dockerAliases[name]].kind != switchFlag || strings.HasPrefix(value, "=") {
			return l.flag(name, strings.TrimPrefix(value, "="), value != "", argument)
		}
		l.Add(dockerAliases[name], "true", argument.Position)
	}
	return nil
}

var flagName = regexp.MustCompile(`^[a-zA-Z][a-z0-9-]{0,40}$`)

func (l *commandLine) flag(name, value string, hasValue bool, argument word) error {
	name = cmp.Or(dockerAliases[name], name)
	flag, known := dockerFlags[name]
	switch {
	case !known && !flagName.MatchString(name):
		return verdict.BadInput(argument.Position, "this is not a flag of docker run", "write it as --name=value")
	case !known && hasValue:
		l.Add(UnmodelledOption+"capabilities", "--"+name, argument.Position)
		return nil
	case !known:
		// Without knowing whether it takes a value, we cannot tell which word is the image.
		return verdict.BadInput(argument.Position, fmt.Sprintf("sandvet does not know the flag %q", name),
			document.Suggest(name, slices.Sorted(maps.Keys(dockerFlags))))
	case flag.kind == switchFlag && !hasValue:
		value = "true"
	case !hasValue:
		following, err := l.next()
		if err != nil {
			return err
		}
		value, argument.expands = following.text, following.expands
	}
	if name == "env" && argument.expands {
		name = InheritOption
	}
	l.Add(name, value, argument.Position)
	return nil
}
