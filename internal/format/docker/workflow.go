package docker

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// Expression matches what a workflow or a task runner fills in before a shell sees the text.
var Expression = regexp.MustCompile(`\$?\{\{.*?\}\}`)

var notInAName = regexp.MustCompile(`\W+`)

// AsVariable returns a variable to stand for an Expression. It keeps the first name in it, and no literal.
func AsVariable(expression string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(expression, "${ .-"), " ")
	if strings.ContainsAny(name, `'"`) {
		name = ""
	}
	return "${" + cmp.Or(strings.Trim(notInAName.ReplaceAllString(name, "_"), "_0123456789"), "expression") + "}"
}

// jobContainerKeys are read, or give the task nothing: `credentials` is only for pulling the image.
var jobContainerKeys = strings.Fields("image env ports volumes options credentials command entrypoint")

// ReadJobContainer adds a job's `container`, or one of its `services`, which the runner starts with `docker create`.
func ReadJobContainer(file *format.File, name string, settings *document.Node, isService bool) error {
	text := func(node *document.Node) string { return Expression.ReplaceAllStringFunc(node.Text, AsVariable) }
	image := settings
	if settings.Kind == document.Map {
		image = settings.Get("image")
	}
	if image.String() == "" {
		return nil // the runner starts nothing
	}
	line := newCommandLine(file, "", nil)
	line.Add("network", "of the job", settings.Position)
	if !isService {
		line.Add("volume", "/var/run/docker.sock:/var/run/docker.sock", settings.Position)
	}
	for _, entry := range settings.Fields() {
		if !slices.Contains(jobContainerKeys, entry.Key.Text) {
			line.AddUnknown(control.Capabilities, entry.Key.Text, entry.Key.Position)
		}
	}
	for _, variable := range settings.Get("env").Fields() {
		line.addVariable(variable)
	}
	for _, pair := range [][2]string{{"ports", "publish"}, {"volumes", "volume"}} {
		for _, item := range settings.Get(pair[0]).Elements() {
			line.Add(pair[1], text(item), item.Position)
		}
	}
	if options := settings.Get("options"); options.IsSet() {
		words, err := splitWords(text(options), options.Position)
		if err != nil {
			return err
		}
		if err := line.parseFlags(words); err != nil {
			return err
		}
	}
	line.Add("name", name, settings.Position)
	line.Add(imageOption, strings.TrimPrefix(text(image), "docker://"), image.Position)
	_, err := line.add(file, format.Workflow, settings.Position)
	return err
}
