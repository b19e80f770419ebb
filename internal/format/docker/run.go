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

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ArgumentListReader takes a command line that a program built, as a JSON list. It may start at `run`.
var ArgumentListReader = format.Reader{
	Format: format.DockerRun,
	Matches: func(root *document.Node) bool {
		_, isRun := runIn(wordsOf(root))
		return isRun
	},
	Read: func(file *format.File, root *document.Node) error {
		words, lines := wordsOf(root), document.NewLines(file.Path, file.Text)
		for i, word := range words {
			start := lines.Offset(word.Position)
			if quoted := jsonString.FindString(file.Text[start:]); quoted != "" {
				words[i].Span = shell.Span{Start: start, End: start + len(quoted)}
			}
		}
		command, _ := runIn(words)
		return readRun(file, command, true)
	},
}

var jsonString = regexp.MustCompile(`^"(\\.|[^"\\])*"`)

func wordsOf(list *document.Node) (words []shell.Word) {
	for _, item := range list.Elements() {
		words = append(words, shell.Word{Text: item.Text, Position: item.Position})
	}
	return words
}

// TemplateWord returns an argument from a file whose program fills in any variable that it has.
func TemplateWord(text string, at verdict.Position) shell.Word {
	return shell.Word{Text: text, Position: at, Expands: format.IsVariable(text)}
}

func runIn(words []shell.Word) (Command, bool) {
	// Many programs have a `run`, so with no engine's name it takes one of Docker's flags to tell.
	if len(words) > 2 && slices.Contains([]string{"run", "create", "container"}, words[0].Text) && HasRunFlag(words) {
		words = slices.Insert(slices.Clone(words), 0, shell.Word{Text: "docker", Position: words[0].Position})
	}
	for _, command := range CommandsIn(words) {
		if command.IsRun() && command.IsPlain() {
			return command, true
		}
	}
	return Command{}, false
}

// HasRunFlag reports whether a word is a flag that few commands but `docker run` have.
func HasRunFlag(words []shell.Word) bool {
	return slices.ContainsFunc(words, func(word shell.Word) bool {
		name, _, _ := strings.Cut(word.Text, "=")
		name, isLong := strings.CutPrefix(name, "--")
		return isLong && flags[cmp.Or(aliases[name], name)].has(telltale) ||
			slices.Contains([]string{"-it", "-ti", "-dit", "-itd"}, word.Text)
	})
}

// ReadRun adds the workload of a command that IsRun.
func ReadRun(file *format.File, command Command) error { return readRun(file, command, false) }

func readRun(file *format.File, command Command, isJSON bool) error {
	words := slices.Concat(command.Wrapper, command.Own)
	line := newCommandLine(file, command.Program(), command.Rest[1:])
	line.Options, line.isJSON = ClientOptions(words), isJSON
	if command.Program() == podman {
		line.addPodmanOwn(command.Own[1:])
	}
	if err := line.parse(); err != nil {
		return verdict.At(words[0].Position, err)
	}
	workload, err := line.add(file, format.DockerRun, words[0].Position)
	if err == nil {
		workload.Fixer = line.fixer()
	}
	return err
}

// commandLine reads flags up to the image. The words after it are the task's command, and are never looked at.
type commandLine struct {
	*Container
	rest []shell.Word

	// written has the words of each flag that has some to itself, by its position. end is the first word after them.
	written    map[verdict.Position][]shell.Word
	end, image shell.Word
	path       string
	isJSON     bool
	// unquoted has the words that a shell could split.
	unquoted []shell.Word
}

func newCommandLine(file *format.File, program string, arguments []shell.Word) *commandLine {
	return &commandLine{
		Container: &Container{Dir: filepath.Dir(file.Path), Program: strings.TrimPrefix(program, "docker")},
		rest:      arguments, path: file.Path, written: map[verdict.Position][]shell.Word{},
	}
}

// add names the workload after the container, or else its image.
func (l *commandLine) add(file *format.File, formatName string, at verdict.Position) (*format.Workload, error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	reference, _ := spec.SplitImage(l.Image())
	repository, _, _ := strings.Cut(path.Base(reference), ":")
	name := cmp.Or(l.Last("name").Value, repository)
	if spec.ImageID(name) != "" || name == "sha256" {
		name = "container"
	}
	if file.Names == nil {
		file.Names = map[string]bool{}
	} else if file.Names[name] {
		name += fmt.Sprint("-line-", at.Line)
	}
	file.Names[name] = true
	workload := NewWorkload(name, formatName, at, l.Container)
	workload.Notes = l.notes()
	file.Workloads = append(file.Workloads, workload)
	return workload, nil
}

var errNoImage = verdict.BadUsage("this command names no image", "give the whole command")

func (l *commandLine) next() (shell.Word, error) {
	if len(l.rest) == 0 {
		return shell.Word{}, errNoImage
	}
	first := l.rest[0]
	l.rest = l.rest[1:]
	return first, nil
}

