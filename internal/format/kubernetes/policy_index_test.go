package kubernetes

import (
	"slices"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestTheIndexLeavesOutNoPolicyThatMaySelect(t *testing.T) {
	namespaces := rapid.SampledFrom([]string{"", "default", "other"})
	labels := rapid.MapOf(rapid.SampledFrom([]string{"", "a", "b", "job-name", "app.kubernetes.io/name"}),
		rapid.SampledFrom([]string{"", "x", "y"}))
	node := func(value any) *document.Node {
		return testkit.Must(document.FromJSON(testkit.Must(document.JSON(value))))
	}
	testkit.Property(t, func(t *rapid.T) {
		var index policyIndex
		for range 6 {
			index.add(object{Node: node(map[string]any{
				"metadata": map[string]any{"namespace": namespaces.Draw(t, "theirs")}, "spec": map[string]any{
					"podSelector": map[string]any{"matchLabels": labels.Draw(t, "wanted")},
				},
			})})
		}
		ours, has := namespaces.Draw(t, "ours"), node(labels.Draw(t, "has"))
		for i, packed := range index.all {
			policy := packed.unpack()
			may, _ := selects(policy.Get("spec", "podSelector"), has)
			if may && (ours == "" || policy.namespace() == "" || ours == policy.namespace()) {
				assert.Assert(t, slices.Contains(index.candidates(ours, has), i))
			}
		}
	})
}
