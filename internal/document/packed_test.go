package document

import (
	"encoding/json"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestPackingLosesNothing(t *testing.T) {
	whole := func(n *Node) string { return string(testkit.Must(json.Marshal(n))) }
	for _, text := range []string{
		"a: &x {b: [1, ~, 'é', ''], ~: c}\n\n\nd:\n  <<: *x\n  e: *x\n", `{"a": [1.50, true, null, "1", {"b": "c"}]}`,
	} {
		root := testkit.Must(ParseAll("file", text))[0]
		assert.Equal(t, whole(root.Pack().Unpack()), whole(root))
	}
}
