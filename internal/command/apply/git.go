package apply

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// gitData matches what is known to be data in a git folder. All else there could be run: a hook, the config, the list
// of a rebase's steps, or whatever a later git adds.
var gitData = regexp.MustCompile(`^(` +
	`objects(/(pack|[0-9a-f]{2})(/[^/]+)?|/info(/(packs|commit-graph|commit-graphs(/[^/]+)?))?)?|` +
	`(refs|logs|reftable|rr-cache|lfs/(objects|tmp))(/.+)?|lfs|info(/refs|/exclude)?|` +
	`index|sharedindex\.[0-9a-f]+|packed-refs|shallow|([A-Z_]+_)?HEAD|[A-Z]+_(EDIT)?MSG|AUTO_MERGE|MERGE_(MODE|RR)` +
	`)$`)

// gitCheck finds the part of a change that git could run on the host.
type gitCheck struct {
	root          *os.Root
	before, added tree
	removed       map[string]bool
	// gitFolders has what gitFolderOf found for each name.
	gitFolders map[string]string
}

// checkForGit returns an error if git could run any part of a plan. The root's name has no link in it.
func checkForGit(root *os.Root, sent tree, p *plan) error {
	dir := root.Name()
	g := gitCheck{root: root, before: sent, added: p.Added, removed: map[string]bool{}, gitFolders: map[string]string{}}
	changed := slices.Sorted(maps.Keys(p.Added))
	for _, each := range p.Moves {
		g.removed[each.Name] = each.Removes
		if !each.Adds {
			changed = append(changed, each.Name)
		}
	}
	used := usedByGit(dir, g.repositories())
	for _, name := range changed {
		if strings.EqualFold(path.Base(name), stagingName) {
			return verdict.BadUsage(fmt.Sprintf("the task made %q, which is a name that --apply needs", name),
				"add it to the class's `skip`")
		}
		isFolder := g.added[name].Type.IsDir() && !g.removed[name]
		if reason := cmp.Or(g.objection(name), used.objection(filepath.Join(dir, name), isFolder)); reason != "" {
			return verdict.BadUsage(fmt.Sprintf("git on this host could run the task's change to %q: %s", name, reason),
				"have the task leave that alone, or add it to the class's `skip`; --out shows the change")
		}
	}
	return nil
}

// remains reports whether a name is there after the change.
func (g *gitCheck) remains(name string) bool {
	if g.added.has(name) {
		return true
	}
	for above := name; above != "."; above = path.Dir(above) {
		if g.removed[above] {
			return false
		}
	}
	return g.before.has(name)
}

// repositories lists the folders that have a .git, and keep it.
func (g *gitCheck) repositories() (tops []string) {
	for name := range g.before {
		if path.Base(name) == ".git" && g.remains(name) {
			tops = append(tops, path.Dir(name))
		}
	}
	return tops
}

// isGitFolder reports whether git takes a folder for a repository's own. It does so under any name, as for a bare
// repository, once the folder has these entries.
func isGitFolder(name string, has func(name string) bool) bool {
	in := func(base string) bool { return has(path.Join(name, base)) }
	return strings.EqualFold(path.Base(name), ".git") && has(name) ||
		in("HEAD") && (in("commondir") || in("objects") && in("refs"))
}

// gitFolderOf returns the nearest git folder at or above a name, before or after the change, or "".
func (g *gitCheck) gitFolderOf(name string) string {
	folder, isKnown := g.gitFolders[name]
	switch {
	case isKnown:
	case isGitFolder(name, g.before.has) || isGitFolder(name, g.remains):
		folder = name
	case name != ".":
		folder = g.gitFolderOf(path.Dir(name))
	}
	g.gitFolders[name] = folder
	return folder
}

// objection says why a change in a git folder is not applied, or returns "".
func (g *gitCheck) objection(name string) string {
	folder := g.gitFolderOf(name)
	switch {
	case folder == "":
		return ""
	case !isGitFolder(folder, g.before.has):
		return "it makes a new repository, whose config and hooks would be the task's"
	case folder == name:
		return "it replaces or removes a repository"
	case g.added[name].Type == fs.ModeSymlink:
		return "it is a link inside a repository's own folder"
	case !gitData.MatchString(strings.TrimPrefix(name, folder+"/")):
		return "it is not known to be data, as objects, refs, logs and the index are"
	case g.added[name].Size == 0:
		return ""
	case name == path.Join(folder, "MERGE_RR"):
		return "it lists paths that git would copy into the repository, wherever they are"
	case name == path.Join(folder, "index") || strings.HasPrefix(name, path.Join(folder, "sharedindex.")):
		index, err := g.root.ReadFile(path.Join(newFiles, name))
		if err = cmp.Or(err, checkIndex(index, hashSizeOf(filepath.Join(g.root.Name(), folder)))); err != nil {
			return err.Error()
		}
	}
	return ""
}
