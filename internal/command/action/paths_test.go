package action

import (
	"os"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestPathsNeedNoProfile(t *testing.T) {
	const good = "docker run --runtime=runsc -u 7:7 --cap-drop=ALL --security-opt=no-new-privileges --net=none " +
		"--read-only --tmpfs=/tmp:size=1m --cpus=1 -m1g --memory-swap=1g --pids-limit=99 --name=box " +
		"sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	run := func(want verdict.Exit, inputs map[string]string) *job {
		t.Helper()
		inputs["MODE"] = "check"
		j, runner := newJob(t, inputs)
		assert.NilError(t, os.WriteFile("my box.sh", []byte(good), 0o644))
		assert.NilError(t, os.WriteFile("db.sh", []byte("docker run --name '"+hostile[:8]+" ##[error]' db"), 0o644))
		assert.Equal(t, Run(t.Context(), runner), want, j.log.String())
		return j
	}
	j := run(verdict.ExitFailed, map[string]string{"PATHS": "."})
	assert.Check(t, is.Equal(j.outputs()["status"], "failed"))
	assert.Check(t, is.Contains(j.outputs()["failed"], "runtime"))
	assert.Check(t, is.Len(j.commands(false), 2+mostAnnotations))
	assert.Check(t, is.Contains(j.commands(false)[2], "file=db.sh"))
	assert.Check(t, is.Contains(string(testkit.Must(os.ReadFile(j.outputs()["sarif"]))), `"uri": "db.sh"`))
	assert.Check(t, is.Contains(string(testkit.Must(os.ReadFile(j.env["GITHUB_STEP_SUMMARY"]))),
		"| Workloads that ask for gVisor | 1 | 1 | 0 |"))

	for _, inputs := range []map[string]string{
		{"PATHS": "my box.sh\n"}, {"PATHS": ".", "EXCLUDE": "a/** db.*"}, {"PATHS": ". db.sh", "WORKLOAD": "box"},
	} {
		assert.Check(t, is.Equal(run(verdict.ExitHeld, inputs).outputs()["status"], "passed"))
	}
	run(verdict.ExitHeld, map[string]string{"PATHS": "my box.sh", "PROFILE": "tight.yaml", "MATCH_PROFILE": "false"})
	for _, inputs := range []map[string]string{
		{"PATHS": "missing"}, {"EXCLUDE": "a"}, {"PATHS": ".", "RENDER": "yes"}, {"PATHS": ".", "SUITE": "a"},
		{"PATHS": "my box.sh", "MATCH_PROFILE": "true"}, {"PATHS": "my box.sh", "PROFILE": "tight.yaml"},
	} {
		assert.Check(t, is.Equal(run(verdict.ExitBadInput, inputs).outputs()["status"], "failed"))
	}
}
