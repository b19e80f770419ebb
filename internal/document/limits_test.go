package document

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestTooManyValuesAreSeenBeforeParsing(t *testing.T) {
	for _, shape := range [][3]string{
		{"[", "1,", "1]"}, {"a: [", "1,", "1]"}, {"a: &x !!seq [", "'1',", "1]"}, {"", "-\n", ""}, {"", "?\n", ""},
		{`{"a":[`, `{"":1},`, "1]}"}, {"a: it's\nb: |\n  \"\nc: {", "a,", "}"}, {"# \"\n", "- a\n", ""},
		{"--- [", "1,", "1]"}, {"- a: |\n  b: [", "1,", "1]"}, {"a: x\n 'y\nb: [", "1,1,1,", "1]"},
	} {
		text := shape[0] + strings.Repeat(shape[1], maxNodes+1) + shape[2]
		assert.Check(t, is.ErrorContains(CheckValues("file", text), "over 500000 values"), shape)
	}
}

func TestMarksInTextAreNoValues(t *testing.T) {
	const marks = `[1, {a: -1}],`
	for _, shape := range [][3]string{
		{`a: "\"`, marks, `"`}, {`a: 'it''s `, marks, `'`}, {"a: |-\n", "  - " + marks + "\n\n", "b: 1"},
		{"a: 1 # ", marks, ""}, {"a: x", "[1,[1,", ""}, {`{"a":"`, marks, `"}`}, {"- > # why\n  ", marks, ""},
	} {
		text := shape[0] + strings.Repeat(shape[1], maxNodes/4+1) + shape[2]
		roots, err := ParseAll("file", text)
		assert.Check(t, err == nil && len(roots) == 1, "%q: %v", shape, err)
	}
}

func TestAliasesCountByTheirSizeToo(t *testing.T) {
	_, err := ParseAll("file", "a: &a "+strings.Repeat("x", 1<<20)+"\nb: ["+strings.Repeat("*a,", 40)+"]")
	assert.ErrorContains(t, err, "with its aliases written out, the file is too large")
}
