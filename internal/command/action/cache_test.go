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

func TestASuitesKeyCoversAllThatItIsCompiledFrom(t *testing.T) {
	t.Chdir(t.TempDir())
	put("own_test.go", "package suite_test")
	assert.Equal(t, suiteKey("source", "."), "", "it is part of a larger module")
	put("go.mod", "module suite\n")
	assert.Equal(t, suiteKey("", "."), "")

	keys := map[string]bool{suiteKey("source", "."): true, suiteKey("other source", "."): true}
	for _, name := range []string{"own_test.go", "helper/helper.go", "testdata/embedded", "go.sum"} {
		put(name, "changed")
		keys[suiteKey("source", ".")] = true
	}
	put("go.work", "one machine's")
	keys[suiteKey("source", ".")] = true
	assert.Check(t, len(keys) == 6 && !keys[""], keys)

	testkit.Check(os.Symlink("../elsewhere.go", "linked_test.go"))
	assert.Equal(t, suiteKey("source", "."), "")
	testkit.Check(os.Remove("linked_test.go"))
	put("go.mod", "module suite\nreplace example.invalid/helper => ../helper\n")
	assert.Equal(t, suiteKey("source", "."), "")
}

func TestADamagedSuiteIsNeverTaken(t *testing.T) {
	c := newCache(t)
	var said []string
	take := func(key string) bool {
		return c.takeSuite(key, "taken", func(line string) { said = append(said, line) })
	}
	put("built", "a program")
	c.keepSuite("key", "built")
	c.keepSuite("", "built")
	assert.Check(t, !take("ke") && !take("") && take("key") && said == nil)
	assert.Equal(t, string(testkit.Must(os.ReadFile("taken"))), "a program")

	put(filepath.Join(c.entries(cachedSuites)[0], suiteFile), "a prog")
	assert.Check(t, !take("key") && len(said) == 1)
	assert.Check(t, is.Len(c.entries(cachedSuites), 0))
}

// A hosted runner saves the cache only under a key that is new.
func TestTheKeyChangesWhenAnEntryIsMendedAndNotWhenItIsUsed(t *testing.T) {
	c, now := newCache(t), time.Now()
	put("built", "a program")
	c.keepSuite("key", "built")
	entry := c.entries(cachedSuites)[0]
	for _, path := range []string{filepath.Join(entry, suiteFile), entry} {
		testkit.Check(os.Chtimes(path, now, now.Add(-time.Hour)))
	}
	saved := c.prune(now)
	assert.Check(t, c.takeSuite("key", "taken", nil))
	assert.Equal(t, c.prune(now), saved)

	put(filepath.Join(entry, suiteFile), "a prog")
	assert.Check(t, !c.takeSuite("key", "taken", func(string) {}))
	c.keepSuite("key", "built")
	assert.DeepEqual(t, c.entries(cachedSuites), []string{entry})
	assert.Check(t, c.prune(now) != saved)
}

func TestTheCacheIsPruned(t *testing.T) {
	c, now := newCache(t), time.Now()
	assert.Equal(t, c.prune(now), "")
	for age := range 6 {
		path := filepath.Join(string(c), cachedSuites, fmt.Sprint(age))
		put(path, "")
		testkit.Check(os.Chtimes(path, now, now.Add(-time.Duration(age)*7*time.Hour)))
	}
	key := c.prune(now)
	assert.Check(t, is.Len(c.entries(cachedSuites), 4))
	assert.Equal(t, c.prune(now), key)
	assert.Check(t, c.prune(now.Add(time.Hour*1000)) != key)
	assert.Check(t, is.Len(c.entries(cachedSuites), 3))
}
