package document

import (
	"encoding/json"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// Each right-hand side is what the first release made of the text.
func TestStoredSpellingsKeepTheirMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"# a comment\n%YAML 1.2\n---\na: 1":     `1`,
		"a: [curl, http://x/y?z=1, -, a:b]":     `["curl","http://x/y?z=1","-","a:b"]`,
		"a: {image: oci:image:1}":               `{"image":"oci:image:1"}`,
		"a: {cpu:1, on:true, image:oci:x:1}":    `{"cpu":1,"image":"oci:x:1","on":true}`,
		`a: {b:[1], c:{d:"x"}, é:'y, z', f:}`:   `{"b":[1],"c":{"d":"x"},"f":null,"é":"y, z"}`,
		"a:\n-\tx":                              `["x"]`,
		`a: "é\/\ud83d\ude00"`:                  `"é/😀"`,
		"a: [010, 0o10, 0x1f, 1_000, 1.5e3]":    `[8,8,31,1000,1500]`,
		"a: [1e3, 2027-01-01, yes, !!str 1, ~]": `["1e3","2027-01-01","yes","1",null]`,
		"x: &x.y {b: 1}\na: {<<: *x.y, c: 2}":   `{"b":1,"c":2}`,
		// Nothing is respelled inside text, even in a file that needs it elsewhere.
		"x: {b:1}\na: ['{c:1} \\/', \"{d:[1]}\"]": `["{c:1} \\/","{d:[1]}"]`,
	} {
		root, err := Read("f", strings.NewReader(text))
		if assert.Check(t, err, text) {
			got, _ := json.Marshal(root.Get("a").Plain())
			assert.Check(t, is.Equal(string(got), want), text)
		}
	}
}

func TestSyntaxErrorsSayWhere(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb:\n  c: 1\n d: 2": "f:4:2: this is not valid YAML or JSON: did not find expected key",
		"a: [1, }":                "f:1:8: this is not valid YAML or JSON",
		"a: 1\nb: c: d":           "f:2:5: this is not valid YAML or JSON: mapping values are not allowed",
		"a:\n\tb: 1": "f:2:1: this is not valid YAML or JSON: " +
			"found character that cannot start any token; indent with spaces",
		"a: 1\nb: *never-print-me": "f:2:",
		"a: 1\na: 2":               `f:2:1: the key "a" is given twice`,
		"a: \"\x1b\"": "f: this is not valid YAML or JSON: " +
			"it has a character that YAML does not allow",
		"a: " + strings.Repeat("[", 20_000): "the nesting is past the limit",
	} {
		_, own := Read("f", strings.NewReader(text))
		_, foreign := ParseAll("f", text)
		for _, err := range []error{own, foreign} {
			assert.Assert(t, is.ErrorContains(err, want))
			assert.Check(t, !strings.Contains(err.Error(), "never-print-me"))
		}
	}
}

// Compose and Kubernetes would drop such a setting, so it must get no credit.
func TestAnotherProgramsFileIsNeverRespelled(t *testing.T) {
	roots, err := ParseAll("f", "a: {readOnly:true}")
	assert.NilError(t, err)
	assert.Check(t, roots[0].Get("a", "readOnly") == nil)
}

func TestDifferences(t *testing.T) {
	read := func(text string) *Node { return testkit.Must(FromJSON([]byte(text))) }
	a := read(`{"same": [1], "a/b": 1, "gone": {}, "longer": [1], "in": [{"x": 1, "y": 2}]}`)
	b := read(`{"same": [1], "a/b": 2, "new": null, "longer": [1, 2], "in": [{"x": 1, "y": 3}]}`)
	assert.Check(t, is.DeepEqual(Differences(a, b), []string{"/a~1b", "/gone", "/in/0/y", "/longer", "/new"}))
	assert.Check(t, is.Len(Differences(a, a), 0))
}
