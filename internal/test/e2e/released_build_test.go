//go:build slow || live

package e2e

import (
	"strings"
	"testing"
)

func TestReleasedSuiteStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("launcher")
	p.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestOwn", "--- PASS: TestMutationBigMemory")
	p.action("MODE=check", "SUITE=sandvet-suite").expect(0, "task: passed")

	// A higher ceiling passes every control, so only the suite can notice it.
	p.write("sandvet.yaml", strings.Replace(p.read("sandvet.yaml"), "memory: 512MiB", "memory: 513MiB", 1))
	p.sandvet("gen", "--check").expect(1, "control_memory_gen_test.go")
	p.goTest().expect(1, "--- FAIL: TestControlMemory", "--- FAIL: TestSuiteIsCurrent")
	p.action("MODE=check", "SUITE=sandvet-suite").expect(1, "is stale")
}

func TestReleasedSuiteWithTargetsStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("docker")
	p.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestTargetComposeYamlSandbox",
		"sandbox: waived")

	p.write("sandvet.yaml", strings.Replace(p.read("sandvet.yaml"), "control: evidence", "control: network", 1))
	p.sandvet("gen", "--check").expect(1, "target_compose_yaml_sandbox_gen_test.go")
}
