package action

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
)

// cache is sandvet's folder in the runner's tool cache, which programs.sh also fills. It is empty where the runner has
// none that can be written. No verdict is ever kept in it, and no failure of it fails a step.
type cache string

// suiteFile is the name of a compiled suite.
const suiteFile = "suite.test"

// The folders inside. Each entry of theirs is a folder too. Its own time says when it was last used, and the times of
// its files when it was made.
const (
	cachedPrograms = "programs"
	cachedSuites   = "suites"
	cachedReleases = "gvisor"
)

func openCache(runner *Runner) cache {
	tools := runner.Getenv("RUNNER_TOOL_CACHE")
	if !filepath.IsAbs(tools) {
		return ""
	}
	dir := filepath.Join(tools, "sandvet", runtime.GOOS+"-"+runtime.GOARCH) // runners of two kinds may share one volume
	for _, name := range []string{cachedSuites, cachedReleases} {
		folder := filepath.Join(dir, name)
		// Only its owner can set a folder's times, so this also finds one that another user's job made.
		if err := errors.Join(os.MkdirAll(folder, 0o755), touch(folder)); err != nil {
			return ""
		}
	}
	return cache(dir)
}

func touch(path string) error { return os.Chtimes(path, time.Now(), time.Now()) }

// suiteKey covers all that a suite is compiled from. It is empty for one that may use files outside its own folder.
func suiteKey(sourceKey, dir string) string {
	data, _ := os.ReadFile(filepath.Join(dir, "go.mod")) // with none, it is part of a larger module
	module, err := modfile.Parse("go.mod", data, nil)
	if err != nil || module.Module == nil || len(module.Replace) > 0 || sourceKey == "" {
		return ""
	}
	hash, files := sha256.New(), os.DirFS(dir)
	fmt.Fprintln(hash, sourceKey)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		// The build has a workspace of its own.
		if err != nil || entry.IsDir() || name == "go.work" || name == "go.work.sum" {
			return err
		} else if !entry.Type().IsRegular() {
			return errors.ErrUnsupported
		}
		content, err := fs.ReadFile(files, name)
		fmt.Fprintf(hash, "%q %s\n", name, spec.DigestOf(content))
		return err
	})
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// A compiled suite is kept in a folder KEY-DIGEST, whose name says what it must hold.
func (c cache) suiteFolder(key string, program []byte) string {
	return filepath.Join(string(c), cachedSuites, fmt.Sprintf("%s-%x", key, sha256.Sum256(program)))
}

// takeSuite copies out just the bytes that it has checked. It removes a damaged entry, and says so.
func (c cache) takeSuite(key, to string, say func(string)) (taken bool) {
	for _, path := range c.entries(cachedSuites) {
		if key == "" || !strings.HasPrefix(filepath.Base(path), key+"-") {
			continue
		}
		program, _ := os.ReadFile(filepath.Join(path, suiteFile)) // one that cannot be read does not match either
		if path == c.suiteFolder(key, program) {
			_ = touch(path) // at worst it is pruned early
			err := atomicfile.Write(to, program, 0o755)
			return err == nil
		}
		say("the suite in the tool cache is damaged, and is replaced")
		_ = os.RemoveAll(path) // or else it is passed over again
	}
	return false
}

func (c cache) keepSuite(key, from string) {
	program, err := os.ReadFile(from)
	if err != nil || c == "" || key == "" {
		return
	}
	// If either fails, the next run compiles it again.
	folder := c.suiteFolder(key, program)
	_ = os.Mkdir(folder, 0o755)
	_ = atomicfile.Write(filepath.Join(folder, suiteFile), program, 0o644)
}

func (c cache) entries(folder string) (paths []string) {
	if c == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(string(c), folder)) // one that is not there has none
	for _, entry := range entries {
		paths = append(paths, filepath.Join(string(c), folder, entry.Name()))
	}
	return paths
}

// prune keeps the latest few of each kind, and all that were used in the last day. It returns a name for what is left,
// which changes when there is something new to carry to the next run.
func (c cache) prune(now time.Time) string {
	const few, day = 3, 24 * time.Hour
	used := func(path string) time.Time {
		if info, err := os.Lstat(path); err == nil {
			return info.ModTime()
		}
		return now
	}
	var left []string
	for _, folder := range []string{cachedPrograms, cachedSuites, cachedReleases} {
		latestFirst := func(a, b string) int { return used(b).Compare(used(a)) }
		for i, path := range slices.SortedFunc(slices.Values(c.entries(folder)), latestFirst) {
			if i >= few && now.Sub(used(path)) > day {
				_ = os.RemoveAll(path) // the next step tries again
			} else {
				left = append(left, fmt.Sprint(filepath.Base(path), madeAt(path)))
			}
		}
	}
	if len(left) == 0 {
		return ""
	}
	slices.Sort(left)
	digest := sha256.Sum256(fmt.Append(nil, left))
	return fmt.Sprintf("%x", digest[:12])
}

// madeAt tells a mended entry from the damaged one of the same name, which every later run would otherwise restore
// again. It is in whole seconds, which any archive keeps.
func madeAt(entry string) (times []int64) {
	files, _ := os.ReadDir(entry) // one that cannot be read has none
	for _, file := range files {
		if info, err := file.Info(); err == nil && info.Mode().IsRegular() {
			times = append(times, info.ModTime().Unix())
		}
	}
	return times
}
