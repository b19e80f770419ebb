package gen

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// moduleFiles make the suite a module of its own, so that it works in a repository with no Go code, and adds nothing
// to the dependencies of one that has some. They differ between machines, so they are never stale.
type moduleFiles struct {
	files map[string][]byte
	notes []string
}

func planModule(dir, source string) (moduleFiles, error) {
	plan := moduleFiles{files: map[string][]byte{}}
	absolute, err := futurePath(dir)
	if err != nil || module.PathAt(module.Root(absolute)) == module.Path {
		return plan, err // inside sandvet itself
	}
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	goMod := fmt.Sprintf("module sandvet.invalid/suite\n\ngo %s\n", module.GoVersion)

	if version := module.Version(); source == "" && version != "" {
		goMod += fmt.Sprintf("\nrequire %s %s\n", module.Path, version)
		plan.notes = append(plan.notes, fmt.Sprintf("run `go get -t %s/suites@%s .` in %s", module.Path, version, dir))
	} else {
		// With no require line there is no version to look up, so Go never asks a registry for sandvet.
		if source, err = checkedSource(source); err != nil {
			return plan, err
		}
		if _, generated := readGenerated(filepath.Join(dir, "go.work")); generated || !exists("go.work") {
			plan.files["go.work"] = append([]byte(header+"\n\n"), module.Workspace(".", source)...)
		} else {
			plan.notes = append(plan.notes, "go.work is not ours, so make sure that it uses a checkout of sandvet")
		}
		if ignored, _ := os.ReadFile(filepath.Join(dir, ".gitignore")); !exists(".gitignore") {
			plan.files[".gitignore"] = []byte(
				"# These point at one machine's checkout of sandvet.\ngo.work\ngo.work.sum\n")
		} else if !slices.Contains(strings.Fields(string(ignored)), "go.work") {
			plan.notes = append(plan.notes,
				"add go.work and go.work.sum to .gitignore: they hold a path of this machine")
		}
	}
	if !exists("go.mod") {
		plan.files["go.mod"] = []byte(goMod)
	}
	return plan, nil
}

func checkedSource(source string) (string, error) {
	const fix = "give --source the folder of a checkout of sandvet"
	source = cmp.Or(source, module.Source())
	if source == "" {
		return "", verdict.BadUsage("the suite needs sandvet's source, and this program does not know where that is",
			fix)
	}
	if module.PathAt(source) != module.Path {
		return "", verdict.BadUsage(fmt.Sprintf("%s does not hold the module %s", source, module.Path), fix)
	}
	return sys.RealPath(source)
}

// futurePath is sys.RealPath for a folder that may not exist yet.
func futurePath(dir string) (string, error) {
	dir = filepath.Clean(dir)
	resolved, err := sys.RealPath(dir)
	if err == nil || filepath.Dir(dir) == dir {
		return resolved, err
	}
	parent, err := futurePath(filepath.Dir(dir))
	return filepath.Join(parent, filepath.Base(dir)), err
}
