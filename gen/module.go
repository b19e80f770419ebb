package gen

import (
	"bytes"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// moduleFiles are what a suite lacks of being a module that stands alone. As one, it builds in a fresh clone, works in
// a repository with no Go code, and adds nothing to the dependencies of one that has some.
type moduleFiles struct {
	// files are to be written, and leftOver to be removed.
	files    map[string][]byte
	leftOver []string
	notes    []string
}

func (m moduleFiles) changesClient() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.files)), isOfClient)
}

func isOfClient(name string) bool { return strings.HasPrefix(name, clientDir+"/") }

func (c *Changes) add(plan moduleFiles) {
	for _, name := range slices.Sorted(maps.Keys(plan.files)) {
		if _, err := os.Lstat(filepath.Join(c.Dir, name)); err == nil {
			c.Changed = append(c.Changed, name)
		} else {
			c.Missing = append(c.Missing, name)
		}
	}
	c.LeftOver = append(c.LeftOver, plan.leftOver...)
}

// checkModule adds what would keep the suite from building, and any edit to its client. Another release's client is
// as good as this one's, and a suite with none may get package suites in some other way.
func (c *Changes) checkModule(canBuild bool) error {
	client := readClient(c.Dir)
	if len(client) == 0 && (canBuild || buildsWithoutClient(c.Dir)) {
		return nil
	}
	plan, err := planModule(c.Dir)
	if isIntact(client) {
		maps.DeleteFunc(plan.files, func(name string, _ []byte) bool { return isOfClient(name) })
		plan.leftOver = nil
	}
	c.add(plan)
	return err
}

// buildsWithoutClient reports whether a suite has a go.work that uses a checkout of sandvet, or requires a version.
func buildsWithoutClient(dir string) bool {
	data, _ := os.ReadFile(filepath.Join(dir, "go.work")) // with none, it uses nothing
	if work, err := modfile.ParseWork("go.work", data, nil); err == nil {
		if slices.ContainsFunc(work.Use, func(use *modfile.Use) bool { return isSandvet(dir, use.Path) }) {
			return true
		}
	}
	file, err := readModule(dir)
	return err == nil && required(file, module.Path) != "" && replacement(file) == ""
}

// isSandvet reports whether a path, as a go.mod or a go.work in dir has it, leads to sandvet's whole source.
func isSandvet(dir, path string) bool {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path // Join would take ".." back through a link
	}
	_, err := os.Stat(path + "/cmd/sandvet") // a copy of the client has the same module path
	return err == nil && module.PathAt(path) == module.Path
}

func planModule(dir string) (moduleFiles, error) {
	plan := moduleFiles{files: map[string][]byte{}}
	file, err := readModule(dir)
	if err != nil {
		return plan, err
	}
	// Whoever pointed go.mod at a checkout of sandvet meant it, and needs no copy.
	if to := replacement(file); to != "" && to != "./"+clientDir && isSandvet(dir, to) {
		return plan, nil
	}
	if err := plan.addClient(dir); err != nil {
		return plan, err
	}
	if isEdited := requireClient(file); isEdited {
		plan.files["go.mod"] = modfile.Format(file.Syntax)
	}
	sums, _ := os.ReadFile(filepath.Join(dir, "go.sum")) // it may have none yet
	if all := sumsOf(file, sums); all != nil {
		plan.files["go.sum"] = all
	}
	plan.dropWorkspace(dir)
	return plan, nil
}

func (m *moduleFiles) addClient(dir string) error {
	wanted, existing := clientFiles(), readClient(dir)
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		if existing[name] == nil {
			return verdict.BadInput(verdict.Position{File: filepath.Join(dir, name)},
				"this file was not generated, and gen needs the folder "+clientDir+" for itself", "move it")
		} else if wanted[name] == nil {
			m.leftOver = append(m.leftOver, name)
		}
	}
	maps.DeleteFunc(wanted, func(name string, content []byte) bool { return bytes.Equal(content, existing[name]) })
	maps.Copy(m.files, wanted)
	return nil
}

