package apply

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/google/shlex"

	"github.com/sandvet/sandvet/internal/support/sys"
)

var (
	// setting matches a line of git's config. It pays no heed to sections, and so finds too much rather than too
	// little. git is not asked, since that would run it in this folder.
	setting = regexp.MustCompile(`(?m)(?:^|\])[ \t]*([\w-]+)[ \t]*=[ \t]*(.*)$`)
	// commandKeys are those whose value is a command that git runs by itself.
	commandKeys = strings.Fields(`fsmonitor sshcommand askpass editor pager clean smudge process textconv driver
		external command cmd helper program difffilter uploadpack receivepack`)
	// betweenWords also takes away $PWD and $(git rev-parse --show-toplevel), which are where a command starts anyway.
	betweenWords = strings.NewReplacer(`\"`, " ", `"`, " ", "'", " ", ";", " ", "!", " ", "&", " ",
		")/", " ./", "$PWD/", " ./", "${PWD}/", " ./")
)

// gitPaths has the paths that git reads settings from or runs, outside its own folder too. All are absolute.
type gitPaths struct {
	// used maps each to true, and each folder on the way to one to false.
	used  map[string]bool
	homes []string
	// top is the repository that is being read, and read has the configs that were read for it.
	top  string
	read map[string]bool
}

// usedByGit looks at the repositories in a folder, which are given from there, and at each above it.
func usedByGit(dir string, repositories []string) *gitPaths {
	g := &gitPaths{used: map[string]bool{}, homes: []string{os.Getenv("HOME")}}
	// Under sudo it is the folder's owner who will run git.
	if info, err := os.Stat(dir); err == nil {
		if owner, err := user.LookupId(fmt.Sprint(sys.InodeOf(info).UID)); err == nil {
			g.homes = append(g.homes, owner.HomeDir)
		}
	}
	// A folder that is no repository may still hold what the user's own config names.
	for _, top := range append(repositories, ".") {
		g.addRepository(filepath.Join(dir, top))
	}
	for dir != "/" {
		dir = filepath.Dir(dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			g.addRepository(dir)
		}
	}
	return g
}

func (g *gitPaths) addRepository(top string) {
	g.top, g.read = top, map[string]bool{}
	own := top + "/.git"
	// A submodule or a second work tree has a file that says where its folder is.
	if elsewhere, isPointer := strings.CutPrefix(smallFile(own), "gitdir:"); isPointer {
		own = from(top, strings.TrimSpace(elsewhere))
	}
	common := commonFolder(own)
	g.addHooks(common + "/hooks")
	configs := []string{
		common + "/config", own + "/config.worktree", "/etc/gitconfig", os.Getenv("GIT_CONFIG_GLOBAL"),
		os.Getenv("XDG_CONFIG_HOME") + "/git/config",
	}
	for _, home := range g.homes {
		configs = append(configs, home+"/.gitconfig", home+"/.config/git/config")
	}
	for _, config := range configs {
		if filepath.IsAbs(config) {
			g.addConfig(config)
		}
	}
}

// commonFolder returns the git folder that has the config and the hooks, which work trees share.
func commonFolder(own string) string {
	return from(own, strings.TrimSpace(smallFile(own+"/commondir")))
}

func (g *gitPaths) addConfig(file string) {
	resolved := g.add(file)
	if g.read[resolved] {
		return
	}
	g.read[resolved] = true
	for _, match := range setting.FindAllStringSubmatch(strings.ReplaceAll(smallFile(file), "\\\n", ""), -1) {
		value, _, _ := strings.Cut(match[2], ";")
		words, _ := shlex.Split(value) // git refuses a quote that is not closed
		switch key, value := strings.ToLower(match[1]), strings.Join(words, " "); {
		case key == "hookspath":
			g.eachPlace(g.top, value, g.addHooks)
		case key == "path":
			g.eachPlace(filepath.Dir(file), value, g.addConfig)
		case slices.Contains(commandKeys, key):
			g.addCommand(match[2], true)
		case strings.HasPrefix(value, "!") || strings.HasPrefix(value, "./"):
			g.addCommand(match[2], false) // such as an alias
		}
	}
}

