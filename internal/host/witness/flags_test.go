package witness

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec"
)

func TestAnOlderSpellingOfAFlagIsNoDifference(t *testing.T) {
	launch := &spec.Spec{Runtime: spec.Runtime{Flags: []string{"--watchdog-action=log"}}}
	assert.Check(t, is.Len(FlagDifferences([]string{"--watchdog-action=logWarning"}, launch), 0))
	launch.Runtime.Flags = []string{"--watchdog-action=panic"}
	assert.Check(t, is.Len(FlagDifferences([]string{"--watchdog-action=logWarning"}, launch), 1))
}
