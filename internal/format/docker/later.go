package docker

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// Change is what a command does to containers that exist.
type Change struct {
	// Targets are their names. With none, it may be any container.
	Targets []string
	// Controls lists those that it can weaken.
	Controls []control.ID
	// Starts is true if it starts its targets, with whatever settings they were made with.
	Starts bool
}

// harmlessCommands give no container that exists more than it has. Those that start one are read elsewhere.
var harmlessCommands = strings.Fields(`attach build builder buildx checkpoint commit compose completion config context
	cp create diff events exists export help history image images import info inspect kill list load login logout logs
	ls machine manifest network node pause plugin port prune ps pull push remove rm rmi run save scout search
	secret service stack stats stop swarm system tag top trust unpause version volume wait`)

// Change parses a command that is no `run`. isSure is false for a subcommand that we do not know, where the engine's
// name may be only an argument of another program.
func (c Command) Change() (change Change, isSure bool) {
	words := c.Rest
	isExec := func(word shell.Word) bool { return word.Text == "exec" }
	if len(words) > 0 && words[0].Text == "compose" && slices.ContainsFunc(words, isExec) {
		words = words[slices.IndexFunc(words, isExec):]
	}
	if len(words) == 0 || words[len(words)-1].Text == "--help" {
		return change, false
	}
	switch verb := words[0].Text; {
	case verb == "exec", verb == "update":
		return changeBy(words[1:], verb == "exec"), true
	case verb == "network" && len(words) > 3 && words[1].Text == "connect":
		for _, word := range words[2:] {
			change.Targets = append(change.Targets, word.Text)
		}
		change.Controls = network
		return change, true
	case verb == "rename" && len(words) > 1: // what is done under the new name is not followed
		return Change{Targets: []string{words[1].Text}, Controls: caps}, false
	case verb == "start", verb == "restart":
		return Change{Targets: changeBy(words[1:], false).Targets, Starts: true}, false
	case slices.Contains(harmlessCommands, verb):
		return change, false
	default:
		return Change{Controls: caps}, false
	}
}

// changeBy reads the flags of a later command as those of `docker run`, which has them all.
func changeBy(arguments []shell.Word, isExec bool) (change Change) {
	line := newCommandLine(&format.File{}, podman, arguments)
	for len(line.rest) > 0 && (!isExec || change.Targets == nil) {
		if attach := line.rest[0].Text; !isExec && (attach == "-a" || attach == "-ai" || attach == "--attach") {
			line.rest = line.rest[1:] // for `start`, this one takes no value
		} else if err := line.parse(); err == nil {
			change.Targets = append(change.Targets, line.Image())
		} else if !errors.Is(err, errNoImage) {
			return Change{Controls: slices.Concat(user, caps)}
		}
	}
	for _, option := range line.Options {
		switch option.Name {
		case imageOption:
		// Root gets its capabilities back.
		case "user", hiddenFlagsOption, unquotedOption:
			change.Controls = slices.Concat(change.Controls, user, caps)
		default:
			change.Controls = append(change.Controls, controlsOf(option)...)
		}
	}
	if line.Unknowns != nil {
		change.Controls = append(change.Controls, control.Capabilities)
	}
	if !isExec && slices.Contains(change.Controls, control.User) {
		change.Controls = control.OfCgroup
	}
	return change
}
