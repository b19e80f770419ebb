package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Effects are what the commands of one file do to the workloads of any file.
type Effects struct {
	// ComposeVariables has each that a script which starts Compose sets. ComposeAlone has the name of each file that
	// one starts by itself, with -f.
	ComposeVariables, ComposeAlone map[string]bool

	changes changes
}

// NewEffects returns one for all the files that are read together.
func NewEffects() *Effects {
	return &Effects{ComposeVariables: map[string]bool{}, ComposeAlone: map[string]bool{}, changes: changes{}}
}

// Apply gives each container what other files do to one of its name.
func (e *Effects) Apply(workloads []*format.Workload) {
	for _, workload := range workloads {
		if container, is := workload.Settings.(*docker.Container); is && !container.Created {
			names := []string{workload.Name, container.Last("name").Value, anyContainer}
			if format.IsVariable(names[1]) {
				names = []string{everyCommand}
			}
			for _, name := range slices.Compact(names) {
				container.Unknowns = append(container.Unknowns, slices.DeleteFunc(slices.Clone(e.changes[name]),
					func(change docker.Unknown) bool { return change.File == workload.File })...)
			}
		}
	}
}

// changes has what later commands do, by the name of the container that they do it to.
type changes map[string][]docker.Unknown

// These stand for no container's name. A command whose target is not known is under the first, and all under the
// second.
const anyContainer, everyCommand = "*", "**"

// add keeps only a few for each control, of which the last stands for the rest.
func (c changes) add(name string, change docker.Unknown) {
	const most = 10
	count := 0
	for _, earlier := range c[name] {
		if earlier == change {
			return
		} else if earlier.Control == change.Control {
			count++
		}
	}
	if count == most-1 {
		change.Setting = "the rest of the script"
	}
	if count < most {
		c[name] = append(c[name], change)
	}
}

// CommandAt is what a finding calls a command that was not followed, and so what a waiver matches.
func CommandAt(at verdict.Position) string {
	return fmt.Sprintf("the docker command on line %d", at.Line)
}

// noteLater takes a command that may act on a container which exists. The engine may be a variable, or be in quotes.
func (r *Reader) noteLater(words []shell.Word) {
	at := words[0].Position
	words = slices.Clone(words)
	for i, word := range words {
		if word.Expands && !strings.ContainsAny(word.Text, " /") && engineVariable.MatchString(word.Text) &&
			onlyWrap(words[:i]) {
			words[i].Text = "docker"
		}
		for _, found := range launcherInText.FindAllStringSubmatch(word.Text, -1) {
			r.noteChanges(wordsIn(found[1]+" "+found[2]), at)
		}
	}
	r.noteChanges(words, at)
}

func (r *Reader) noteChanges(words []shell.Word, at verdict.Position) {
	for _, use := range docker.CommandsIn(words) {
		change, isSure := use.Change()
		if !isSure && (r.IsProse || use.HasVariable || !onlyWrap(use.Wrapper) || use.Own[0].Line == 0) {
			continue
		}
		isNew := func(name string) bool {
			made := r.madeBy[name]
			return made == "" || made == "run" && use.Rest[0].Text == "start" // a run fails if the name is in use
		}
		if change.Starts && (change.Targets == nil || slices.ContainsFunc(change.Targets, isNew)) {
			r.starts = append(r.starts, start{use.Program() + " " + use.Rest[0].Text, at, change.Targets})
		}
		for _, id := range change.Controls {
			unknown := docker.Unknown{Control: id, Setting: CommandAt(at), Position: at}
			r.changes.add(everyCommand, unknown)
			if change.Targets == nil || slices.ContainsFunc(change.Targets, mayBeAny) {
				r.changes.add(anyContainer, unknown)
			}
			for _, name := range slices.DeleteFunc(slices.Clone(change.Targets), mayBeAny) {
				r.changes.add(name, unknown)
				for _, each := range append(servicesIn(name), name, everyCommand) {
					r.Effects.changes.add(each, unknown)
				}
			}
			// With no container of its own so far, the file means another's.
			if slices.ContainsFunc(change.Targets, mayBeAny) && (len(r.madeBy) == 0 || r.startsCompose) {
				r.Effects.changes.add(anyContainer, unknown)
				r.Effects.changes.add(everyCommand, unknown)
			}
		}
	}
}

var madeByCompose = regexp.MustCompile(`^[^_-]+[_-](.{1,100})[_-]\d+$`)

// servicesIn returns each service that Compose could have given a container of this name.
func servicesIn(name string) (services []string) {
	if found := madeByCompose.FindStringSubmatch(name); found != nil {
		for i := range len(found[1]) {
			if i == 0 || strings.ContainsRune("_-", rune(found[1][i-1])) {
				services = append(services, found[1][i:])
			}
		}
	}
	return services
}

// mayBeAny is true of a target that is no plain name, such as a variable or what xargs fills in.
func mayBeAny(target string) bool { return !plainName.MatchString(target) }

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// start is a command that starts containers which the file is not known to have made.
type start struct {
	name string
	verdict.Position
	targets []string
}

var reachedName = regexp.MustCompile(`(?:--link[ =]|container:|://)["']?([\w.-]+)`)

// finishLater gives each of the file's containers what its other commands do to it.
func (r *Reader) finishLater() {
	reached := map[string]bool{}
	for _, found := range reachedName.FindAllStringSubmatch(r.File.Text, -1) {
		reached[found[1]] = true
	}
	for _, workload := range r.File.Workloads {
		container, is := workload.Settings.(*docker.Container)
		if !is || workload.Format != format.DockerRun {
			continue
		}
		name, later := container.Last("name").Value, r.changes[everyCommand]
		if !mayBeAny(name) {
			later = slices.Concat(r.changes[name], r.changes[anyContainer])
		}
		container.Options, container.Unknowns = slices.Concat(r.client, container.Options),
			append(container.Unknowns, later...)
		container.IsReached = reached[name] ||
			slices.ContainsFunc(later, func(change docker.Unknown) bool { return change.Control == control.Network })
	}
	for _, each := range r.starts {
		// A variable most likely holds the ID that the file's own `create` printed.
		if !r.keepsID || !slices.ContainsFunc(each.targets, format.IsVariable) {
			r.add(format.Unread(each.name, format.DockerRun, each.Position,
				"it starts a container that exists, whose settings may be any",
				"remove the old container and run a new one, or "+fixAudit))
		}
	}
}
