package profile

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const inherits = `version: 1
policy: p
defaults:
  image: oci:x
  limits: {memory: 2GiB, pids: 10}
  env: {A: a, B: b}
  smoke: [[one], [two]]
  network: {allow: ["pypi.org:443"], bytes: 1MiB}
  tools: {linter: {deny: [write]}}
classes:
  bare:
  own:
    limits: {pids: 20}
    env: {B: own}
    smoke: [[three]]
    network: none
    tools:
`

func TestMapsMergeAndAllElseIsReplaced(t *testing.T) {
	classes := testkit.Must(parse(inherits)).Classes
	bare, own := classes[0], classes[1]
	assert.Check(t, bare.Image == "oci:x" && bare.Limits.HostPids == 80 && bare.Egress != nil && len(bare.Tools) == 1)
	assert.Check(t, is.DeepEqual(bare.Env, map[string]string{"A": "a", "B": "b"}))
	assert.Check(t, own.Limits.Memory == 2<<30 && own.Limits.Pids == 20 && own.Limits.Output == spec.MiB)
	assert.Check(t, own.Limits.HostPids == 160 && own.Egress == nil && len(own.Tools) == 0)
	assert.Check(t, is.DeepEqual(own.Env, map[string]string{"A": "a", "B": "own"}))
	assert.Check(t, is.DeepEqual(own.Smoke, [][]string{{"three"}}))
	// A finding points at where the value was written.
	assert.Check(t, own.Locate("/limits/memory").Line == 5 && own.Locate("/limits/pids").Line == 13)
}

func TestMistakesInDefaults(t *testing.T) {
	many := "version: 1\npolicy: p\ndefaults: {image: oci:x, smoke: [[" +
		strings.Repeat("a, ", 2000) + "a]]}\nclasses:\n"
	for i := range 500 {
		many += fmt.Sprintf("  c%d:\n", i)
	}
	for text, want := range map[string]string{
		head + "defaults: {imgae: x}":          `6:12: unknown key "imgae" in defaults`,
		head + "defaults: {image: [replaced]}": "image has the wrong form",
		head + "defaults: [a]":                 "defaults has the wrong form",
		head + "defaults: {user: nobody}":      `6:18: "nobody" is not a numeric user`,
		many:                                   "inherit over 500000 values",
	} {
		_, err := parse(text)
		assert.Check(t, is.ErrorContains(err, want))
	}
}
