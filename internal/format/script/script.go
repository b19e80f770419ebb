// Package script finds what starts a container among commands: those of a script, a Makefile, a workflow or a systemd
// unit. Each is read, or is reported as a launch that could not be. Start with Reader.
package script

import (
	"cmp"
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
	File    *format.File
	Effects *Effects
	// IsProse is for a text file, where "docker run" may be a part of a sentence.
	IsProse bool
	// IsStrict makes an error of a command that is wrong. Otherwise it is a launch that could not be read.
	IsStrict bool
	// ReadManifest is given each here-document, and reports whether that is a launch spec.
	ReadManifest func(text string, linesBefore int) bool

	// client chooses where any command of the file goes.
	client  []format.Option
	changes changes
	starts  []start
	// madeBy has the subcommand that made each container with a name. keepsID is true if an ID went into a variable.
	madeBy  map[string]string
	keepsID bool
	// followed holds where the engine's name was written, for each launch that was read, and unread the line of each
	// that was not.
	followed map[verdict.Position]bool
	unread   map[int]bool
	depth    int
	err      error
	// These are worked out from the whole file, when they are first needed.
	keepsToFiles    *bool
	startsCompose   bool
	engineVariables map[string]bool
}

// NewReader returns one that is neither strict nor for prose.
func NewReader(file *format.File, effects *Effects, readManifest func(string, int) bool) *Reader {
	return &Reader{
		File: file, Effects: effects, ReadManifest: readManifest, changes: changes{}, madeBy: map[string]string{},
		followed: map[verdict.Position]bool{}, unread: map[int]bool{},
	}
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
		r.err = cmp.Or(r.err, err)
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
	if len(r.File.Workloads)+len(r.starts) > 0 {
		r.finishLater()
	}
	if r.startsCompose {
		for _, found := range assigned.FindAllStringSubmatch(r.File.Text, -1) {
			r.Effects.ComposeVariables[found[1]+found[2]] = true
		}
		if slices.ContainsFunc(loadsVariables.FindAllString(r.File.Text, -1), isNotDotenv) {
			r.Effects.ComposeVariables[format.AnyVariable] = true
		}
	}
	return r.err
}

// assigned matches a variable that a shell, make or a workflow sets.
var assigned = regexp.MustCompile(`\b([A-Za-z_]\w*) ?[:?]?=|\b([A-Z_][A-Z\d_]*): `)

// loadsVariables matches a command that can set any variable.
var loadsVariables = regexp.MustCompile(
	`(?m)(^|[;&])[ \t@]*(\.|source|-?include)[ \t]+\S+|\b(export|env|eval) +"?\$+\([^)]*`)

var dotenv = regexp.MustCompile(`[ </]\.env($|[ "'|;])`)

// isNotDotenv is false of a command that loads the file which Compose reads anyway.
func isNotDotenv(command string) bool { return !dotenv.MatchString(command) }

// noteClient keeps only a few, since any one that is not the daemon under test is enough.
func (r *Reader) noteClient(words []shell.Word) {
	const most = 20
	for _, option := range docker.ClientOptions(words) {
		if len(r.client) >= most {
			option = format.NewOption(docker.DaemonOption, "", option.Position)
		}
		r.client = append(r.client[:min(len(r.client), most)], option)
	}
}

// noteInstall takes `runsc install`, which writes a runtime into daemon.json with the flags after its own.
func (r *Reader) noteInstall(words []shell.Word) {
	i := slices.IndexFunc(words, func(word shell.Word) bool { return word.Text == "install" })
	if i < 1 || r.IsProse || !strings.Contains(strings.ToLower(words[i-1].Program()), "runsc") {
		return
	}
	own, flags := words[i+1:], []format.Option(nil)
	if end := slices.IndexFunc(own, func(word shell.Word) bool { return word.Text == "--" }); end >= 0 {
		for _, word := range own[end+1:] {
			flags = append(flags, format.NewOption("flag", word.Text, word.Position))
		}
		own = own[:end]
	}
	name := cmp.Or(append(valuesOf(own, "--runtime", "-runtime"), "runsc")...)
	format.AppendUnder(&r.File.Context.Installed, name, format.NewBinding(
		format.NewOption("path", "runsc", words[i].Position), flags, "write `runsc install -- --oci-seccomp`"))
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
			r.keepsID = r.keepsID || command.Captured
			return
		}
		if len(use.Rest) > 0 && use.Rest[0].Text == "context" {
			r.noteClient(words)
		}
	}
	r.noteLater(words)
	r.noteInstall(words)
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
	r.followed[use.Own[0].Position] = true
	err := docker.ReadRun(r.File, use)
	if err == nil {
		container := r.File.Workloads[len(r.File.Workloads)-1].Settings.(*docker.Container)
		r.madeBy[container.Last("name").Value] = use.Rest[0].Text
	}
	if r.IsStrict && r.depth == 0 {
		r.err = cmp.Or(r.err, err)
	} else if err != nil && (!r.IsProse || docker.HasRunFlag(use.Rest)) {
		r.add(format.UnreadFor(use.Program()+" run", format.DockerRun, use.Own[0].Position, err))
	}
}

func (r *Reader) add(launch *format.Workload) {
	// One that is dropped once its files are read must not hide another on its line.
	if !r.unread[launch.Line] {
		r.File.Workloads, r.unread[launch.Line] = append(r.File.Workloads, launch), launch.Through == nil
	}
}

func (r *Reader) readAssignment(assignment shell.Assignment) {
	first := assignment.Words[0]
	r.noteClient([]shell.Word{{Text: assignment.Name + "=" + first.Text, Position: first.Position}})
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
	case r.ReadManifest(text.Text, text.Position(0).Line-1):
	case (isRun || scriptName.MatchString(output) || strings.HasPrefix(text.Text, "#!")) && r.depth < deepest:
		r.noteClient(command.Words)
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
