package action

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func newCache(t *testing.T) cache {
	j, runner := newJob(t, nil)
	j.env["RUNNER_TOOL_CACHE"] = t.TempDir()
	return openCache(runner)
}

func put(name, content string) {
	testkit.Check(os.MkdirAll(filepath.Dir(name), 0o755))
	testkit.Check(os.WriteFile(name, []byte(content), 0o644))
}

// A hosted runner saves the cache only under a key that is new.
func TestTheKeyChangesWhenAnEntryIsMendedAndNotWhenItIsUsed(t *testing.T) {
	c, now := newCache(t), time.Now()
	entry := filepath.Join(c.folder(cachedPrograms), "key")
	put(entry+"/sandvet", "a prog")
	for _, path := range []string{entry + "/sandvet", entry} {
		testkit.Check(os.Chtimes(path, now, now.Add(-time.Hour)))
	}
	saved := c.prune(now)
	testkit.Check(os.Chtimes(entry, now, now))
	assert.Equal(t, c.prune(now), saved)

	put(entry+"/sandvet", "a program")
	assert.Check(t, c.prune(now) != saved)
}

func TestTheCacheIsPruned(t *testing.T) {
	c, now := newCache(t), time.Now()
	assert.Equal(t, c.prune(now), "")
	for age := range 6 {
		path := filepath.Join(string(c), cachedReleases, fmt.Sprint(age))
		put(path, "")
		testkit.Check(os.Chtimes(path, now, now.Add(-time.Duration(age)*7*time.Hour)))
	}
	key := c.prune(now)
	assert.Check(t, is.Len(c.entries(cachedReleases), 4))
	assert.Equal(t, c.prune(now), key)
	assert.Check(t, c.prune(now.Add(time.Hour*1000)) != key)
	assert.Check(t, is.Len(c.entries(cachedReleases), 3))
}

func TestGosCacheIsCarriedOnceItIsFilled(t *testing.T) {
	c, now := newCache(t), time.Now()
	dir, filled := c.forGo(t.Context())
	assert.Check(t, is.Contains(dir, string(c)+"/go/go1."))
	empty := c.prune(now)
	filled()
	testkit.Check(os.Chtimes(filepath.Join(dir, "..", "filled"), now, now.Add(-time.Hour)))
	saved := c.prune(now)
	assert.Check(t, saved != empty)

	// Every build adds to it, and that is not worth saving again.
	_, filled = c.forGo(t.Context())
	put(dir+"/trim.txt", "")
	filled()
	assert.Equal(t, c.prune(now), saved)

	t.Setenv("PATH", "/nonexistent")
	dir, _ = c.forGo(t.Context())
	assert.Equal(t, dir, "")
}
