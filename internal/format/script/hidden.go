package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
)

func hiddenRun(name string, command *shell.Command, message string) *format.Workload {
	return format.Unread(name, format.DockerRun, command.Words[0].Position, message,
		"write the command itself, outside any quotes or variables")
}

// unfollowed returns the launch in a command that is no plain `docker run`, or nil.
func (r *Reader) unfollowed(command *shell.Command, uses []docker.Command) *format.Workload {
	words := command.Words
	if words[len(words)-1].Text == "--help" {
		return nil
	}
	for _, use := range uses {
		switch {
		case use.HasVariable && (use.IsRun() || len(use.Rest) == 0 && onlyWrap(use.Wrapper)):
			return hiddenRun(use.Program(), command,
				"a variable stands before the subcommand, and may make this any launch")
		case use.IsRun() && (!r.IsProse || use.IsPlain()):
			return hiddenRun(use.Program()+" run", command,
				"this launch goes through "+words[0].Program()+", which is not followed")
		}
	}
	if r.IsProse && !isLauncher(words[0].Program()) {
		return nil
	}
	for i, word := range words {
		if found := r.launchAt(command, i); found != nil {
			return found
		} else if launchText.MatchString(word.Text) {
			return hiddenRun("launch", command, "this launch is behind quotes, which are not followed")
		} else if found := r.otherLaunchIn(word.Text, words[0]); found != nil {
			return found
		}
	}
	return nil
}

var wrapperWord = regexp.MustCompile(`^(sudo|doas|env|exec|command|time|timeout|nice|nohup|xargs|-.*|\d+\w?|\w+=.*)$`)

// onlyWrap reports whether the word after these is the program, and not an argument of another.
func onlyWrap(words []shell.Word) bool {
	return !slices.ContainsFunc(words, func(word shell.Word) bool { return !wrapperWord.MatchString(word.Text) })
}

// launchAt tries one word of a command for the program.
func (r *Reader) launchAt(command *shell.Command, i int) *format.Workload {
	word, arguments := command.Words[i], command.Words[i+1:]
	if isLauncher(word.Program()) {
		return r.otherLaunch(command, word.Program(), arguments)
	}
	isVariable := word.Expands && strings.HasPrefix(word.Text, "$")
	if isVariable {
		for _, program := range r.programsBehind(word, arguments) {
			if found := r.otherLaunch(command, program, arguments); found != nil {
				return found
			}
		}
	}
	if len(arguments) > 0 && arguments[0].Text == "container" {
		arguments = arguments[1:]
	}
	isRun := len(arguments) > 1 && (arguments[0].Text == "run" || arguments[0].Text == "create")
	switch {
	case isVariable && isRun && (engineVariable.MatchString(word.Text) || docker.HasRunFlag(arguments)),
		isVariable && (isRun || len(arguments) == 0 && onlyWrap(command.Words[:i])) && r.isSetToEngine(word),
		isRun && strings.HasPrefix(arguments[1].Text, "-") && surelyDockers.MatchString(shell.Line(arguments)):
		return hiddenRun(word.Program()+" run", command,
			"the program is a variable or a wrapper, so this could be any launch")
	default:
		return nil
	}
}

var (
	engineVariable = regexp.MustCompile(`(?i)docker|podman|nerdctl|engine|container|\bOCI`)
	surelyDockers  = regexp.MustCompile(
		` (-(it|ti|dit|itd)|--(rm|privileged|cap-add|cap-drop|security-opt|tmpfs))([ =]|$)`)
	composeName  = regexp.MustCompile(`(?i)compose|^\$\{?DC\b`)
	kubectlName  = regexp.MustCompile(`(?i)kube|^\$\{?(K|KC|OC)\b`)
	variableName = regexp.MustCompile(`\w+`)
)

// programsBehind guesses from a variable's name, and from arguments that only one program has.
func (r *Reader) programsBehind(variable shell.Word, arguments []shell.Word) []string {
	switch line := shell.Line(arguments) + " "; {
	case composeName.MatchString(variable.Text), strings.Contains(line, "up -d "):
		return []string{"docker-compose", "docker"}
	case kubectlName.MatchString(variable.Text), strings.Contains(line, "apply -f "):
		return []string{"kubectl"}
	case strings.Contains(strings.ToLower(variable.Text), "helm"):
		return []string{"helm"}
	default:
		return []string{"docker"} // its rules here all have a subcommand of two words
	}
}

var setToEngine = regexp.MustCompile(`\b(\w+)\s*[?:+]?=\s*["'(]*` +
	`(?:\$\{\w+:?-|\$\((?:shell )?(?:command -v|which) )?` + // a default, or a search of PATH
	`(?:sudo )?(?:docker|podman|nerdctl)[\s"')}]`)

// isSetToEngine reports whether the file anywhere starts a variable's value with an engine's name.
func (r *Reader) isSetToEngine(variable shell.Word) bool {
	if r.engineVariables == nil {
		r.engineVariables = map[string]bool{}
		for _, found := range setToEngine.FindAllStringSubmatch(r.File.Text, -1) {
			r.engineVariables[found[1]] = true
		}
	}
	return r.engineVariables[variableName.FindString(variable.Text)]
}

var launcherInText = regexp.MustCompile(
	`(?:^|[\s;&|(@])((?:docker|podman|nerdctl)(?:-compose)?|kubectl|helm) ([^;&|\n]*)`)

// otherLaunchIn is for text that is not parsed. within is the program that is given it, and has its position.
func (r *Reader) otherLaunchIn(text string, within shell.Word) *format.Workload {
	for _, found := range launcherInText.FindAllStringSubmatch(text, -1) {
		arguments := wordsIn(found[2])
		if launch := r.otherLaunch(&shell.Command{Words: []shell.Word{within}}, found[1], arguments); launch != nil {
			return launch
		}
	}
	return nil
}

// wordsIn splits text that is not parsed. The words have no position.
func wordsIn(text string) (words []shell.Word) {
	for field := range strings.FieldsSeq(text) {
		words = append(words, shell.Word{Text: strings.Trim(field, `"'`)})
	}
	return words
}
