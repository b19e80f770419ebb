package spec

import (
	"slices"
	"testing"

	moby "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
)

func TestSeccompAllowsNothingThatMobyRefuses(t *testing.T) {
	var allowed []string
	for _, rule := range moby.DefaultProfile().Syscalls {
		if rule.Action == specs.ActAllow && len(rule.Args) == 0 &&
			(rule.Includes == nil || len(rule.Includes.Caps) == 0) {
			allowed = append(allowed, rule.Names...)
		}
	}
	ours := defaultSeccomp().Syscalls[0].Names
	assert.Assert(t, len(ours) > 200)
	assert.Equal(t, len(slices.Compact(slices.Clone(ours))), len(ours), "a call is listed twice")
	for _, name := range ours {
		assert.Check(t, slices.Contains(allowed, name), name)
	}
}
