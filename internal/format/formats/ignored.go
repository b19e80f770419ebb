package formats

import (
	"bufio"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/sandvet/sandvet/internal/document"
)

// ignored follows the .gitignore files in a folder, and above it in its repository. As for git, a file that is tracked
// is never ignored, so a line in .gitignore cannot hide a committed launch.
type ignored struct {
	// top is the repository's, or else the folder itself. prefix leads from there to the folder.
	top, prefix string
	patterns    []gitignore.Pattern
	// trackedOnly holds the ignored folders that were entered for the tracked files in them.
	trackedOnly map[string]bool
	// repositories has the files that each tracks, by its folder. A submodule is one too.
	repositories map[string]func() (map[string]bool, error)
}

func newIgnored(folder string) *ignored {
	absolute, _ := filepath.Abs(folder) // with no working folder, nothing is found either
	g := &ignored{top: absolute, prefix: ".", trackedOnly: map[string]bool{}}
	g.repositories = map[string]func() (map[string]bool, error){}
	for top := absolute; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			g.top = top
			g.prefix, _ = filepath.Rel(top, absolute)
			break
		} else if top == filepath.Dir(top) {
			break
		}
	}
	parts := partsOf(g.prefix)
	for depth := range parts {
		g.add(parts[:depth])
	}
	// A folder that is asked for by name is searched, even if it is ignored.
	if gitignore.NewMatcher(g.patterns).Match(parts, true) {
		g.patterns = nil
	}
	return g
}

func partsOf(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "." })
}

func (g *ignored) enter(name string) { g.add(partsOf(path.Join(g.prefix, name))) }

func (g *ignored) add(folder []string) {
	dir := filepath.Join(g.top, filepath.Join(folder...))
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		g.repositories[path.Join(append([]string{"."}, folder...)...)] = sync.OnceValues(
			func() (map[string]bool, error) { return readIndex(dir) })
	}
	file := filepath.Join(dir, ".gitignore")
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return
	}
	text, err := document.ReadTextFile(file, "")
	for line := range strings.SplitSeq(text, "\n") {
		if err == nil && strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			// For git this is all inside a folder. The library takes the folder too, and nothing could be let back in.
			if within, isAllInside := strings.CutSuffix(line, "/**"); isAllInside {
				line = within + "/*"
			}
			g.patterns = append(g.patterns, gitignore.ParsePattern(line, folder))
		}
	}
}

// has takes a name within the folder.
func (g *ignored) has(name string, isFolder bool) bool {
	name = path.Join(g.prefix, name)
	if !g.trackedOnly[path.Dir(name)] && !gitignore.NewMatcher(g.patterns).Match(partsOf(name), isFolder) {
		return false
	}
	g.trackedOnly[name] = isFolder
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if g.repositories[dir] != nil {
			tracked, err := g.repositories[dir]()
			// Where git's list cannot be read, anything may be tracked.
			return err == nil && !tracked[strings.TrimPrefix(name, dir+"/")]
		}
	}
	return true
}

// readIndex lists the tracked files, and each folder above one. Running git would obey the repository's own settings.
func readIndex(top string) (map[string]bool, error) {
	gitDir := filepath.Join(top, ".git")
	if link, err := document.ReadTextFile(gitDir, ""); err == nil { // a worktree or a submodule
		gitDir = strings.TrimSpace(strings.TrimPrefix(link, "gitdir:"))
		if !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(top, gitDir)
		}
	}
	file, err := os.Open(filepath.Join(gitDir, "index"))
	if os.IsNotExist(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	var list index.Index
	if err := index.NewDecoder(bufio.NewReader(file)).Decode(&list); err != nil {
		return nil, err
	}
	tracked := map[string]bool{}
	for _, entry := range list.Entries {
		for name := entry.Name; !tracked[name]; name = path.Dir(name) {
			tracked[name] = true
		}
	}
	return tracked, nil
}
