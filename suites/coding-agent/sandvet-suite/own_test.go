package suite_test

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/suites"
)

// This file is not generated, and gen leaves it alone. It has a check that no `expect` can state.
func TestTheLinterWritesOnlyToTmp(t *testing.T) {
	const script = `for folder in /tmp /workspace; do touch $folder/file && echo $folder; done`
	suite.Class(t, "coding-agent", func(t *testing.T, class *suites.Class) {
		class.Try(t, "tool:linter", []string{"sh", "-c", script},
			func(t *testing.T, restricted, lifted suites.Outcome) {
				assert.Check(t, is.Equal(lifted.Stdout, "/tmp\n/workspace\n"))
				assert.Check(t, is.Equal(restricted.Stdout, "/tmp\n"))
				assert.Check(t, is.Contains(restricted.Stderr, "Read-only file system"))
			})
	})
}
