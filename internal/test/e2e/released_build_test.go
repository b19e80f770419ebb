//go:build slow || live

package e2e

import (
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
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

func TestReleasedProgramStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("launcher")
	p.write("program/main.go", string(testkit.Must(os.ReadFile(released("program", "main.go")))))
	p.write("program/go.mod", "module example.invalid/program\n\ngo "+module.GoVersion+"\n")
	p.write("program/go.work", string(module.Workspace(".", module.Source())))
	assert.NilError(t, module.Go(t.Context(), p.path("program"), nil, "build", "-ldflags=-s -w", "-o", p.path("built"),
		"."))

	// A later release may print more, since a fixture may gain claims.
	printed := strings.Split(p.finish(p.command(p.path("built"), module.Source())).expect(0).stdout, "\n")
	for line := range strings.SplitSeq(string(testkit.Must(os.ReadFile(released("program", "output.txt")))), "\n") {
		assert.Check(t, is.Contains(printed, line))
	}
}
