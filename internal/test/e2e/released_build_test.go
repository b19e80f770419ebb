//go:build slow || live

package e2e

import (
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestReleasedSuiteStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased(secondRelease + "launcher")
	p.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestOwn", "--- PASS: TestMutationBigMemory")

	// A fresh clone has no go.work. The Action needs none, and gen makes a suite that needs none.
	clone := newProject(t).withReleased(secondRelease + "launcher")
	must(os.Remove(clone.path("sandvet-suite", "go.work")))
	clone.action("MODE=check", "SUITE=sandvet-suite").expect(0, "task: passed", "--- PASS: TestOwn ")
	clone.sandvet("gen", "--check").expect(1, "sandvet-client/go.mod")
	clone.sandvet("gen", "--source", "anywhere").expect(0)
	clone.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestOwn ")

	// A higher ceiling passes every control, so only the suite can notice it.
	p.write("sandvet.yaml", strings.Replace(p.read("sandvet.yaml"), "memory: 512MiB", "memory: 513MiB", 1))
	p.sandvet("gen", "--check").expect(1, "control_memory_gen_test.go")
	p.goTest().expect(1, "--- FAIL: TestControlMemory", "--- FAIL: TestSuiteIsCurrent")
	p.action("MODE=check", "SUITE=sandvet-suite").expect(1, "is stale")
}

func TestReleasedSuiteWithTargetsStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased(secondRelease + "docker")
	p.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestTargetComposeYamlSandbox",
		"sandbox: waived")

	p.write("sandvet.yaml", strings.Replace(p.read("sandvet.yaml"), "control: evidence", "control: network", 1))
	p.sandvet("gen", "--check").expect(1, "target_compose_yaml_sandbox_gen_test.go")
}

func TestAFirstReleaseSuiteFailsUntilGenMigratesIt(t *testing.T) {
	t.Parallel()
	const step = "run `sandvet gen --profile ../sandvet.yaml --out .` in the suite's folder"
	for _, name := range []string{"launcher", "docker"} {
		p := newProject(t).withReleased(firstRelease + name)
		ownFiles := func() string {
			return p.read("sandvet-suite/own_test.go") + p.read("sandvet-suite/.gitignore") + p.read("sandvet.yaml") +
				p.read("sandvet.lock")
		}
		before, suite := ownFiles(), p.builtSuite()
		for _, flag := range []string{"-test.v", "-test.run=TestOwn", "-test.count=0", "-sandvet.live"} {
			ran := suite(flag).expect(1, "the first release's form", step)
			assert.Equal(t, ran.stdout, "")
		}
		p.sandvet("gen", "--check").expect(1, "the suite is stale", "run `sandvet gen ")
		p.action("MODE=check", "SUITE=sandvet-suite").expect(1, "is stale", "run `sandvet gen ")

		p.sandvet("gen").expect(0, "wrote ")
		assert.Equal(t, ownFiles(), before)
		p.goTest("-v").expect(0, "--- PASS: TestSuiteIsCurrent", "--- PASS: TestVerdict", "--- PASS: TestOwn")
	}
}
