package script

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/shell"
)

var (
	// commandKey matches where workflows, task runners, package.json and the like keep commands.
	commandKey = regexp.MustCompile(`^(run|runcmd|scripts?|(before|after)_\w+|commands?|cmds?|shell|bash|sh|entry|` +
		`ansible\.builtin\.(shell|command)|\w+Command)$`)
	// proseKey matches where they keep text for people.
	proseKey = regexp.MustCompile(
		`(?i)name|desc|help|summary|title|label|message|msg|example|usage|body|placeholder|comment|doc|note|text|value`)
	startsCommand = regexp.MustCompile(`(?m)^\s*(sudo )?(docker|podman|nerdctl) `)
)

// ReadSteps takes a document of another tool's, for the commands in it. file is all of its text.
func (r *Reader) ReadSteps(file shell.Source, root *document.Node) {
	seen := map[*document.Node]bool{}
	var walk func(node *document.Node, key string, isCommand bool)
	walk = func(node *document.Node, key string, isCommand bool) {
		if seen[node] { // through an alias
			return
		}
		seen[node] = isCommand
		switch {
		case node.Kind != document.Scalar:
			r.readArgumentList(node)
		case !MayLaunch(node.Text) && !strings.Contains(node.Text, "$"):
		case isCommand && key != "name" && key != "desc":
			r.Read(file.Holding(node).Replace(docker.Expression, docker.AsVariable))
		case startsCommand.MatchString(node.Text) && !proseKey.MatchString(key):
			r.Scan(file.Holding(node), "what the file's program does with it is not known")
		}
		for _, item := range node.Items {
			walk(item, key, isCommand)
		}
		for _, entry := range node.Entries {
			r.readDeclared(entry)
			walk(entry.Value, entry.Key.Text, isCommand || commandKey.MatchString(entry.Key.Text))
		}
	}
	walk(root, "", false)
	r.readWorkflow(root)
}

// readArgumentList is for a command that is a list of words, and for {"command": "docker", "args": [...]}, as an
// agent's tools are set up. In Cloud Build, a step's name is its program.
func (r *Reader) readArgumentList(node *document.Node) {
	items := node.Items
	if arguments := node.Get("args").Elements(); arguments != nil {
		program := format.FirstSet(node.Get("command"), node.Get("name"))
		items = slices.Concat(program.Elements(), []*document.Node{program}, arguments)
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item *document.Node) bool { return item.String() == "" })
	if len(items) < 2 {
		return
	}
	program := path.Base(items[0].Text)
	isShell := node.Kind == document.Map && slices.Contains(shells, program)
	if program != "sudo" && !isLauncher(program) && !isShell {
		return
	}
	command := &shell.Command{}
	for _, item := range items {
		text := docker.Expression.ReplaceAllStringFunc(item.Text, docker.AsVariable)
		command.Words = append(command.Words, docker.TemplateWord(text, item.Position))
	}
	r.readCommand(command)
}
