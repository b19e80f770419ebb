//go:build slow || live

package e2e

import (
	"strings"
	"testing"
)

func TestABadEditToATargetFailsItsSuite(t *testing.T) {
	t.Parallel()
	p := staticProject(t,
		`targets: [{file: deploy/compose.yaml, live: false, `+
			`waivers: [{control: supervision, reason: "the runner's \"deadline\" */"}]}]`)
	compose := p.sandvet("render", "--as", "compose").expect(0).stdout
	p.write("deploy/compose.yaml", compose)
	p.sandvet("gen").expect(0)
	suite := p.builtSuite()
	suite("-test.v").expect(0, "--- PASS: TestTargetDeployComposeYaml", "task: waived",
		"--- SKIP: TestTargetDeployComposeYaml/task/supervision")

	p.write("deploy/compose.yaml", strings.Replace(compose, "pids_limit: 1024", "pids_limit: 2048", 1))
	suite().expect(1, "--- FAIL: TestTargetDeployComposeYaml", "compose.yaml:21:17", "write `pids_limit: 1024`")
}
