package docker

import (
	"encoding/json"
	"slices"
	"testing"

	moby "github.com/moby/profiles/seccomp"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestWeKnowWhatWidensMobysProfile(t *testing.T) {
	_, widening := readMobySeccomp(string(testkit.Must(json.Marshal(moby.DefaultProfile()))))
	assert.DeepEqual(t, slices.Compact(slices.Sorted(slices.Values(widening))),
		slices.Sorted(slices.Values(format.WidenEngineSeccomp)))
}

func TestOurOwnRuleForClone3PassesInADockerProfile(t *testing.T) {
	read, _ := readMobySeccomp(`{"syscalls": [{"names": ["clone3"], "action": "SCMP_ACT_TRACE"}]}`)
	assert.Equal(t, len(control.DangerousIn(read.Syscalls[0])), 0)
}
