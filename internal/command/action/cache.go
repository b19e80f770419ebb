package action

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// cache is sandvet's folder in the runner's tool cache, which programs.sh also fills. It is empty where the runner has
// none that can be written. No verdict is ever kept in it, and no failure of it fails a step.
type cache string

// The folders inside. Each entry of theirs is a folder too. Its own time says when it was last used, and the times of
// its files when it was made.
const (
	cachedPrograms = "programs"
	cachedReleases = "gvisor"
	cachedPackages = "go"
)

func openCache(runner *Runner) cache {
	tools := runner.Getenv("RUNNER_TOOL_CACHE")
	if !filepath.IsAbs(tools) {
		return ""
	}
	dir := filepath.Join(tools, "sandvet", runtime.GOOS+"-"+runtime.GOARCH) // runners of two kinds may share one volume
	if err := use(filepath.Join(dir, cachedReleases)); err != nil {
		return ""
	}
	return cache(dir)
}

// use makes a folder, and marks it as used now. Only its owner can set a folder's times, so this also fails on one that
// another user's job made.
func use(folder string) error {
	return errors.Join(os.MkdirAll(folder, 0o755), os.Chtimes(folder, time.Now(), time.Now()))
}

// folder returns the path of one inside, or "" if there is no cache.
func (c cache) folder(name string) string {
	if c == "" {
		return ""
	}
	return filepath.Join(string(c), name)
}

// forGo returns a build cache for this runner's Go, or "" if it cannot have one. A new runner would otherwise spend
// several verifications' time on the standard library. Call filled once a build has worked, so that it is carried on.
func (c cache) forGo(ctx context.Context) (dir string, filled func()) {
	if c == "" {
		return "", func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	asking := exec.CommandContext(ctx, "go", "env", "GOVERSION")
	asking.Env = append(asking.Environ(), "GOTOOLCHAIN=local")
	version, err := asking.Output()
	if err != nil {
		return "", func() {}
	}
	entry := filepath.Join(c.folder(cachedPackages), url.PathEscape(strings.TrimSpace(string(version))))
	if err := use(entry); err != nil {
		return "", func() {}
	}
	return filepath.Join(entry, "build"), func() {
		// The file keeps its first time, so later builds do not change the cache's key.
		if mark, err := os.OpenFile(filepath.Join(entry, "filled"), os.O_CREATE, 0o644); err == nil {
			mark.Close()
		}
	}
}

func (c cache) entries(folder string) (paths []string) {
	entries, _ := os.ReadDir(c.folder(folder)) // one that is not there has none
	for _, entry := range entries {
		paths = append(paths, filepath.Join(c.folder(folder), entry.Name()))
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
	for _, folder := range []string{cachedPrograms, cachedReleases, cachedPackages} {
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
