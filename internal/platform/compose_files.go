package platform

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
)

// composeFile is one file that is waiting to be merged with the others of its project.
type composeFile struct {
	*source
	roots []*document.Node
}

var composeReader = reader{
	format: Compose,
	matches: func(root *document.Node) bool {
		// Other tools have these two keys too, but as a list of services, or beside keys that Compose does not have.
		onlyCompose := !slices.ContainsFunc(root.Fields(), func(entry document.Entry) bool {
			return !slices.Contains([]string{"include", "name", "version", "volumes", "networks"}, entry.Key.Text) && !strings.HasPrefix(entry.Key.Text, "x-")
		})
		// A Helm chart's values have images too, as maps.
		services := root.Get("services").Fields()
		return len(services) > 0 && !slices.ContainsFunc(services, func(s document.Entry) bool { return len(s.Value.Get("image").Fields()) > 0 }) ||
			onlyCompose && len(root.Get("include").Elements())+len(root.Get("networks").Fields())+len(root.Get("volumes").Fields()) > 0
	},
	read: func(c *collection, file *source, root *document.Node) error {
		if last := len(c.composes) - 1; last >= 0 && c.composes[last].source == file {
			c.composes[last].roots = append(c.composes[last].roots, root)
		} else if !file.contextOnly {
			c.composes = append(c.composes, &composeFile{file, []*document.Node{root}})
		}
		return nil
	},
}

func (f *composeFile) services() (services []document.Entry) {
	for _, root := range f.roots {
		services = append(services, root.Get("services").Fields()...)
	}
	return services
}

// isOverride reports whether the file makes sense only on top of another.
func (f *composeFile) isOverride() bool {
	return strings.Contains(filepath.Base(f.path), "override") || len(f.roots) == 1 && f.roots[0].Get("include") == nil &&
		(f.services() == nil || slices.ContainsFunc(f.services(), func(service document.Entry) bool { return !namesImage(service.Value) }))
}

func namesImage(service *document.Node) bool {
	return slices.ContainsFunc([]string{"image", "build", "extends", "provider"}, func(key string) bool { return service.Get(key) != nil })
}

func (f *composeFile) sharesServiceWith(other *composeFile) bool {
	return slices.ContainsFunc(f.services(), func(service document.Entry) bool {
		return slices.ContainsFunc(other.services(), func(theirs document.Entry) bool { return theirs.Key.Text == service.Key.Text })
	})
}

// OverrideOf returns the file that Compose merges into this one unasked, if it has one of the default names.
func OverrideOf(path string) (candidates []string) {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	if name := filepath.Base(stem); name != "compose" && name != "docker-compose" {
		return nil
	}
	return []string{stem + ".override.yaml", stem + ".override.yml"}
}

// readComposeProjects groups the files as Compose would. Named files are as after -f: an override goes onto the file
// before it. In a folder, compose.override.yaml goes onto compose.yaml, and any other override makes one more project.
func (c *collection) readComposeProjects(mergeAll bool) {
	var projects [][]*composeFile
	var found []*composeFile
	for _, file := range c.composes {
		switch last := len(projects) - 1; {
		case !file.named && file.isOverride():
			found = append(found, file)
		case last >= 0 && file.named && (mergeAll || file.isOverride()):
			projects[last] = append(projects[last], file)
		default:
			projects = append(projects, []*composeFile{file})
		}
	}
	bases := len(projects)
	for _, override := range found {
		byDefault := slices.IndexFunc(projects[:bases], func(p []*composeFile) bool { return slices.Contains(OverrideOf(p[0].path), override.path) })
		base := slices.IndexFunc(projects[:bases], func(p []*composeFile) bool {
			return filepath.Dir(p[0].path) == filepath.Dir(override.path) && p[0].sharesServiceWith(override)
		})
		switch {
		case byDefault >= 0:
			projects[byDefault] = append(projects[byDefault], override)
		case base >= 0:
			projects = append(projects, []*composeFile{projects[base][0], override})
		case strings.Contains(filepath.Base(override.path), "compose") || slices.ContainsFunc(override.services(), func(s document.Entry) bool { return namesImage(s.Value) }):
			projects = append(projects, []*composeFile{override})
		default:
			c.Inputs[override.input].Format = ""
			c.skip(override.source, "it has no service with an image")
		}
	}
	for _, project := range projects {
		c.fail(project[len(project)-1].source, c.readComposeProject(project))
	}
}
