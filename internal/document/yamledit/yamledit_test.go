package yamledit

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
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
		document := Open(each.before)
		assert.Check(t, is.Equal(each.edit(document), each.after != ""), each.before)
		if each.after == "" {
			each.after = each.before
		}
		assert.Check(t, is.Equal(document.Text(), each.after))
	}
}

func FuzzEdits(f *testing.F) {
	f.Add("a:\n  - &x b # c\n  - {d: *x}\ne: 'f'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if document := Open(text); document != nil && document.Set(Path{"a", "b"}, "c") {
			document.Append(Path{"e"}, "f")
			document.Remove(Path{"e", 0})
			assert.Check(t, is.Equal(dataOf(document.Text()).(map[string]any)["a"].(map[string]any)["b"], "c"))
		}
	})
}
