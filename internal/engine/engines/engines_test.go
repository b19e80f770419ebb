package engines

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/enginetest"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestEachEngine(t *testing.T) {
	assert.Check(t, is.Len(slices.Compact(slices.Sorted(slices.Values(Names()))), len(all)))
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			named := testkit.Must(New(name))
			assert.Check(t, is.Equal(named.Traits().Can(engine.EarnReceipt), name == oci.Name),
				"`sandvet run` has one launcher")
			enginetest.Engine(t, named)
		})
	}
}

func TestNamingAnEngine(t *testing.T) {
	assert.Equal(t, testkit.Must(New("")).Name(), "oci")
	for name, fix := range map[string]string{"doker": `did you mean "docker"?`, "fake": "use one of: oci, docker"} {
		_, err := New(name)
		assert.Check(t, is.ErrorContains(err, fix))
		assert.Check(t, is.Equal(verdict.ExitOf(err), verdict.ExitBadInput))
	}
}

// The linter keeps fixtures from importing an engine, and this keeps them from going by its name.
func TestNoFixtureNamesAnEngine(t *testing.T) {
	// OCI is also the name of a section of the spec, and of a kind of image.
	otherUses := regexp.MustCompile(`\.OCI\b|"oci:layout"|--oci-seccomp`)
	names := regexp.MustCompile(`(?i)\b(` + strings.Join(Names(), "|") + `|fake|daemon|foreign)\b|docker|kubernetes`)
	files := testkit.Must(filepath.Glob(filepath.Join(module.Source(), "fixtures", "*.go")))
	assert.Assert(t, len(files) > 0)
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		text := otherUses.ReplaceAllString(string(testkit.Must(os.ReadFile(file))), "")
		assert.Check(t, is.Len(names.FindAllString(text, -1), 0), file)
	}
}
