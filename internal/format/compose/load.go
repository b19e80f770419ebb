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
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// composeProject is the model as Compose merges it, and the files as they were written, for positions.
type composeProject struct {
	dir       string
	model     *document.Node
	variables *composeVariables
	// written holds the root of each file, the one that wins first.
	written []*document.Node
	// referenced lists the files that are included or extended.
	referenced []string
	// defined has each place where a service is written, in the same order. declared has each volume, secret and config
	// of the model, by its section and its name.
	defined  map[string][]document.Entry
	declared map[[2]string]*document.Node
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

func (p *composeProject) notes(paths []string) (notes []string) {
	if len(paths) > 1 {
		notes = append(notes, "Merged from "+strings.Join(paths, " and ")+".")
	}
	// A name in lower case is more likely the rest of a password that has a dollar sign in it.
	names := slices.DeleteFunc(p.variables.names(), func(name string) bool { return name != strings.ToUpper(name) })
	if len(names) > 0 {
		notes = append(notes,
			"Read with what these variables hold now, or their defaults: "+
				safetext.Shorten(strings.Join(names, ", "), longestNote)+".")
	}
	if note := p.variables.defaultsNote(); note != "" {
		notes = append(notes, note)
	}
	return notes
}

const longestNote = 400

// compose-go warns through the global logger, and quotes values when it does.
var silenceCompose = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

func loadCompose(files []*composeFile, environment func(string) (string, bool)) (*composeProject, error) {
	silenceCompose()
	var err error
	project := &composeProject{dir: filepath.Dir(files[0].Path), declared: map[[2]string]*document.Node{}}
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
	if err := project.index(); err != nil {
		return nil, err
	}
	model, err := mergeCompose(details, project.variables)
	switch {
	case project.variables.tooNested:
		return nil, tooManyDefaults(files[0].Path)
	case project.variables.filledIn > document.MaxBytes:
		return nil, tooLargeFilledIn(files[0].Path)
	case err != nil:
		return nil, verdict.BadInput(verdict.Position{File: files[0].Path},
			"Compose cannot load this: "+project.variables.hider().Replace(withoutQuotes(err)),
			"`docker compose config` says more")
	}
	project.model, err = document.FromJSON(model)
	for _, section := range []string{"volumes", "secrets", "configs"} {
		for _, entry := range project.model.Get(section).Fields() {
			project.declared[[2]string{section, entry.Key.Text}] = entry.Value
		}
	}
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
	seen, own := map[string]bool{}, len(p.written)
	for i := 0; i < len(p.written); i++ {
		models, variables := referencesIn(p.written[i])
		for j, reference := range slices.Concat(models, variables) {
			path, _ := p.variables.substitute(reference.Text, func(string) (string, bool) { return "", false })
			if !filepath.IsAbs(path) && i < own { // an override's paths start from its base too
				path = filepath.Join(p.dir, path)
			} else if !filepath.IsAbs(path) {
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
			if err == nil && j < len(models) {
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
	p.written, p.referenced = append(p.written, roots...), append(p.referenced, path)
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
		models = append(append(models, oneOrMany(included)...), oneOrMany(included.Get("path"))...)
		variables = append(variables, oneOrMany(included.Get("env_file"))...)
	}
	for _, service := range root.Get("services").Fields() {
		models = append(models, oneOrMany(service.Value.Get("extends", "file"))...)
	}
	return models, variables
}
