package runtimes

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NilError(t, os.WriteFile(path, []byte(content), 0o755))
}

func TestEveryFileIsPinned(t *testing.T) {
	dir := testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	for _, name := range []string{"runsc", "real/runsc-2026", "real/gvisor-bin/gvisor_sentry", "settings.toml"} {
		write(t, filepath.Join(dir, name), name)
	}
	assert.NilError(t, os.Symlink("real/runsc-2026", filepath.Join(dir, "linked")))
	names := func(installed *Installed) []string { return slices.Sorted(maps.Keys(installed.Build)) }

	linked := testkit.Must(Measure("./linked", nil, dir, NewDigests(nil)))
	assert.Equal(t, linked.Executable, filepath.Join(dir, "real/runsc-2026"))
	assert.DeepEqual(t, names(linked), []string{"gvisor-bin/gvisor_sentry", "linked"})
	wrapper := testkit.Must(Measure("./runsc", []string{"real/runsc-2026", "settings.toml"}, dir, NewDigests(nil)))
	assert.DeepEqual(t, names(wrapper), []string{
		"files/real/gvisor-bin/gvisor_sentry", "files/real/runsc-2026", "files/settings.toml", "runsc",
	})

	_, err := Measure("./runsc", []string{"./absent"}, dir, NewDigests(nil))
	assert.Equal(t, verdict.ExitOf(err), verdict.ExitHostCannot)
	t.Chdir(dir)
	t.Setenv("PATH", ".")
	_, err = Find("linked", dir)
	assert.Check(t, err != nil, "the working folder must not supply a runtime")
}

func TestTheCacheNoticesEveryChange(t *testing.T) {
	dir := t.TempDir()
	edited := filepath.Join(dir, "edited")
	replaced := filepath.Join(dir, "replaced")
	untouched := filepath.Join(dir, "untouched")
	first := NewDigests(nil)
	for _, path := range []string{edited, replaced, untouched} {
		write(t, path, "before")
		testkit.Must(first.Of(path))
	}
	time.Sleep(settleTime + 100*time.Millisecond)
	before := testkit.Must(first.Of(edited))
	testkit.Must(first.Of(replaced))
	testkit.Must(first.Of(untouched))

	// A digest that no file has shows whether the cache was used.
	remembered := first.Remembered()
	for stamp := range remembered {
		remembered[stamp] = "from the cache"
	}
	modified := testkit.Must(os.Stat(edited)).ModTime()
	write(t, edited, "EDITED")
	write(t, replaced+".new", "EDITED")
	assert.NilError(t, os.Rename(replaced+".new", replaced))
	later := NewDigests(remembered)
	for _, path := range []string{edited, replaced} {
		assert.NilError(t, os.Chtimes(path, modified, modified))
		after := testkit.Must(later.Of(path))
		assert.Check(t, after != before && after != "from the cache", path)
	}
	assert.Equal(t, testkit.Must(later.Of(untouched)), "from the cache")
}
