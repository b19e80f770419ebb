package document

import (
	"encoding/json"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/verdict"
)

// FuzzJSON holds our reader of positions to encoding/json's reading of the same text.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1, "\ud83d\ude00", null, {"é": true}], "b": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		roots, err := parseJSON(verdict.Position{File: "x", Line: 1, Column: 1}, text)
		if err != nil || !json.Valid([]byte(text)) {
			return
		}
		want, err := FromJSON([]byte(text))
		assert.NilError(t, err)
		assert.DeepEqual(t, roots[0].Plain(), want.Plain())
	})
}

func TestOurOwnFilesHaveTheSameLimitOnNesting(t *testing.T) {
	for _, text := range []string{
		strings.Repeat("[", 50_000), strings.Repeat("- ", 50_000),
		strings.Repeat("{a: ", 101) + strings.Repeat("}", 101),
	} {
		_, err := Read("x", strings.NewReader(text))
		assert.ErrorContains(t, err, "limit of 100 levels")
	}
	// Text that never closes has two faults, and the parser comes to this one first.
	_, err := Read("x", strings.NewReader(strings.Repeat("{a: ", 101)))
	assert.ErrorContains(t, err, "not valid YAML or JSON")
}