func (l *commandLine) parse() error {
	for flagsEnded := false; ; {
		argument, err := l.next()
		if !flagsEnded {
			l.end = argument
		}
		switch {
		case err != nil:
		case argument.Text == "--" && !flagsEnded:
			flagsEnded = true
		case strings.HasPrefix(argument.Text, "-") && !flagsEnded:
			err = l.flags(argument)
		case l.standsForFlags(argument) && !flagsEnded:
			l.Add(hiddenFlagsOption, argument.Text, argument.Position)
			if len(l.rest) == 0 { // the image is in there too
				l.Add(imageOption, argument.Text, argument.Position)
				return nil
			}
		case strings.Contains(argument.Text, "="):
			// It is not repeated: it is most likely a variable that has lost its -e.
			err = verdict.BadInput(argument.Position, "Docker would take this word for the image",
				"put -e before it if it is a variable")
		default:
			// A digest would pin the image, and leave what comes before it unseen.
			if _, digest := spec.SplitImage(argument.Text); digest != "" && strings.HasPrefix(argument.Text, "$") {
				l.checkQuotes(argument)
			}
			l.image = argument
			l.Add(imageOption, argument.Text, argument.Position)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// parseFlags is for a list that has only flags, as other files hold one.
func (l *commandLine) parseFlags(words []shell.Word) error {
	for l.rest = words; len(l.rest) > 0; {
		switch argument, _ := l.next(); {
		case strings.HasPrefix(argument.Text, "-"):
			if err := l.flags(argument); err != nil {
				return verdict.At(argument.Position, err)
			}
		case format.IsVariable(argument.Text):
			l.Add(hiddenFlagsOption, argument.Text, argument.Position)
		default:
			return verdict.BadInput(argument.Position, "this is not a flag", "write each as --name=value")
		}
	}
	return nil
}

var (
	flagListName = regexp.MustCompile(`(?i)ARG|FLAG|OPT|PARAM|EXTRA|\[[@*]\]|^\$\{?[@*]`)
	imageName    = regexp.MustCompile(`(?i)IMAGE|IMG|[/:]`)
	// An image with a registry or a tag is no command.
	imageLike = regexp.MustCompile(`^[a-z0-9][\w.-]*([.:]\w+/|(/[\w.-]+)*[:@]\w)`)
)

// standsForFlags tells $DOCKER_FLAGS from $IMAGE. Either guess fails the check, so this only chooses the better
// message.
func (l *commandLine) standsForFlags(argument shell.Word) bool {
	switch {
	case !argument.Expands || !strings.HasPrefix(argument.Text, "$") || strings.ContainsAny(argument.Text, "/:"):
		return false
	case flagListName.MatchString(argument.Text), argument.Splits:
		return true
	case imageName.MatchString(argument.Text) || len(l.rest) == 0:
		return false
	}
	following := l.rest[0]
	if strings.HasPrefix(following.Text, "-") {
		// The task's own flags are rarely Docker's too, with an image after them.
		trial := &commandLine{Container: &Container{Program: l.Program}, written: map[verdict.Position][]shell.Word{}}
		isVariable := func(word shell.Word) bool { return strings.HasPrefix(word.Text, "$") }
		trial.rest = slices.Clone(l.rest[:min(len(l.rest), 200)])
		for i, word := range trial.rest {
			trial.rest[i].Expands = word.Expands && !isVariable(word) // no trial within a trial
		}
		err := trial.parse()
		err = cmp.Or(err, trial.Validate())
		return err == nil && !strings.Contains(trial.Image(), " ") &&
			(len(trial.Options) > 2 || strings.HasPrefix(following.Text, "--") || HasRunFlag(l.rest[:1]))
	}
	return imageLike.MatchString(following.Text) || following.Expands && imageName.MatchString(following.Text)
}

// flags reads one word that starts with a dash, and its value.
func (l *commandLine) flags(argument shell.Word) error {
	if long, isLong := strings.CutPrefix(argument.Text, "--"); isLong {
		name, value, hasValue := strings.Cut(long, "=")
		return l.flag(name, value, hasValue, argument)
	}
	for letters := argument.Text[1:]; letters != ""; letters = letters[1:] {
		name, value := letters[:1], letters[1:]
		if !flags[aliases[name]].has(isSwitch) || strings.HasPrefix(value, "=") {
			return l.flag(name, strings.TrimPrefix(value, "="), value != "", argument)
		}
		l.Add(aliases[name], "true", argument.Position)
		argument.Span = shell.Span{} // the word is not the next flag's alone
	}
	return nil
}

var flagName = regexp.MustCompile(`^[a-zA-Z][a-z0-9-]{0,40}$`)

func (l *commandLine) flag(name, value string, hasValue bool, argument shell.Word) error {
	name = cmp.Or(aliases[name], name)
	flag, known := flags[name]
	known = known && !flag.has(noFlag) && (l.Program != "" || !flag.has(notDockers))
	words := []shell.Word{argument}
	switch {
	case !known && !flagName.MatchString(name):
		return verdict.BadInput(argument.Position, "this is not a flag of docker run", "write it as --name=value")
	case !known && hasValue:
		l.AddUnknown(control.Capabilities, "--"+name, argument.Position)
		l.checkQuotes(argument)
		return nil
	case !known:
		// Without knowing whether it takes a value, we cannot tell which word is the image.
		return verdict.BadInput(argument.Position, fmt.Sprintf("sandvet does not know the flag %q", name),
			document.Suggest(name, slices.Sorted(maps.Keys(flags))))
	case flag.has(isSwitch) && !hasValue:
		value = "true"
	case !hasValue:
		following, err := l.next()
		if err != nil {
			return err
		}
		value, argument.Expands, words = following.Text, following.Expands, append(words, following)
	}
	if name == "env" && argument.Expands {
		name = InheritOption
	}
	l.Add(name, value, argument.Position)
	l.written[argument.Position] = words
	l.checkQuotes(words[len(words)-1])
	return nil
}

// checkQuotes is for a word that is meant as one argument.
func (l *commandLine) checkQuotes(word shell.Word) {
	if word.Splits {
		l.Add(hiddenFlagsOption, "a variable in this flag", word.Position)
	} else if word.Unquoted != "" {
		l.Add(unquotedOption, word.Unquoted, word.Position)
		l.unquoted = append(l.unquoted, word)
	}
}
