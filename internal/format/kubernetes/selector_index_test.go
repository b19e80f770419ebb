package kubernetes

import (
	"slices"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestTheIndexLeavesOutNothingThatMaySelect(t *testing.T) {
	namespaces := rapid.SampledFrom([]string{"", "default", "other", "$NS"})
	keys := rapid.SampledFrom([]string{"", "a", "b", "job-name", "app.kubernetes.io/name"})
	values := rapid.SampledFrom([]string{"", "x", "y"})
	selectors := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Requirement {
		operator := rapid.SampledFrom([]string{"In", "In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")
		return Requirement{keys.Draw(t, "key"), operator, rapid.SliceOfN(values, 0, 2).Draw(t, "values")}
	}), 0, 3)
	testkit.Property(t, func(t *rapid.T) {
		var index selectorIndex[int]
		var wanted []int
		ours := namespaces.Draw(t, "ours")
		has := testkit.Must(document.FromJSON(testkit.Must(document.JSON(rapid.MapOf(keys, values).Draw(t, "has")))))
		for i := range 6 {
			theirs, selector := namespaces.Draw(t, "theirs"), selectors.Draw(t, "selector")
			index.add(theirs, selector, i)
			if may, _ := selects(selector, has); may && mayMeet(ours, theirs) {
				wanted = append(wanted, i)
			}
		}
		found := slices.Collect(index.candidates(ours, has))
		for _, i := range wanted {
			assert.Assert(t, slices.Contains(found, i))
		}
	})
}
