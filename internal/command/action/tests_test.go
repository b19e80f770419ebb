package action

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestOnlyFailedTestsReachTheLog(t *testing.T) {
	const output = `=== RUN   TestGood
=== RUN   TestGood/task
    good_test.go:1: not here
--- PASS: TestGood (0.00s)
    --- SKIP: TestGood/task (0.00s)
=== RUN   TestBad
    bad_test.go:1: wrong
--- FAIL: TestBad (0.00s)
=== RUN   TestThatNeverEnds
last words
`
	for debug, hasAll := range map[string]bool{"": false, "1": true} {
		j, runner := newJob(t, nil)
		j.env["RUNNER_DEBUG"] = debug
		(&step{runner: runner, ownTests: []string{"TestGood", "TestAbsent"}}).publishTests(readTests(output))
		assert.Check(t, is.Regexp(`(?s)wrong.*FAIL: TestBad.*last words`, j.log.String()))
		assert.Check(t, is.Equal(is.Regexp(`TestGood|not here`, j.log.String())().Success(), hasAll))
		assert.Check(t, is.Len(j.commands(false), 2), "a run that failed needs no warning")
	}
}

func TestEachKindOfOwnTestIsFound(t *testing.T) {
	t.Chdir(t.TempDir())
	put("own_test.go", "package suite_test\nfunc TestA(t *T) {}\nfunc Testing() {}\nfunc FuzzB(f *F) {}\n"+
		"func Example_c() {\n// Output: c\n}\nfunc Example_compiled() {}\n")
	assert.DeepEqual(t, findOwnTests("."), []string{"TestA", "FuzzB", "Example_c"})
}
