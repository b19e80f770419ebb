package spec

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
)

func TestParseSize(t *testing.T) {
	for _, text := range []string{
		"768MiB", "768Mi", "768m", "768MB", "768 mib", "0.75GiB", "805306368", "805306368B", " 786432k ",
	} {
		size, err := ParseSize(text)
		assert.NilError(t, err)
		assert.Equal(t, size, 768*MiB, text)
	}
	for _, text := range []string{
		"", "-1", "50%", "1.5", "1e9", "1,024m", "768ib", "99999999999999999999", "9999999T", "Inf",
	} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, "is not a size", text)
	}
}

func TestTheLastFlagWinsHoweverItIsSpelled(t *testing.T) {
	for text, want := range map[string]string{
		"--net-raw": "true", "-net-raw": "true", "--net-raw=1": "true", "-net-raw=F": "false",
	} {
		value, index := Runtime{Flags: []string{"--net-raw=false", text, "net-raw"}}.Flag("net-raw")
		assert.DeepEqual(t, []any{value, index}, []any{want, 1})
	}
}

func TestMountSize(t *testing.T) {
	for want, options := range map[Size][]string{2 * MiB: {"size=1m", "size=2m"}, 0: {"size=1m", "nr_blocks=0"}} {
		assert.Equal(t, MountSize(specs.Mount{Options: options}), want)
	}
	assert.Equal(t, MountSize(specs.Mount{Options: []string{"size=1m", "size=50%"}}), Size(0))
}
