package suites_test

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/project"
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
			testkit.Must(gen.Write(gen.Options{Profile: profile}))
		}
		// Check would let wording differ, and Write does not, so that runs on a copy.
		copied := t.TempDir()
		assert.NilError(t, os.CopyFS(copied, os.DirFS(filepath.Dir(profile))))
		changes := testkit.Must(gen.Write(gen.Options{Profile: filepath.Join(copied, "sandvet.yaml")}))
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