// dropWorkspace removes a go.work that gen wrote, since Go would obey that and not go.mod. It names any other that
// would keep the suite from building.
func (m *moduleFiles) dropWorkspace(dir string) {
	if _, isOurs := readGenerated(filepath.Join(dir, "go.work")); isOurs {
		m.leftOver = append(m.leftOver, "go.work")
		m.notes = append(m.notes, "commit go.mod, go.sum and "+clientDir+"; if your own tests import other modules, "+
			"run `go mod tidy` in "+dir)
		return
	}
	suite, _ := futurePath(dir) // with no path, there is nothing above it
	for above := suite; above != filepath.Dir(above); above = filepath.Dir(above) {
		data, err := os.ReadFile(filepath.Join(above, "go.work"))
		if err != nil {
			continue
		}
		usesSuite := func(use *modfile.Use) bool { return use.Path == suite || filepath.Join(above, use.Path) == suite }
		work, err := modfile.ParseWork("go.work", data, nil)
		if err != nil || !slices.ContainsFunc(work.Use, usesSuite) {
			m.notes = append(m.notes, "a go.work leaves the suite out; test it with GOWORK=off, or run "+
				"`go work use .` in "+dir+" if it is your only one")
		}
		return
	}
}

// readModule returns the go.mod in dir, or else the start of one.
func readModule(dir string) (file *modfile.File, err error) {
	path := filepath.Join(dir, "go.mod")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte("module sandvet.invalid/suite\n"), nil
	}
	if err == nil {
		file, err = modfile.Parse(path, data, nil)
	}
	if err != nil {
		return nil, verdict.BadUsage("cannot read the suite's go.mod: "+err.Error(),
			"fix or remove that file, or choose another folder with --out")
	}
	return file, nil
}

// requireClient adds the lines that a go.mod lacks, and reports whether there were any. It lowers no version. Since the
// client replaces every version of sandvet, Go never asks a registry for one.
func requireClient(file *modfile.File) (isEdited bool) {
	// These edits fail only on a path or a version that is not well formed.
	if file.Go == nil || isOlderGo(file.Go.Version, GoVersion) {
		_, isEdited = file.AddGoStmt(GoVersion), true
	}
	if required(file, module.Path) == "" {
		file.AddNewRequire(module.Path, "v0.0.0", false)
		isEdited = true
	}
	for _, each := range dependencies {
		if has := required(file, each.path); has == "" {
			file.AddNewRequire(each.path, each.version, each.isIndirect)
			isEdited = true
		} else if semver.Compare(has, each.version) < 0 {
			_, isEdited = file.AddRequire(each.path, each.version), true
		}
	}
	if replacement(file) != "./"+clientDir {
		_, isEdited = file.AddReplace(module.Path, "", "./"+clientDir, ""), true
	}
	file.SetRequireSeparateIndirect(file.Require) // as `go mod tidy` would lay them out
	file.Cleanup()
	return isEdited
}

func isOlderGo(a, b string) bool { return version.Compare("go"+a, "go"+b) < 0 }

// required returns the version of a module that a go.mod asks for, or "".
func required(file *modfile.File, path string) string {
	if i := slices.IndexFunc(file.Require, func(r *modfile.Require) bool { return r.Mod.Path == path }); i >= 0 {
		return file.Require[i].Mod.Version
	}
	return ""
}

// replacement returns what a go.mod puts in the place of sandvet, or "".
func replacement(file *modfile.File) string {
	if i := slices.IndexFunc(file.Replace, func(r *modfile.Replace) bool { return r.Old.Path == module.Path }); i >= 0 {
		return file.Replace[i].New.Path
	}
	return ""
}

// sumsOf returns a go.sum with the lines of our dependencies added, or nil if it has them. It adds none for a module
// that the user has moved to a later version. The go.mod may be nil.
func sumsOf(file *modfile.File, existing []byte) []byte {
	lines := strings.FieldsFunc(string(existing), func(char rune) bool { return char == '\n' || char == '\r' })
	had := len(lines)
	for _, each := range dependencies {
		for _, line := range []string{
			fmt.Sprintf("%s %s %s", each.path, each.version, each.sum),
			fmt.Sprintf("%s %s/go.mod %s", each.path, each.version, each.modSum),
		} {
			if (file == nil || required(file, each.path) == each.version) && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	if len(lines) == had {
		return nil
	}
	slices.Sort(lines)
	return []byte(strings.Join(lines, "\n") + "\n")
}
