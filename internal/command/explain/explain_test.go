package explain

import (
	"os"
	"slices"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
)

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../../docs/checks.md"
	if golden.FlagUpdate() {
		assert.NilError(t, os.WriteFile(path, []byte(Reference()), 0o644))
	}
	committed, err := os.ReadFile(path)
	assert.NilError(t, err)
	assert.Equal(t, string(committed), Reference(), "run `make generate`")
}

func TestEveryCheckIsExplained(t *testing.T) {
	for _, id := range slices.Concat(control.IDs(), fixtures.IDs(fixtures.All), mutation.IDs(mutation.BuiltIn())) {
		text, err := ID(id)
		assert.NilError(t, err)
		assert.Check(t, is.Contains(text, " "+id))
		assert.Check(t, is.Contains(List(), "  "+id+"\n"))
	}
}

func TestEveryControlIsShownLive(t *testing.T) {
	for _, id := range control.IDs() {
		assert.Check(t, len(fixturesOf(id)) > 0, id)
	}
}
