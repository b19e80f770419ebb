package compose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

// composeProject is the model as Compose merges it, and the files as they were written, for positions.
type composeProject struct {
	dir       string
	model     *document.Node
	variables *composeVariables
	// written holds the root of each file, the one that wins first.
	written []*document.Node
}

// readProject returns the services that can be read, even if there is an error about another.
func (c *Files) readProject(files []*composeFile) (workloads []*format.Workload, err error) {
	project, err := loadCompose(files, c.LookupEnv)
	if err != nil {
		return nil, err
	}
	services := project.model.Get("services").Fields()
	if len(services) == 0 && !files[0].Named {
		files[0].Skip("it has no service")
		return nil, nil
	} else if len(services) == 0 {
		return nil, verdict.BadUsage("this Compose file has no service", "check what it includes")
	}
	slices.SortStableFunc(services, func(a, b document.Entry) int {
		return project.home(a.Key.Text).Line - project.home(b.Key.Text).Line
	})
	projectName := project.name()
	var names []string
	for _, service := range services {
		names = append(names, service.Key.Text)
	}
	for _, service := range services {
		name := service.Key.Text
		container, failure := project.service(name, service.Value)
		if failure == nil {
			failure = container.Validate()
		}
		if failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		container.Project, container.Services = projectName, names
		workload := docker.NewWorkload(name, format.Compose, project.home(name), container)
		workload.Notes, workload.Hide = project.notes(files), project.variables.hider()
		for _, file := range files {
			workload.Merged = append(workload.Merged, file.Path)
		}
		for _, root := range project.written {
			workload.Included = append(workload.Included, root.Position.File)
		}
		if !files[0].Embedded {
			workload.Fixer = composeService{container, project, name}.fix
		}
		workloads = append(workloads, workload)
	}
	return workloads, err
}

// name is what Compose calls the project when its command line does not say.
func (p *composeProject) name() string {
	for _, root := range p.written {
		if name := root.Get("name").String(); name != "" {
			return loader.NormalizeProjectName(name)
		}
	}
	dir, _ := filepath.Abs(p.dir) // loading it did the same
	return loader.NormalizeProjectName(filepath.Base(dir))
}

func (p *composeProject) notes(files []*composeFile) (notes []string) {
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	if len(paths) > 1 {
		notes = append(notes, "Merged from "+strings.Join(paths, " and ")+".")
	}
	for _, override := range OverrideOf(paths[0]) {
		if _, err := os.Stat(override); err == nil && !slices.Contains(paths, override) {
			notes = append(notes, "`docker compose` with no -f also merges "+override+", which was not named here.")
		}
	}
	// A name in lower case is more likely the rest of a password that has a dollar sign in it.
	names := slices.DeleteFunc(p.variables.names(), func(name string) bool { return name != strings.ToUpper(name) })
	if len(names) > 0 {
		notes = append(notes,
			"Read with what these variables hold now, or their defaults: "+strings.Join(names, ", ")+".")
	}
	if note := p.variables.defaultsNote(); note != "" {
		notes = append(notes, note)
	}
	return notes
}

// compose-go warns through the global logger, and quotes values when it does.
var silenceCompose = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

func loadCompose(files []*composeFile, environment func(string) (string, bool)) (*composeProject, error) {
	silenceCompose()
	var err error
	project := &composeProject{dir: filepath.Dir(files[0].Path)}
	details := types.ConfigDetails{WorkingDir: project.dir, Environment: types.Mapping{}}
	for _, file := range slices.Backward(files) {
		project.written = append(project.written, file.roots...)
		details.ConfigFiles = slices.Insert(details.ConfigFiles, 0,
			types.ConfigFile{Filename: file.Path, Content: []byte(file.Text)})
	}
	if details.WorkingDir, err = filepath.Abs(project.dir); err != nil {
		return nil, err
	}
	if project.variables, err = newComposeVariables(project.dir, environment); err != nil {
		return nil, err
	}
	if err := project.readReferenced(); err != nil {
		return nil, err
	}
	model, err := mergeCompose(details, project.variables)
	if project.variables.filledIn > document.MaxBytes {
		return nil, tooLargeFilledIn(files[0].Path)
	} else if err != nil {
		return nil, verdict.BadInput(verdict.Position{File: files[0].Path},
			"Compose cannot load this: "+project.variables.hider().Replace(withoutQuotes(err)),
			"`docker compose config` says more")
	}
	project.model, err = document.FromJSON(model)
	return project, err
}

