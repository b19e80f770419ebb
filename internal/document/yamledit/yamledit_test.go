package yamledit

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/verdict"
)

func TestEdits(t *testing.T) {
	set := func(d *Document) bool { return d.Set(Path{"a", "b"}, "1") }
	add := func(d *Document) bool { return d.Append(Path{"a"}, "z") }
	remove := func(d *Document) bool { return d.Remove(Path{"a", 0}) }
	for _, each := range []struct {
		edit func(*Document) bool
		// after is empty where the edit must be refused.
		before, after string
	}{
		{set, "é: x # why\n", "é: x # why\na:\n  b: 1\n"},
		{set, "a:   # why\nc: d", "a:   # why\n  b: 1\nc: d"},
		{set, "a: ~\n", "a: {b: 1}\n"},
		{set, "a: {é: 'é', b: \"x\" }\n", "a: {é: 'é', b: 1 }\n"},
		{set, "a:\n    # of c\n    c:\n    - d\n", "a:\n    b: 1\n    # of c\n    c:\n    - d\n"},
		{set, "x: &x {b: 2}\na:\n  <<: *x\n", "x: &x {b: 2}\na:\n  <<: *x\n  b: 1\n"},
		{set, `{"a": {}}`, `{"a": {"b":1}}`},
		{set, "a: &x {b: 2}\nc: *x\n", ""},
		{set, "c: &x {b: 2}\na: *x\n", ""},
		{set, "a:\n  b: |\n    text\n", ""},
		{set, "a: text\n", ""},
		{add, "a:\n- x: |\n    y\n\n# of c\nc: d\n", "a:\n- x: |\n    y\n- z\n\n# of c\nc: d\n"},
		{add, "a: !override [x, ]\n", "a: !override [x, z, ]\n"},
		{add, "a: x\n", ""},
		{remove, "a: [x, y]\n", "a: [y]\n"},
		{remove, "a:\n  - x # why\nb: c\n", "# why\nb: c\n"},
		{remove, "a: [\n  x, # why\n  y]\n", ""},
	} {
		document := open(each.before, new(int))
		assert.Check(t, is.Equal(each.edit(document), each.after != ""), each.before)
		if each.after == "" {
			each.after = each.before
		}
		assert.Check(t, is.Equal(document.text, each.after))
	}
}

func FuzzEdits(f *testing.F) {
	f.Add("a:\n  - &x b # c\n  - {d: *x}\ne: 'f'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if document := open(text, new(int)); document != nil && document.Set(Path{"a", "b"}, "c") {
			document.Append(Path{"e"}, "f")
			document.Remove(Path{"e", 0})
			assert.Check(t, is.Equal(dataOf(document.text).(map[string]any)["a"].(map[string]any)["b"], "c"))
		}
	})
}

func TestASectionIsEditedAsItWouldBeInItsDocument(t *testing.T) {
	for _, each := range []struct {
		line, column int
		// after is empty where the edit must be refused.
		before, after string
	}{
		{3, 5, "s:\n  x: # why\n    c: d\n  y: z", "s:\n  x: # why\n    c: d\n    a:\n      b: 1\n  y: z"},
		{3, 3, "s:\n  # of c\n  c:\n    - d", "s:\n  a:\n    b: 1\n  # of c\n  c:\n    - d"},
		{2, 3, "s:\n- c: d\n- e\n", "s:\n- c: d\n  a:\n    b: 1\n- e\n"},
		{1, 4, "s: &s\n  c: d\n", "s: &s\n  c: d\n  a:\n    b: 1\n"},
		{1, 7, `{"s": {"c": 2}, "t": 3}`, `{"s": {"c": 2, "a":{"b":1}}, "t": 3}`},
		{3, 4, "r: 1\n---\ns: {c: d}\n", "r: 1\n---\ns: {c: d, a: {b: 1}}\n"},
		{3, 3, "x: &x {c: d}\ns:\n  <<: *x\n", "x: &x {c: d}\ns:\n  <<: *x\n  a:\n    b: 1\n"},
		// These would hide what is merged in, or reach another place.
		{3, 3, "x: &x {a: {c: d}}\ns:\n  <<: *x\n", ""},
		{2, 3, "s:\n  a: &a {c: d}\nt: *a\n", ""},
		{1, 4, "s: &s {c: d}\nt: *s\n", ""},
		{1, 11, "r: &r {s: {c: d}}\nt: *r\n", ""},
	} {
		files := NewFiles(func(string) string { return each.before })
		if section := files.Section(verdict.Position{File: "f", Line: each.line, Column: each.column}); section != nil {
			section.Set(Path{"a", "b"}, "1")
		}
		edited, err := files.Apply()
		assert.NilError(t, err)
		assert.Check(t, is.Equal(edited["f"], each.after), each.before)
	}
}
