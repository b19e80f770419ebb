package compose

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// composeFile is one file that is waiting to be merged with the others of its project.
type composeFile struct {
	*format.File
	roots []*document.Node
}

// Files gathers the Compose files, since a project may be made of several.
type Files struct {
	// LookupEnv gives the environment that variables are filled in from.
	LookupEnv func(name string) (string, bool)

	all []*composeFile
}

// Reader adds each Compose document to the files.
func (c *Files) Reader() format.Reader {
	return format.Reader{Format: format.Compose, Matches: isCompose,
		Read: func(file *format.File, root *document.Node) error {
			if len(file.Text) >= document.MaxBytes { // only a stream of manifests may be longer
				return document.TooLarge(file.Path, document.MaxBytes)
			} else if last := len(c.all) - 1; last >= 0 && c.all[last].File == file {
				c.all[last].roots = append(c.all[last].roots, root)
			} else if !file.ContextOnly {
				c.all = append(c.all, &composeFile{file, []*document.Node{root}})
			}
			return nil
		}}
}

var keysBesideServices = []string{"include", "name", "version", "volumes", "networks"}

// valuesKey matches what a chart's values have, and Compose would refuse. It has no key in camel case.
var valuesKey = regexp.MustCompile(`^([a-z]+[A-Z]\w*|resources|enabled|replicas|tolerations|affinity)$`)

var composeName = regexp.MustCompile(`^(docker-|podman-)?compose\b`)

// LooksLikeValues reports whether a document with `services` is more likely a Helm chart's values.
func LooksLikeValues(root *document.Node) bool {
	isNamedCompose := composeName.MatchString(filepath.Base(root.Position.File))
	return slices.ContainsFunc(root.Get("services").Fields(), func(service document.Entry) bool {
		return len(service.Value.Get("image").Fields()) > 0 || !isNamedCompose &&
			slices.ContainsFunc(slices.Concat(root.Entries, service.Value.Entries), func(entry document.Entry) bool {
				return valuesKey.MatchString(entry.Key.Text)
			})
	})
}

func isCompose(root *document.Node) bool {
	if len(root.Get("services").Fields()) > 0 {
		return !LooksLikeValues(root)
	}
	// Other tools have these keys too, but beside ones that Compose does not have.
	foreignKey := func(entry document.Entry) bool {
		return !slices.Contains(keysBesideServices, entry.Key.Text) && !strings.HasPrefix(entry.Key.Text, "x-")
	}
	parts := len(root.Get("include").Elements()) + len(root.Get("networks").Fields()) +
		len(root.Get("volumes").Fields())
	return parts > 0 && !slices.ContainsFunc(root.Fields(), foreignKey)
}

func (f *composeFile) services() (services []document.Entry) {
	for _, root := range f.roots {
		services = append(services, root.Get("services").Fields()...)
	}
	return services
}

// isOverride reports whether the file makes sense only on top of another.
func (f *composeFile) isOverride() bool {
	return strings.Contains(filepath.Base(f.Path), "override") ||
		len(f.roots) == 1 && f.roots[0].Get("include") == nil &&
			(f.services() == nil || slices.ContainsFunc(f.services(),
				func(service document.Entry) bool { return !namesImage(service.Value) }))
}

func (f *composeFile) isPlainlyCompose() bool {
	return strings.Contains(filepath.Base(f.Path), "compose") || f.services() != nil
}

func namesImage(service *document.Node) bool {
	return slices.ContainsFunc([]string{"image", "build", "extends", "provider"},
		func(key string) bool { return service.Get(key) != nil })
}

func (f *composeFile) sharesServiceWith(other *composeFile) bool {
	return slices.ContainsFunc(f.services(), func(service document.Entry) bool {
		return slices.ContainsFunc(other.services(), func(theirs document.Entry) bool {
			return theirs.Key.Text == service.Key.Text
		})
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

// OtherFiles says what makes `docker compose` with no -f read more than this file, or perhaps another, or returns "".
func OtherFiles(path string, environment func(string) (string, bool)) string {
	dir, _ := filepath.Abs(filepath.Dir(path)) // reading the file says what is wrong, here and below
	if variables, err := newComposeVariables(dir, environment); err == nil {
		if chosen, _ := variables.lookUp(consts.ComposeFilePath); chosen != "" {
			isThis := filepath.Clean(chosen) == filepath.Base(path) || chosen == filepath.Join(dir, filepath.Base(path))
			if isThis || OverrideOf(path) == nil && !strings.Contains(chosen, filepath.Base(path)) {
				return ""
			}
			return "the files in " + consts.ComposeFilePath
		}
	}
	others := OverrideOf(path)
	if others != nil {
		for _, name := range []string{"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"} {
			others = append(others, filepath.Join(dir, name))
		}
	}
	for _, other := range others {
		if _, err := os.Stat(other); err == nil && filepath.Base(other) != filepath.Base(path) {
			return filepath.Base(other)
		}
	}
	return ""
}

// Workloads groups the files as Compose would. Named files are as after -f: an override goes onto the file
// before it. In a folder, compose.override.yaml goes onto compose.yaml, and any other override makes one more project.
func (c *Files) Workloads(mergeAll bool) (workloads []*format.Workload) {
	var projects, embedded [][]*composeFile
	var found []*composeFile
	for _, file := range c.all {
		switch last := len(projects) - 1; {
		case file.Embedded:
			embedded = append(embedded, []*composeFile{file})
		case !file.Named && file.isOverride():
			found = append(found, file)
		case last >= 0 && file.Named && (mergeAll || file.isOverride()):
			projects[last] = append(projects[last], file)
		default:
			projects = append(projects, []*composeFile{file})
		}
	}
	bases := len(projects)
	for _, override := range found {
		byDefault := slices.IndexFunc(projects[:bases], func(p []*composeFile) bool {
			return slices.Contains(OverrideOf(p[0].Path), override.Path)
		})
		base := slices.IndexFunc(projects[:bases], func(p []*composeFile) bool {
			return filepath.Dir(p[0].Path) == filepath.Dir(override.Path) && p[0].sharesServiceWith(override)
		})
		switch {
		case byDefault >= 0:
			projects[byDefault] = append(projects[byDefault], override)
		case base >= 0:
			projects = append(projects, []*composeFile{projects[base][0], override})
		case strings.Contains(filepath.Base(override.Path), "compose") ||
			slices.ContainsFunc(override.services(), func(s document.Entry) bool { return namesImage(s.Value) }):
			projects = append(projects, []*composeFile{override})
		default:
			override.Input.Format = ""
			override.Skip("it has no service with an image")
		}
	}
	for _, project := range append(projects, embedded...) {
		services, err := c.readProject(project)
		if last := project[len(project)-1]; err != nil && !last.Named && !last.isPlainlyCompose() {
			last.Input.Format = ""
			last.Skip("it has keys of Compose's, and is not a project")
		} else {
			last.Fail(err)
		}
		workloads = append(workloads, services...)
	}
	return workloads
}
