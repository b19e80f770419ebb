package compose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

// DefaultFiles returns what `docker compose` with no -f reads in a file's folder, if the file could be one of them.
func DefaultFiles(path string, environment func(string) (string, bool)) (files []string) {
	silenceCompose()
	dir, hasDefaultName := filepath.Dir(path), slices.Contains(cli.DefaultFileNames, filepath.Base(path))
	// Reading the file says what is wrong with .env.
	if variables, err := newComposeVariables(dir, environment); err == nil {
		if chosen, _ := variables.lookUp(consts.ComposeFilePath); chosen != "" {
			separator, _ := variables.lookUp(consts.ComposePathSeparator)
			files = strings.Split(chosen, cmp.Or(separator, ":"))
		}
	}
	if files == nil && hasDefaultName && isRegular(path) {
		if options, err := cli.NewProjectOptions(nil, cli.WithWorkingDirectory(dir),
			cli.WithDefaultConfigPath); err == nil {
			files = options.ConfigPaths
		}
	}
	absolute, _ := filepath.Abs(dir) // with no working folder, no file is read
	for i, file := range files {
		if within, err := filepath.Rel(absolute, file); err == nil { // it was absolute
			file = within
		}
		files[i] = filepath.Join(dir, file)
	}
	if !hasDefaultName && !slices.Contains(files, filepath.Clean(path)) {
		return nil
	}
	return files
}

// variant is one way to merge some files. name tells it from the usual one.
type variant struct {
	files []*composeFile
	name  string
}

// Workloads groups the files as Compose would, and returns each service once for each way in which it differs.
func (c *Files) Workloads() (workloads []*format.Workload) {
	seen := map[string]bool{}
	for _, each := range c.variants() {
		services, err := c.readProject(each.files)
		switch last := each.files[len(each.files)-1]; {
		case err == nil || last.Named || composeName.MatchString(filepath.Base(last.Path)):
			last.Fail(err)
		case last.isPlainlyCompose():
			last.Fail(format.Incomplete{Err: err})
		default:
			last.Input.Format = ""
			last.Skip("it has keys of Compose's, and is not a project")
		}
		for _, service := range services {
			identity := fmt.Sprint(each.files[0].Path, service.Position, service.Name)
			if container := docker.Of(service); container != nil {
				identity += fmt.Sprint(container.Options, container.Unknowns)
			}
			if !seen[identity] {
				service.Variant, seen[identity], workloads = each.name, true, append(workloads, service)
			}
		}
	}
	return workloads
}

// variants takes named files as after -f: an override goes onto the file before it. A file by itself gets what Compose
// merges unasked. Any other override in a folder makes one more variant of its base.
func (c *Files) variants() (all []variant) {
	var projects [][]*composeFile
	var overrides []*composeFile
	byPath := map[string]*composeFile{}
	for _, file := range c.all {
		byPath[filepath.Clean(file.Path)] = file
		switch last := len(projects) - 1; {
		case file.Embedded:
			all = append(all, variant{files: []*composeFile{file}})
		case !file.Named && file.isOverride():
			overrides = append(overrides, file)
		case last >= 0 && file.Named && (c.IsExact || file.isOverride()):
			projects[last] = append(projects[last], file)
		default:
			projects = append(projects, []*composeFile{file})
		}
	}
	bases, isMerged := map[string][]*composeFile{}, map[*composeFile]bool{}
	for _, files := range projects {
		base := files[0]
		bases[filepath.Dir(base.Path)] = append(bases[filepath.Dir(base.Path)], base)
		merged := c.mergedUnasked(files, byPath)
		all = append(all, variant{files: merged})
		for _, file := range merged {
			isMerged[file] = true
		}
		// -f leaves the override out, and either way may be the weaker.
		if len(merged) > len(files) && (base.Named || c.StartedAlone[filepath.Base(base.Path)]) {
			all = append(all, variant{files, "by itself"})
		}
	}
	for _, override := range slices.DeleteFunc(overrides, func(file *composeFile) bool { return isMerged[file] }) {
		beside := bases[filepath.Dir(override.Path)]
		switch base := slices.IndexFunc(beside, override.sharesServiceWith); {
		case base >= 0:
			all = append(all, variant{[]*composeFile{beside[base], override}, "with " + filepath.Base(override.Path)})
		case strings.Contains(filepath.Base(override.Path), "compose") ||
			slices.ContainsFunc(override.services(), func(s document.Entry) bool { return namesImage(s.Value) }):
			all = append(all, variant{files: []*composeFile{override}})
		default:
			override.Input.Format = ""
			override.Skip("it has no service with an image")
		}
	}
	return all
}

// mergedUnasked returns the files that Compose reads in place of these. It opens any that was not named or found.
func (c *Files) mergedUnasked(files []*composeFile, known map[string]*composeFile) (merged []*composeFile) {
	base := files[0]
	if len(files) > 1 || c.IsExact || !isRegular(base.Path) {
		return files
	}
	paths := DefaultFiles(base.Path, c.LookupEnv)
	if !slices.Contains(paths, filepath.Clean(base.Path)) {
		return files
	}
	for _, path := range paths {
		file := known[path]
		if file == nil {
			file = &composeFile{File: &format.File{Path: path, Named: true, Input: base.Input}}
			base.Fail(file.open())
		}
		if file.roots != nil {
			merged = append(merged, file)
		}
	}
	return merged
}

func (f *composeFile) open() (err error) {
	if !isRegular(f.Path) {
		return verdict.BadInput(verdict.Position{File: f.Path}, "Compose would merge this, and it is no regular file",
			"make it one, or name all the files that you launch")
	}
	f.Text, err = document.ReadTextFile(f.Path, "")
	if err == nil {
		f.roots, err = document.ParseAll(f.Path, f.Text)
	}
	return err
}
