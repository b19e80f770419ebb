// Package script finds what starts a container among commands: those of a script, a Makefile, a workflow or a systemd
// unit. Each is read, or is reported as a launch that could not be. Start with Reader.
package script

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Reader takes the scripts of one file. Finish must follow the last.
type Reader struct {
	File *format.File
	// IsProse is for a text file, where "docker run" may be a part of a sentence.
	IsProse bool
	// IsStrict makes an error of a command that is wrong. Otherwise it is a launch that could not be read.
	IsStrict bool
	// ReadManifest is given each here-document, with blank lines in place of all before it. It reports whether that is
	// a launch spec.
	ReadManifest func(text string) bool

	// client chooses where any command of the file goes, and later changes a container that it has made.
	client []format.Option
	later  []laterCommand
	// followed holds where the engine's name was written, for each launch that was read.
	followed map[verdict.Position]bool
	depth    int
	err      error
	// These are worked out from the whole file, when they are first needed.
	keepsToFiles    *bool
	engineVariables map[string]bool
}

// A prompt or a fence comes with a command that was copied from a page.
var pageFurniture = regexp.MustCompile("(?m)^[ \t]*(\\$ |```\\w*$)")

// Read takes one script.
func (r *Reader) Read(source shell.Source) {
	if !MayLaunch(source.Text) && !strings.Contains(source.Text, "$") {
		return
	}
	script, err := shell.Parse(source.Replace(pageFurniture, func(string) string { return "" }))
	switch {
	case err != nil && r.IsStrict && r.depth == 0 && MayLaunch(source.Text):
		r.err = errors.Join(r.err, err)
	case err != nil && !r.IsProse:
		r.Scan(source, verdict.FindingOf(err).Message)
	case err == nil:
		for _, command := range script.Commands {
			r.readCommand(command)
		}
		for _, assignment := range script.Assignments {
			r.readAssignment(assignment)
		}
	}
}

// Finish gives each container what the rest of the file does to it, and returns the errors of a strict Reader.
func (r *Reader) Finish() error {
	for _, workload := range r.File.Workloads {
		if container, is := workload.Settings.(*docker.Container); is && workload.Format == format.DockerRun {
			container.Options = slices.Concat(someOfEach(r.client), container.Options, r.laterOptions(container))
		}
	}
	return r.err
}

var (
	// printers only show or search their arguments.
	printers = regexp.MustCompile(`(?i)^(echo|printf|sed|[efz]?grep|rg|awk|jq|yq|gh|test|\[|:|man|which|type|pgrep|` +
		`pkill|(\w*_)?(log|print|info|warn|warning|error|err|debug|die|fail|fatal|say|note|usage|msg|success|ok|hint)` +
		`(_\w*)?)$`)
	alsoRuns = regexp.MustCompile(`(?i)run|exec|retry|eval|cmd`)
)

func isPrinter(words []shell.Word) bool {
	program := words[0].Program()
	return printers.MatchString(program) && !alsoRuns.MatchString(program) ||
		program == "git" && len(words) > 1 && slices.Contains([]string{"commit", "tag", "grep", "log"}, words[1].Text)
}

func (r *Reader) readCommand(command *shell.Command) {
	if command.Input != nil {
		r.readHereDocument(command)
	}
	words := command.Words
	if len(words) == 0 || isPrinter(words) && !isScript(command) {
		return
	}
	uses := docker.CommandsIn(words)
	for _, use := range uses {
		if use.IsRun() && use.IsPlain() && !use.HasVariable && !isScript(command) {
			r.readRun(use)
			return
		}
		if len(use.Rest) > 0 && use.Rest[0].Text == "context" {
			r.client = append(r.client, docker.ClientOptions(words)...)
		}
	}
	r.noteLater(words)
	if found := r.unfollowed(command, uses); found != nil {
		r.add(found)
	}
}

