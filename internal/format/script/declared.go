package script

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
)

var (
	ansibleModule = regexp.MustCompile(`(^|\.)(docker_container|docker_swarm_service|podman_container)$`)
	pipelineFile  = regexp.MustCompile(`gitlab-ci|bitbucket-pipelines|drone|woodpecker`)
)

// declaredBy names the tool that starts a container for this entry of a map, if one does.
func declaredBy(entry document.Entry) string {
	key, value := entry.Key.Text, entry.Value
	anyHas := func(key string) bool {
		return slices.ContainsFunc(value.Items, func(item *document.Node) bool { return item.Get(key) != nil })
	}
	switch {
	case strings.Contains(key, "_") && ansibleModule.MatchString(key):
		return "Ansible"
	case strings.EqualFold(key, "containerDefinitions") && value.Kind == document.List:
		return "ECS"
	case key == "releases" && anyHas("chart"):
		return "helmfile"
	case key == "docker" && anyHas("image"),
		key == "image" && pipelineFile.MatchString(filepath.Base(value.Position.File)):
		return "the CI service"
	case key == "using" && value.Text == "docker", key == "uses" && strings.Contains(value.Text, "docker-run"):
		return "the action"
	default:
		return ""
	}
}

func (r *Reader) readDeclared(entry document.Entry) {
	if tool := declaredBy(entry); tool != "" {
		r.add(format.Unread(entry.Key.Text, format.Script, entry.Key.Position,
			tool+" starts a container here, and its settings are not read", fixAudit))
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