// mergeCompose leaves validation to our own reader, which must also take a variable that has no value yet.
func mergeCompose(details types.ConfigDetails, variables *composeVariables) (merged []byte, err error) {
	defer func() {
		// Without validation, compose-go takes the shape of some values on trust.
		if recover() != nil {
			err = errors.New("a setting has the wrong form")
		}
	}()
	model, err := loader.LoadModelWithContext(context.Background(), details, func(options *loader.Options) {
		options.SetProjectName("sandvet", true)
		options.SkipValidation, options.SkipNormalization, options.ResolvePaths = true, true, false
		options.Interpolate.Substitute, options.Interpolate.TypeCastMapping = variables.substitute, variables.casts()
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(model)
}

// withoutQuotes cuts an error where it starts to quote anything, which could be a value.
func withoutQuotes(err error) string {
	text := err.Error()
	if start := strings.IndexAny(text, "\n\"'`[="); start >= 0 {
		return text[:strings.LastIndexAny(text[:start], " ")+1] + "..."
	}
	return text
}

const mostComposeFiles = 100

// readReferenced reads what is included or extended before compose-go does, so that the same limits hold for it.
func (p *composeProject) readReferenced() error {
	seen := map[string]bool{}
	for i := 0; i < len(p.written); i++ {
		models, variables := referencesIn(p.written[i])
		for _, reference := range slices.Concat(models, variables) {
			path, _ := p.variables.substitute(reference.Text, func(string) (string, bool) { return "", false })
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(reference.Position.File), path)
			}
			if seen[path] {
				continue
			}
			seen[path] = true
			if !isRegular(path) || len(seen) > mostComposeFiles {
				return reference.Errorf(fmt.Sprintf("name a local file, and no more than %d in all", mostComposeFiles),
					"%s cannot be read", reference.Text)
			}
			text, err := document.ReadTextFile(path, "")
			if err == nil && slices.Contains(models, reference) {
				err = p.addWritten(path, text)
			} else if err == nil {
				err = p.variables.addIncluded(path, text)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *composeProject) addWritten(path, text string) error {
	roots, err := document.ParseAll(path, text)
	if err != nil {
		return err
	}
	p.written = append(p.written, roots...)
	file, variables, err := dotenvIn(filepath.Dir(path)) // an included project has a .env of its own
	if err != nil {
		return err
	}
	return p.variables.addIncluded(file, variables)
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func referencesIn(root *document.Node) (models, variables []*document.Node) {
	oneOrMany := func(node *document.Node) []*document.Node {
		return slices.DeleteFunc(append([]*document.Node{node}, node.Elements()...),
			func(path *document.Node) bool { return path.String() == "" })
	}
	for _, included := range root.Get("include").Elements() {
		models = slices.Concat(models, oneOrMany(included), oneOrMany(included.Get("path")))
		variables = append(variables, oneOrMany(included.Get("env_file"))...)
	}
	for _, service := range root.Get("services").Fields() {
		models = append(models, oneOrMany(service.Value.Get("extends", "file"))...)
	}
	return models, variables
}

// definitions returns each place where a service is written, and then each that it extends.
func (p *composeProject) definitions(name string) (found []document.Entry) {
	names := []string{name}
	for i := 0; i < len(names); i++ {
		for _, root := range p.written {
			if entry := root.Get("services").Entry(names[i]); entry.Key != nil {
				found = append(found, entry)
				extends := entry.Value.Get("extends")
				base := extends.String() + extends.Get("service").String()
				if base != "" && !slices.Contains(names, base) {
					names = append(names, base)
				}
			}
		}
	}
	return found
}

// home is where a service is first written.
func (p *composeProject) home(name string) verdict.Position {
	at := p.written[len(p.written)-1].Position
	for _, definition := range p.definitions(name) {
		if definition.Key.Text == name {
			at = definition.Key.Position
			if definition.Value.Get("image") != nil {
				break
			}
		}
	}
	return at
}

// locate finds where a setting of a service was written. For one of several items, hint is a word that only it has.
func (p *composeProject) locate(service string, keys []string, hint string) verdict.Position {
	var first verdict.Position
	for _, definition := range p.definitions(service) {
		entry := definition.Value.Get(keys[:len(keys)-1]...).Entry(keys[len(keys)-1])
		switch {
		case entry.Key == nil:
			continue
		case entry.Value.Kind == document.Scalar && (hint == "" || mentions(entry.Value, hint)):
			return entry.Value.Position
		case first.File == "":
			first = entry.Key.Position
		}
		if field := entry.Value.Entry(hint); field.Key != nil {
			return field.Key.Position
		}
		// A mount or a port is known by its target, which comes after a colon and may be another's source.
		asTarget := func(item *document.Node) bool { return strings.Contains(item.Text+":", ":"+hint+":") }
		for _, matches := range []func(*document.Node) bool{
			asTarget, func(item *document.Node) bool { return mentions(item, hint) },
		} {
			if i := slices.IndexFunc(entry.Value.Items, matches); i >= 0 {
				return entry.Value.Items[i].Position
			}
		}
	}
	if first.File == "" {
		return p.home(service)
	}
	return first
}

func mentions(item *document.Node, hint string) bool {
	return hint != "" && (item.Text == hint ||
		slices.Contains(strings.FieldsFunc(item.Text, func(c rune) bool { return c == ':' || c == '=' }), hint) ||
		slices.ContainsFunc(item.Entries, func(entry document.Entry) bool { return entry.Value.Text == hint }))
}
