package compose

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

// readProject returns the services that can be read, even if there is an error about another.
func (c *Files) readProject(files []*composeFile) (workloads []*format.Workload, err error) {
	project, err := loadCompose(files, c.LookupEnv)
	if err != nil {
		return nil, err
	}
	workloads = project.notServices()
	services := project.model.Get("services").Fields()
	if len(services)+len(workloads) == 0 && !files[0].Named {
		files[0].Skip("it has no service")
		return nil, nil
	} else if len(services)+len(workloads) == 0 {
		return nil, verdict.BadUsage("this Compose file has no service", "check what it includes")
	}
	slices.SortStableFunc(services, func(a, b document.Entry) int {
		return project.home(a.Key.Text).Line - project.home(b.Key.Text).Line
	})
	var names, merged []string
	for _, service := range services {
		names = append(names, service.Key.Text)
	}
	for _, file := range files {
		merged = append(merged, file.Path)
	}
	projectName, notes, hide := project.name(), slices.Clip(project.notes(merged)), project.variables.hider()
	addDoubts, links := c.doubts(project, files), sync.OnceValue(project.links)
	for _, service := range services {
		name := service.Key.Text
		container, failure := project.service(name, service.Value)
		if failure == nil {
			failure = container.Validate()
		}
		if failure != nil {
			err = cmp.Or(err, failure)
			continue
		}
		container.Project, container.Services = projectName, names
		addDoubts(name, container)
		workload := docker.NewWorkload(name, format.Compose, project.home(name), container)
		workload.Notes, workload.Hide, workload.Merged, workload.Included = notes, hide, merged, project.referenced
		if !files[0].Embedded {
			workload.Fixer = composeService{container, project, name}.fixer(service.Value, merged, links)
		}
		workloads = append(workloads, workload)
	}
	return workloads, err
}

// harmlessAtTop are the keys that start nothing, or that services refer to.
var harmlessAtTop = strings.Fields("version name include services networks volumes secrets configs models")

// notServices returns a launch that was not read for each job, and for each key that we do not know.
func (p *composeProject) notServices() (launches []*format.Workload) {
	add := func(key *document.Node, message string) {
		launches = append(launches, format.Unread(key.Text, format.Compose, key.Position, message,
			"write it as a service; or, if Compose is not meant to read it, start its key with x-"))
	}
	for _, root := range p.written {
		for _, entry := range root.Fields() {
			switch key := entry.Key.Text; {
			case key == "jobs" && entry.Value.Kind == document.Map:
				for _, job := range entry.Value.Entries {
					add(job.Key, "a job is a container too, and sandvet reads only services")
				}
			case !slices.Contains(harmlessAtTop, key) && !strings.HasPrefix(key, "x-") && !entry.Value.IsZero():
				add(entry.Key, "sandvet does not know this key of Compose, which may start a container")
			}
		}
	}
	return launches
}

// doubts is for the variables that the launch may give another value: those that have only a default, and those that a
// script sets. It merges the project once more with their names left in. Whatever then differs is not shown.
func (c *Files) doubts(project *composeProject, files []*composeFile) func(string, *docker.Container) {
	open := maps.Clone(project.variables.defaulted)
	for name := range project.variables.used {
		if c.SetByScripts[name] || c.SetByScripts[format.AnyVariable] {
			open[name] = true
		}
	}
	if len(open) == 0 {
		return func(string, *docker.Container) {}
	}
	all, services := slices.Sorted(maps.Keys(open)), map[string]*document.Node{}
	other, err := loadCompose(files, func(name string) (string, bool) {
		if open[name] {
			return "${" + name + "}", true
		}
		return c.LookupEnv(name)
	})
	if err == nil {
		for _, service := range other.model.Get("services").Fields() {
			services[service.Key.Text] = service.Value
		}
	}
	return func(name string, container *docker.Container) {
		add := func(id control.ID, option format.Option) {
			names := slices.DeleteFunc(variableName.FindAllString(option.Value, -1),
				func(n string) bool { return !open[n] })
			if len(names) == 0 {
				names = all[:min(len(all), 10)]
			}
			container.Unknowns = append(container.Unknowns,
				docker.Unknown{Control: id, Position: option.Position, Variables: strings.Join(names, ", ")})
		}
		var unfilled *docker.Container
		if services[name] != nil {
			unfilled, err = other.service(name, services[name])
		}
		if unfilled == nil || err != nil { // a variable chooses a file, or a value that compose-go must read
			add(control.Runtime, format.Option{Position: project.home(name)})
			return
		}
		differing := container.Beyond(unfilled)
		maps.Copy(differing, unfilled.Beyond(container))
		delete(differing, control.Fallback) // a variable there has failed already
		for _, id := range slices.SortedFunc(maps.Keys(differing), control.ID.Compare) {
			for _, option := range differing[id] {
				add(id, option)
				if option.Name == "mount" && strings.HasPrefix(option.Value, "type=bind") {
					add(control.Sockets, option)
				} else if option.Name == "privileged" {
					add(control.Seccomp, option)
				}
			}
		}
	}
}

var variableName = regexp.MustCompile(`\w+`)