// isScript reports whether what a command prints is then run.
func isScript(command *shell.Command) bool {
	return isPrinter(command.Words) && (feedsShell(command.To) || scriptName.MatchString(command.Output))
}

var (
	shells     = strings.Fields("sh bash dash ash ksh zsh ssh su source . crontab at")
	scriptName = regexp.MustCompile(`\.(ba)?sh$|cron|rc\.local$`)
	pageName   = regexp.MustCompile(`(?i)\.(md|txt|rst|html|log)$|^/dev/|SUMMARY`)
)

// feedsShell reports whether a command, or one after it in its pipeline, runs its input.
func feedsShell(command *shell.Command) bool {
	return command != nil && (startsShell(command.Words) || feedsShell(command.To))
}

func startsShell(words []shell.Word) bool {
	return slices.ContainsFunc(words, func(word shell.Word) bool { return slices.Contains(shells, word.Program()) })
}

func (r *Reader) readRun(use docker.Command) {
	if r.followed == nil {
		r.followed = map[verdict.Position]bool{}
	}
	r.followed[use.Own[0].Position] = true
	err := docker.ReadRun(r.File, use)
	if r.IsStrict && r.depth == 0 {
		r.err = errors.Join(r.err, err)
	} else if err != nil && (!r.IsProse || docker.HasRunFlag(use.Rest)) {
		r.add(format.UnreadFor(use.Program()+" run", format.DockerRun, use.Own[0].Position, err))
	}
}

func (r *Reader) add(unread *format.Workload) {
	if !slices.ContainsFunc(r.File.Workloads, func(other *format.Workload) bool {
		return other.IsUnread && other.Line == unread.Line
	}) {
		r.File.Workloads = append(r.File.Workloads, unread)
	}
}

func (r *Reader) readAssignment(assignment shell.Assignment) {
	first := assignment.Words[0]
	r.client = append(r.client,
		docker.ClientOptions([]shell.Word{{Text: assignment.Name + "=" + first.Text, Position: first.Position}})...)
	isFollowed := slices.ContainsFunc(assignment.Words, func(word shell.Word) bool { return r.followed[word.Position] })
	if !isFollowed && launchText.MatchString(shell.Line(assignment.Words)) {
		r.add(format.Unread("$"+assignment.Name, format.DockerRun, first.Position,
			"this variable holds a launch, and its use could not be followed",
			"write the command itself, or set the variable once and use it as a command"))
	}
}

func (r *Reader) readHereDocument(command *shell.Command) {
	const deepest = 4
	text := *command.Input
	output := command.Output
	if last := len(command.Words) - 1; last > 0 && slices.ContainsFunc(command.Words, isTee) {
		output = command.Words[last].Text
	}
	isRun := feedsShell(command)
	isOnlyShown := output == "" && command.To == nil && !command.Captured &&
		slices.Contains([]string{"cat", ":", ""}, shell.Line(command.Words))
	switch {
	case text.Text == "" || pageName.MatchString(output) && !isRun:
	case r.ReadManifest(strings.Repeat("\n", text.Position(0).Line-1) + text.Text):
	case (isRun || scriptName.MatchString(output) || strings.HasPrefix(text.Text, "#!")) && r.depth < deepest:
		r.client = append(r.client, docker.ClientOptions(command.Words)...)
		r.depth++
		r.Read(text)
		r.depth--
	case !isOnlyShown:
		r.Scan(text, "what becomes of this here-document could not be followed")
	}
}

func isTee(word shell.Word) bool { return word.Program() == "tee" }

// ReadMakefile takes each recipe.
func (r *Reader) ReadMakefile(file shell.Source) {
	if err := document.CheckCodeSize(r.File.Path, file.Text, "a Makefile"); err != nil {
		r.Scan(file, verdict.FindingOf(err).Message)
		return
	}
	recipes, rest := shell.Recipes(file)
	for _, recipe := range recipes {
		r.Read(recipe)
	}
	r.Scan(rest, "make puts this into a command in a way that could not be followed")
}