// addCommand notes each word that is a path. With orFiles, so is an argument that names a file, as in `sh clean`.
func (g *gitPaths) addCommand(command string, orFiles bool) {
	previous := ""
	for word := range strings.FieldsSeq(betweenWords.Replace(command)) {
		_, missing := os.Lstat(from(g.top, word))
		switch isBelow := filepath.IsLocal(word) && filepath.Clean(word) != "."; {
		case orFiles && isBelow && previous == "cd":
			g.add(from(g.top, word))
		case orFiles && isBelow && previous == "-m": // a module of Python's
			module := from(g.top, strings.ReplaceAll(word, ".", "/"))
			g.add(module)
			g.add(module + ".py")
		case strings.Contains(word, "/"),
			orFiles && previous != "" && (missing == nil || strings.Contains(word, ".")):
			g.eachPlace(g.top, word, g.addFile)
		}
		previous = word
	}
}

// eachPlace gives each absolute path that a setting's path may stand for.
func (g *gitPaths) eachPlace(base, given string, add func(path string)) {
	if inHome, is := strings.CutPrefix(given, "~/"); is {
		for _, home := range g.homes {
			add(from(home, inHome))
		}
	} else if given != "" {
		add(from(base, given))
	}
}

func (g *gitPaths) addFile(file string) {
	if info, err := os.Stat(file); err != nil || !info.IsDir() {
		g.add(file)
	}
}

func (g *gitPaths) addHooks(folder string) {
	// Husky's hooks, in .husky/_, only start those with the same names in the folder above.
	if filepath.Base(folder) == "_" {
		g.add(filepath.Dir(folder))
	}
	hooks, _ := os.ReadDir(g.add(folder)) // it need not exist
	for _, hook := range hooks {
		if hook.Type() == fs.ModeSymlink {
			g.add(folder + "/" + hook.Name())
		}
	}
}

// add notes where a path leads, and each link on the way there.
func (g *gitPaths) add(file string) (resolved string) {
	resolved, err := securejoin.SecureJoinVFS("/", file, linkNoter{g})
	if err != nil {
		resolved = filepath.Clean(file)
	}
	g.used[resolved] = true
	g.noteWay(filepath.Dir(resolved))
	return resolved
}

func (g *gitPaths) noteWay(step string) {
	for ; step != filepath.Dir(step); step = filepath.Dir(step) {
		if _, isKnown := g.used[step]; !isKnown {
			g.used[step] = false
		}
	}
}

// linkNoter is the real file system, and notes each step that is taken through it.
type linkNoter struct{ paths *gitPaths }

func (l linkNoter) Lstat(name string) (fs.FileInfo, error) {
	l.paths.noteWay(filepath.Clean(name))
	return os.Lstat(name)
}

func (linkNoter) Readlink(name string) (string, error) { return os.Readlink(name) }

// objection says why a change at a path is not applied, or returns "". A new folder on the way leads nowhere else.
func (g *gitPaths) objection(changed string, isNewFolder bool) string {
	const reason = "a hook or a setting of git's leads there"
	if _, isOnTheWay := g.used[changed]; isOnTheWay && !isNewFolder {
		return reason
	}
	for ; changed != "/"; changed = filepath.Dir(changed) {
		if g.used[changed] {
			return reason
		}
	}
	return ""
}

// from does not clean the path, since ".." after a link leads somewhere else.
func from(base, given string) string {
	if filepath.IsAbs(given) {
		return given
	}
	return base + "/" + given
}

// smallFile returns the content of a regular file, or "".
func smallFile(file string) string {
	const largest = 16 << 20
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	content, _ := os.ReadFile(file) // git could not read it either
	return string(content)
}
