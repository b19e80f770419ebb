package docker

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format/shell"
)

// Command is one use of docker, podman or nerdctl, wherever sudo, env or the like has put it.
type Command struct {
	// Wrapper is all before the engine's name. Own is that name with its flags, and Rest starts at the subcommand.
	Wrapper, Own, Rest []shell.Word
	// HasVariable is true if one stands before the subcommand, and so may be it.
	HasVariable bool
}

func isEngine(word shell.Word) bool {
	return slices.Contains([]string{"docker", podman, "nerdctl"}, word.Program())
}

// CommandsIn returns each use among the words. The first may be only a user's name, after sudo -u.
func CommandsIn(words []shell.Word) (commands []Command) {
	for start, word := range words {
		if !isEngine(word) {
			continue
		}
		command, end := Command{Wrapper: words[:start]}, start+1
	own:
		for ; end < len(words) && !isEngine(words[end]); end++ {
			switch text := words[end].Text; {
			case slices.Contains(engineFlags, text):
				end++
			case words[end].Expands && strings.HasPrefix(text, "$"):
				command.HasVariable = true
			case text != "container" && !strings.HasPrefix(text, "-"):
				break own
			}
		}
		end = min(end, len(words))
		command.Own, command.Rest = words[start:end], words[end:]
		commands = append(commands, command)
	}
	return commands
}

// Program is docker, podman or nerdctl.
func (c Command) Program() string { return c.Own[0].Program() }

// IsRun reports whether the subcommand makes a container.
func (c Command) IsRun() bool {
	return len(c.Rest) > 0 && (c.Rest[0].Text == "run" || c.Rest[0].Text == "create") &&
		(len(c.Rest) != 2 || c.Rest[1].Text != "--help")
}

var wrappers = strings.Fields("sudo doas env exec command time timeout nice nohup xargs ssh")

// IsPlain is false after a word that we do not know, unless the rest goes on like a command and not like a sentence.
func (c Command) IsPlain() bool {
	return len(c.Wrapper) == 0 || slices.Contains(wrappers, c.Wrapper[0].Program()) ||
		len(c.Rest) > 1 && strings.HasPrefix(c.Rest[1].Text, "-")
}
