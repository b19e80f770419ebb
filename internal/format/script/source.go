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

// Clues are what a program's source shows of its starting sandboxes.
type Clues struct {
	// Calls has each line that calls an engine, and Names each that has runsc as a word.
	Calls, Names []int
	// Mentions is true if gVisor is named at all.
	Mentions bool
}

var (
	// engineCall matches a call of an engine's client, or the start of its command line.
	engineCall = regexp.MustCompile(`\bdocker\.(from_env|DockerClient|APIClient)\(|\bcontainers\.(run|create)\(|` +
		`\.(ContainerCreate|NewContainer|createContainer(Cmd)?|create_container|CreateContainer(Async)?)\(|` +
		`Container\.create\(|/containers/create|\bdockerode\b|\bbollard::|\bPodmanClient\(|` +
		`["'](docker|podman|nerdctl)["'],\s*[\[{(]?\s*["'](run|create|exec|update|compose)["']|` +
		`(=\s*\[|which\(|LookPath\()["'](docker|podman|nerdctl)["'][\])]|` +
		`(Command(::new|Context)?|spawn(Sync)?|execFile(Sync)?|execa)\((ctx, )?["'](docker|podman|nerdctl)["']|` +
		"[\"'`](sudo )?(docker|podman|nerdctl) ((run|create|exec) +[-${%]|compose .*(run|up|exec) )")
	clusterCall = regexp.MustCompile(
		`(?i)\bcreate_?namespaced_?(pod|job|deployment)\(|\.(Pods|Jobs)\([^)]*\)\.Create\(`)
	// runscWord matches the word by itself or as a part of a name, and not as in runScript.
	runscWord   = regexp.MustCompile(`(^|[^A-Za-z])(runsc([^a-z]|$)|RUNSC([^A-Za-z]|$))|Runsc([^a-z]|$)|["']gvisor["']`)
	sourceWords = strings.Fields(`docker podman nerdctl bollard runsc gvisor namespaced pods( jobs(
		container( containers. containers/ container.create containercreate createcontainer`)
)

// CluesIn searches a program's source. It reads only the lines with a likely word.
func CluesIn(text string) (found Clues) {
	text = strings.ToValidUTF8(text, "?")
	lower := strings.ToLower(text)
	if len(lower) != len(text) { // a few letters have another length in lower case
		text = strings.Map(func(char rune) rune { return min(char, unicode.MaxASCII) }, text)
		lower = strings.ToLower(text)
	}
	words := slices.DeleteFunc(slices.Clone(sourceWords),
		func(word string) bool { return !strings.Contains(lower, word) })
	// Many programs have a createContainer of their own.
	namesEngine := slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(sourceWords[:4], word)
	}) ||
		strings.Contains(lower, "containerd")
	if !namesEngine {
		words = slices.DeleteFunc(words, func(word string) bool { return strings.Contains(word, "container") })
	}
	for start, number := 0, 1; start < len(text) && len(words) > 0; number++ {
		end := document.EndOfLine(text, start)
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower[start:end], word) }) {
			// A list of arguments may have a line for each.
			call := engineCall.FindStringIndex(text[start:min(end+40, len(text))])
			if namesEngine && call != nil && start+call[0] < end || clusterCall.MatchString(text[start:end]) {
				found.Calls = append(found.Calls, number)
			}
			if runscWord.MatchString(text[start:end]) {
				found.Names = append(found.Names, number)
			}
		}
		start = end + 1
	}
	found.Mentions = found.Names != nil || slices.Contains(words, "gvisor")
	return found
}

// Weight is higher for the likelier sandbox, and 0 for a program that is not known to start anything.
func (c Clues) Weight() int {
	const few = 3
	calls := min(len(c.Calls), few)
	if c.Calls != nil && c.Mentions {
		calls += few
	}
	return calls + 2*len(c.Names)
}

// Launch returns the workload for a program that has some Weight.
func (c Clues) Launch(file string) *format.Workload {
	does := "calls a container engine"
	if c.Calls == nil {
		does = "names gVisor's runtime"
	} else if c.Mentions {
		does += " and names gVisor"
	}
	at := verdict.Position{File: file, Line: slices.Concat(c.Calls, c.Names)[0], Column: 1}
	return format.Unread(filepath.Base(file), format.Source, at, "this program "+does+", and source is not read",
		"run `sudo sandvet audit` while its sandbox runs, or have it print its `docker run` arguments as a JSON list "+
			"and check that")
}
