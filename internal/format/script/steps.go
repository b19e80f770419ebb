package script

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// commandKey matches where workflows, task runners, package.json and the like keep commands.
var commandKey = regexp.MustCompile(
	`^(run|runcmd|((before|after)_)?scripts?|commands?|cmds?|shell|entry|(ansible\.builtin\.)(shell|command)|\w+Command)$`)

// ReadSteps takes a document of another tool's, for the commands in it. file is all of its text.
func (r *Reader) ReadSteps(file shell.Source, root *document.Node) {
	seen := map[*document.Node]bool{}
	var walk func(node *document.Node, isCommand bool)
	walk = func(node *document.Node, isCommand bool) {
		if seen[node] { // through an alias
			return
		}
		seen[node] = isCommand
		if isCommand && node.Text != "" {
			r.Read(file.Holding(node).Replace(docker.Expression, docker.AsVariable))
		}
		r.readArgumentList(node)
		for _, item := range node.Items {
			walk(item, isCommand)
		}
		for _, entry := range node.Entries {
			key := entry.Key.Text
			walk(entry.Value, commandKey.MatchString(key) || isCommand && key != "name" && key != "desc")
		}
	}
	walk(root, false)
	r.readWorkflow(root)
}

// readArgumentList is for {"command": "docker", "args": [...]}, as an agent's tools are set up, and for a command that
// is a list of words.
func (r *Reader) readArgumentList(node *document.Node) {
	items := node.Get("command").Elements()
	if program := node.Get("command"); program.String() != "" {
		items = []*document.Node{program}
	}
	command := &shell.Command{}
	for _, item := range append(items[:len(items):len(items)], node.Get("args").Elements()...) {
		text := docker.Expression.ReplaceAllStringFunc(item.Text, docker.AsVariable)
		command.Words = append(command.Words,
			shell.Word{Text: text, Position: item.Position, Expands: format.IsVariable(text)})
	}
	if len(items) > 0 && len(command.Words) > 1 && !strings.Contains(items[0].Text, " ") {
		r.readCommand(command)
	}
}

// readWorkflow is for the containers that GitHub's runner starts itself.
func (r *Reader) readWorkflow(root *document.Node) {
	read := func(name string, settings *document.Node, isService bool) {
		if err := docker.ReadJobContainer(r.File, name, settings, isService); err != nil {
			r.add(format.UnreadFor(name, format.Workflow, settings.Position, err))
		}
	}
	readSteps := func(job *document.Node) {
		for _, step := range job.Get("steps").Elements() {
			if uses := step.Get("uses"); strings.HasPrefix(uses.String(), "docker://") {
				read("step", uses, false)
			}
		}
	}
	for _, job := range root.Get("jobs").Fields() {
		if container := job.Value.Get("container"); container.IsSet() {
			read(job.Key.Text, container, false)
		}
		for _, service := range job.Value.Get("services").Fields() {
			read(job.Key.Text+"/"+service.Key.Text, service.Value, true)
		}
		readSteps(job.Value)
	}
	readSteps(root.Get("runs"))
}
