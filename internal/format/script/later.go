package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

// laterCommand changes a container after it is made.
type laterCommand struct {
	verdict.Position
	line string
	// controls lists those that it can change.
	controls string
}

var changesContainer = regexp.MustCompile(
	`(?:\b(?:docker|podman|nerdctl)|\$\{?\w*(?i:docker|podman|engine)\w*\}?)(?: +(?:\$\S+|-\S+|container))* +` +
		`(?:(update)\b|network +(connect)|(exec)\b.* (?:--privileged|--user|-\w*u)\b)`)

var controlsOfSubcommand = map[string]string{
	"update": "cpu memory pids", "connect": "network", "exec": "user capabilities",
}

func (r *Reader) noteLater(words []shell.Word) {
	line := shell.Line(words)
	if strings.HasSuffix(line, " --help") {
		return
	}
	for _, use := range changesContainer.FindAllStringSubmatch(line, -1) {
		r.later = append(r.later, laterCommand{words[0].Position, line, controlsOfSubcommand[use[1]+use[2]+use[3]]})
	}
}

// laterOptions leaves out a command that plainly names another container than this one.
func (r *Reader) laterOptions(container *docker.Container) (options []format.Option) {
	name := container.Last("name").Value
	for _, command := range r.later {
		if name != "" && !format.IsVariable(name+command.line) && !strings.Contains(command.line, name) &&
			!strings.Contains(command.line, "xargs") {
			continue
		}
		for control := range strings.FieldsSeq(command.controls) {
			options = append(options, format.NewOption(docker.UnmodelledOption+control, CommandAt(command.Position),
				command.Position))
		}
	}
	return someOfEach(slices.Compact(options))
}

// CommandAt is what a finding calls a command that was not followed, and so what a waiver matches.
func CommandAt(at verdict.Position) string {
	return fmt.Sprintf("the docker command on line %d", at.Line)
}

// someOfEach bounds what every workload of a script is given. The last option of a name stands for all that were left
// out.
func someOfEach(options []format.Option) (kept []format.Option) {
	const most = 10
	count := map[string]int{}
	for _, option := range options {
		count[option.Name]++
		if count[option.Name] == most {
			option.Value = "the rest of the script"
		}
		if count[option.Name] <= most {
			kept = append(kept, option)
		}
	}
	return kept
}
