package mutation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// patched is what an edit means: JSON Patch on what `sandvet render` prints. Its "add" would insert into a list where
// "replace" overwrites, so it comes second.
func patched(base *spec.Spec, edit mutation.Edit) (*spec.Spec, error) {
	patch := func(op, value string) ([]byte, error) {
		text := fmt.Appendf(nil, `[{"op": %q, "path": %q%s}]`, op, edit.Pointer, value)
		return testkit.Must(jsonpatch.DecodePatch(text)).
			ApplyWithOptions(base.JSON(), &jsonpatch.ApplyOptions{EnsurePathExistsOnAdd: true})
	}
	data, err := patch("remove", "")
	if edit.JSON != "" {
		if data, err = patch("replace", `, "value": `+edit.JSON); err != nil {
			data, err = patch("add", `, "value": `+edit.JSON)
		}
	}
	if err != nil {
		return nil, err
	}
	return spec.Decode(testkit.Must(document.FromJSON(data)))
}

func requireAsPatched(t *testing.T, base *spec.Spec, edit mutation.Edit) (edited *spec.Spec) {
	t.Helper()
	before := string(base.JSON())
	want, wantErr := patched(base, edit)
	edited, err := mutation.Apply(base, []mutation.Edit{edit})
	assert.Assert(t, string(base.JSON()) == before, "%v changed its base", edit)
	assert.Assert(t, (err == nil) == (wantErr == nil), "%v: got %v, want %v", edit, err, wantErr)
	if err == nil {
		assert.Assert(t, is.Len(edited.Differences(want), 0), "%v", edit)
	}
	return edited
}

func pointersIn(node *document.Node, at string) (pointers []string) {
	for i, item := range node.Items[:min(len(node.Items), 3)] {
		pointers = append(pointers, pointersIn(item, at+"/"+strconv.Itoa(i))...)
	}
	for _, entry := range node.Entries {
		pointers = append(pointers, pointersIn(entry.Value, at+document.Pointer(entry.Key.Text))...)
	}
	if node.Kind == document.List {
		pointers = append(pointers, at+"/-", at+"/"+strconv.Itoa(len(node.Items)), at+"/9999", at+"/-1")
	}
	return append(pointers, at, at+"/noSuchKey")
}

func TestAnEditIsJSONPatch(t *testing.T) {
	base := pinnedClass(brokered).Spec()
	pointers := pointersIn(testkit.Must(document.FromJSON(base.JSON())), "")
	values := []string{"", "", "0", "7", `"7"`, `"text"`, "true", "[]", `["a"]`, "{}", `{"a": "b"}`, "null", "-1"}
	for _, each := range slices.Concat(mutation.BuiltIn(), mutation.Egress) {
		launch := base
		for _, edit := range each.Edits(base) {
			launch = requireAsPatched(t, launch, edit)
			pointers, values = append(pointers, edit.Pointer), append(values, edit.JSON)[:min(len(values)+1, 20)]
		}
	}
	pointers = slices.DeleteFunc(pointers, func(pointer string) bool { return pointer == "" })
	random, applied := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		edit := mutation.Edit{Pointer: pointers[random.IntN(len(pointers))], JSON: values[random.IntN(len(values))]}
		if requireAsPatched(t, base, edit) != nil {
			applied++
		}
	}
	assert.Check(t, applied > 150 && applied < 850, applied)
}
