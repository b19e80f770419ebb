//go:build slow || live

package action

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAFailingCheck(t *testing.T) {
	profile := "dir,1/" + strings.ReplaceAll(hostile, "\r", "") + ".yaml"
	j, runner := newJob(t, map[string]string{"MODE": "check", "PROFILE": profile, "REPORT_DIR": "reports"})
	assert.NilError(t, os.Mkdir("dir,1", 0o755))
	flags := strings.Repeat(fmt.Sprintf("%q, ", hostile), 12)
	assert.NilError(t, os.WriteFile(profile,
		fmt.Appendf(nil, "version: 1\npolicy: %q\nclasses:\n  task:\n    image: oci:x\n    runtime: {flags: [%s]}\n",
			hostile, flags), 0o600))
	assert.Equal(t, Run(t.Context(), runner), verdict.ExitFailed, j.log.String())

	outputs := j.outputs()
	assert.DeepEqual(t, slices.Sorted(maps.Keys(outputs)), slices.Sorted(maps.Keys(readDefinition().Outputs)))
	assert.DeepEqual(t, []string{outputs["status"], outputs["failed"], outputs["report"]},
		[]string{"failed", "runtime,image", "reports/report.json"})
	commands := j.commands(false)
	assert.Assert(t, is.Len(commands, 4+mostAnnotations), j.log.String())
	assert.Check(t, is.Regexp(`^::error col=\d+,file=dir%2C1/a%2Cb.*,line=6,title=task%3A control runtime%3A fail::`,
		commands[5]))
	assert.Check(t, is.Contains(commands[len(commands)-1], "There are 14 problems in all"))
	assert.Check(t, is.Contains(string(testkit.Must(os.ReadFile(j.env["GITHUB_STEP_SUMMARY"]))), "## sandvet: failed"))

	// A step that fails before it has a report must not leave the last one to be uploaded.
	j.env["INPUT_SUITE"] = "no-such-suite"
	assert.Equal(t, Run(t.Context(), runner), verdict.ExitFailed)
	assert.Check(t, is.Contains(j.log.String(), "is stale"))
	assert.Check(t, is.Len(testkit.Must(os.ReadDir("reports")), 0))
}

func TestASuiteThatEndsEarlyGivesNoResult(t *testing.T) {
	j, runner := newJob(t, map[string]string{"MODE": "check"})
	here := testkit.Must(os.Getwd())
	j.env["GITHUB_WORKSPACE"], j.env["INPUT_PROFILE"] = here, here+"/sandvet.yaml"
	put("sandvet.yaml", "version: 1\npolicy: p\nclasses: {task: {image: 'oci:x'}}")
	testkit.Must(gen.Write(t.Context(), gen.Options{}))
	assert.Equal(t, Run(t.Context(), runner), verdict.ExitFailed, j.log.String())
	sarif := string(testkit.Must(os.ReadFile(j.outputs()["sarif"])))
	assert.Check(t, strings.Contains(sarif, `"sandvet.yaml"`) && !strings.Contains(sarif, here), sarif)

	put("sandvet-suite/own_test.go", "package suite_test\nimport \"os\"\nfunc init() { os.Exit(0) }")
	assert.Equal(t, Run(t.Context(), runner), verdict.ExitFailed)
	assert.Check(t, is.Contains(j.log.String(), "the suite gave no result (exit status 0)"))
}
