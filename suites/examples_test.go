package suites_test

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
	"github.com/sandvet/sandvet/suites"
)

const (
	exampleProfile = "python-offline-small/sandvet.yaml"
	exampleSpec    = "python-offline-small/launch.json"
)

// The committed suite is also gen's golden output.
func TestExamplesAreCurrent(t *testing.T) {
	class, err := project.ReadClass(exampleProfile, "")
	assert.NilError(t, err)
	rendered := testkit.Must(document.JSON(class.Spec()))
	if golden.FlagUpdate() {
		assert.NilError(t, os.WriteFile(exampleSpec, rendered, 0o644))
	}
	for _, profile := range []string{exampleProfile, "python-pypi/sandvet.yaml", "coding-agent/sandvet.yaml"} {
		if golden.FlagUpdate() {
			testkit.Must(gen.Write(t.Context(), gen.Options{Profile: profile}))
		}
		// Check would let wording differ, and Write does not, so that runs on a copy. An example has no client of its
		// own, and the copy gets none either while its go.mod leads to what looks like a checkout.
		root := t.TempDir()
		assert.NilError(t, os.WriteFile(root+"/go.mod", []byte("module "+module.Path), 0o644))
		assert.NilError(t, os.MkdirAll(root+"/cmd/sandvet", 0o755))
		copied := filepath.Join(root, "suites", profile)
		assert.NilError(t, os.CopyFS(filepath.Dir(copied), os.DirFS(filepath.Dir(profile))))
		changes := testkit.Must(gen.Write(t.Context(), gen.Options{Profile: copied}))
		assert.Check(t, !changes.Stale(), "%s; run `make generate`", changes)
	}
	assert.Equal(t, string(testkit.Must(os.ReadFile(exampleSpec))), string(rendered), "run `make generate`")
}

func TestExampleSpecs(t *testing.T) {
	result, err := check.Files(t.Context(), []string{"convenient/launch.json", exampleSpec}, nil, check.Options{})
	assert.NilError(t, err)
	convenient, hardened := result.Subjects[0], result.Subjects[1]

	assert.Check(t, is.Len(convenient.Controls, 18))
	for _, control := range convenient.Controls {
		assert.Check(t, is.Equal(control.Result, verdict.Fail), control.ID)
	}
	assert.Check(t, is.Len(hardened.Controls, 18))
	assert.Check(t, is.Len(hardened.FailedControls(), 0))
	assert.Check(t, is.Equal(hardened.Status, verdict.Passed))
	assert.Check(t, is.Equal(result.Status, verdict.Failed))
}

func TestBoundsHoldOnlyForNumbers(t *testing.T) {
	assert.Check(t, suites.AtMost(5, 5))
	assert.Check(t, suites.AtLeast(5, 5))
	for _, value := range []any{6, "unlimited", nil, false} {
		assert.Check(t, !suites.AtMost(value, 5)().Success(), "%v", value)
	}
	assert.Check(t, !suites.AtLeast(4, 5)().Success())
}

func TestTheCopyHasEveryFileAndNeedsOnlyGotestTools(t *testing.T) {
	for _, name := range testkit.Must(filepath.Glob("*.go")) {
		source, err := suites.Source.ReadFile(name)
		if name == "source.go" || strings.HasSuffix(name, "_test.go") {
			assert.Check(t, err != nil, name)
			continue
		}
		assert.NilError(t, err)
		file := testkit.Must(parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly))
		for _, each := range file.Imports {
			path := each.Path.Value
			// Package net would bring cgo, and both would double the time of a cold build.
			isStandard := !strings.Contains(path, ".") && !strings.HasPrefix(path, `"net`)
			assert.Check(t, isStandard || strings.HasPrefix(path, `"gotest.tools/v3/`), "%s imports %s", name, path)
		}
	}
}
