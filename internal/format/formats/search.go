package formats

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// plan queues the files that paths stand for.
func (c *collection) plan(paths []string, contextOnly bool) {
	var files []*pending
	for _, path := range paths {
		switch {
		case path == "-":
			name := cmp.Or(c.request.StreamName, Stdin)
			files = append(files, &pending{File: format.File{Path: name, Named: true}, stream: c.request.Stream})
		case !contextOnly && c.excludes(path, path):
		case format.IsFolder(path):
			files = append(files, c.search(path, contextOnly)...)
		default:
			c.Search.Files = append(c.Search.Files, path)
			files = append(files, &pending{File: format.File{Path: path, Named: true}})
		}
	}
	for _, file := range c.takePackages(files) {
		if key := filepath.Clean(file.Path); !c.seen[key] {
			file.ContextOnly, c.seen[key], c.queue = contextOnly, true, append(c.queue, file)
		}
	}
}

var unsearchedFolders = []string{".git", "node_modules"}

func (c *collection) search(folder string, contextOnly bool) (files []*pending) {
	if !contextOnly {
		c.Search.Folders = append(c.Search.Folders, folder)
	}
	ignored := newIgnored(folder)
	// The function fails nothing.
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		file := &pending{File: format.File{Path: filepath.Join(folder, name)}}
		switch {
		case err != nil:
			file.unreadable = document.Unreadable(file.Path, err)
		case name == ".":
			ignored.enter(name)
			return nil
		case slices.Contains(unsearchedFolders, entry.Name()), !contextOnly && c.excludes(file.Path, name):
			return passOver(entry)
		// Compose loads its override unasked, and that is the file which is most often ignored.
		case !strings.Contains(entry.Name(), "compose.override.") && ignored.has(name, entry.IsDir()):
			c.Search.Ignored++
			return passOver(entry)
		case entry.IsDir():
			ignored.enter(name)
			return nil
		case !entry.Type().IsRegular() && !file.followLink():
			return nil
		}
		files = append(files, file)
		return nil
	})
	return files
}

func passOver(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// followLink reports whether there is anything to say of what is no plain file. A named pipe is never opened.
func (p *pending) followLink() bool {
	switch info, err := os.Stat(p.Path); {
	case err != nil:
		return specName.MatchString(filepath.Base(p.Path))
	case info.IsDir():
		p.skipped = "a link to a folder is not followed"
		return true
	default:
		return info.Mode().IsRegular()
	}
}

// ValidatePattern is for one of Request.Exclude.
func ValidatePattern(pattern string) error {
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return verdict.BadUsage(fmt.Sprintf("%q is not a pattern for files", pattern),
			"write one such as 'examples/**' or '*.test.yaml'")
	}
	return nil
}

// excludes tries a path as it is printed, and from the folder that is searched. A pattern with no slash is for a name
// at any depth.
func (c *collection) excludes(printed, inFolder string) bool {
	printed = filepath.Clean(printed)
	isLeftOut := slices.ContainsFunc(c.request.Exclude, func(pattern string) bool {
		pattern = path.Clean(pattern)
		if !strings.Contains(pattern, "/") {
			return doublestar.MatchUnvalidated(pattern, filepath.Base(printed)) && printed != "."
		}
		return doublestar.MatchUnvalidated(pattern, printed) || doublestar.MatchUnvalidated(pattern, inFolder)
	})
	if isLeftOut {
		c.Search.Excluded = append(c.Search.Excluded, printed)
	}
	return isLeftOut
}
