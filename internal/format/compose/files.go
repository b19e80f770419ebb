package compose

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	// SetByScripts has the variables that a script may give Compose. StartedAlone has the names of the files that one
	// starts with -f, and so with no override.
	SetByScripts, StartedAlone map[string]bool
	// IsExact says that the files which are named are all that there is, and make one project.
	IsExact bool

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
	isForChart := func(entry document.Entry) bool {
		return !isNamedCompose && (valuesKey.MatchString(entry.Key.Text) || entry.Key.Text == "ports" &&
			slices.ContainsFunc(entry.Value.Items, func(port *document.Node) bool { return port.Get("port") != nil }))
	}
	services := root.Get("services").Fields()
	return len(services) > 0 && slices.ContainsFunc(root.Entries, isForChart) ||
		slices.ContainsFunc(services, func(service document.Entry) bool {
			return len(service.Value.Get("image").Fields()) > 0 ||
				slices.ContainsFunc(service.Value.Entries, isForChart)
		})
}

func isCompose(root *document.Node) bool {
	if len(root.Get("services").Fields()) > 0 {
		return !LooksLikeValues(root)
	} else if root.Get("jobs") != nil && root.Get("on") == nil {
		return composeName.MatchString(filepath.Base(root.Position.File))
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
	theirs := map[string]bool{}
	for _, service := range other.services() {
		theirs[service.Key.Text] = true
	}
	return slices.ContainsFunc(f.services(), func(service document.Entry) bool { return theirs[service.Key.Text] })
}
