package script

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Clue says how plainly a program's source starts sandboxes. The higher comes first in a report.
type Clue int

// The clues. With less than CallsEngine, the program is not known to start anything.
const (
	NoClue Clue = iota
	MentionsGVisor
	CallsEngine
	NamesRunsc
	StartsGVisor
)

var (
	// engineCall matches a call of an engine's client, or the start of its command line.
	engineCall = regexp.MustCompile(`\bdocker\.(from_env|DockerClient|APIClient)\(|\bcontainers\.(run|create)\(|` +
		`\.(ContainerCreate|NewContainer|createContainer(Cmd)?|create_container|CreateContainer(Async)?)\(|` +
		`Container\.create\(|/containers/create|\bdockerode\b|\bbollard::|\bPodmanClient\(|` +
		`["'](docker|podman|nerdctl)["'],\s*[\[{(]?\s*["'](run|create)["']|` +
		`(Command(::new|Context)?|spawn(Sync)?|execFile(Sync)?|execa)\((ctx, )?["'](docker|podman|nerdctl)["']|` +
		"[\"'`](sudo )?(docker|podman|nerdctl) (run|create) +[-${%]")
	clusterCall = regexp.MustCompile(`(?i)\bcreate_?namespaced_?(pod|job|deployment)\(|\.(Pods|Jobs)\([^)]*\)\.Create\(`)
	// runscWord matches the word by itself or as a part of a name, and not as in runScript.
	runscWord   = regexp.MustCompile(`(^|[^A-Za-z])(runsc([^a-z]|$)|RUNSC([^A-Za-z]|$))|Runsc([^a-z]|$)|["']gvisor["']`)
	sourceWords = strings.Fields("docker podman nerdctl bollard runsc gvisor namespaced pods( jobs( container")
)

// ClueIn searches a program's source, and returns where the best clue is. It reads only the lines with a likely word.
func ClueIn(file, text string) (clue Clue, at verdict.Position) {
	text = strings.ToValidUTF8(text, "?")
	lower := strings.ToLower(text)
	if len(lower) != len(text) { // a few letters have another length in lower case
		text = strings.Map(func(char rune) rune { return min(char, unicode.MaxASCII) }, text)
		lower = strings.ToLower(text)
	}
	words := slices.DeleteFunc(slices.Clone(sourceWords), func(word string) bool { return !strings.Contains(lower, word) })
	// Many programs have a createContainer of their own.
	namesEngine := slices.ContainsFunc(words, func(word string) bool { return slices.Contains(sourceWords[:4], word) }) ||
		strings.Contains(lower, "containerd")
	if !namesEngine {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "container" })
	}
	var call, runsc verdict.Position
	for start, number := 0, 1; start < len(text) && len(words) > 0; number++ {
		end := document.EndOfLine(text, start)
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower[start:end], word) }) {
			here, line := verdict.Position{File: file, Line: number, Column: 1}, text[start:end]
			// A list of arguments may have a line for each.
			if call.Line == 0 && (namesEngine && engineCall.MatchString(text[start:min(end+40, len(text))]) ||
				clusterCall.MatchString(line)) {
				call = here
			}
			if runsc.Line == 0 && runscWord.MatchString(line) {
				runsc = here
			}
		}
		start = end + 1
	}
	switch mentions := slices.Contains(words, "gvisor"); {
	case call.Line > 0 && (runsc.Line > 0 || mentions):
		return StartsGVisor, call
	case runsc.Line > 0:
		return NamesRunsc, runsc
	case call.Line > 0:
		return CallsEngine, call
	case mentions:
		return MentionsGVisor, at
	default:
		return NoClue, at
	}
}

// Launch returns the workload for a program that starts containers.
func (c Clue) Launch(at verdict.Position) *format.Workload {
	does := map[Clue]string{
		CallsEngine: "calls a container engine", NamesRunsc: "names gVisor's runtime",
		StartsGVisor: "calls a container engine, and names gVisor",
	}[c]
	return format.Unread(filepath.Base(at.File), format.Source, at, "this program "+does+", and source is not read",
		"run `sudo sandvet audit` while its sandbox runs, or have it print its `docker run` arguments as a JSON list "+
			"and check that")
}
