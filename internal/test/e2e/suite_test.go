//go:build slow || live

package e2e

import (
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

const endsEarly = `package suite_test

import (
	"flag"
	"os"
	"testing"
)

func TestOwn(*testing.T) {
	switch flag.Arg(0) {
	case "exit":
		os.Exit(0)
	case "panic":
		panic("mine")
	case "hang":
		select {}
	}
}
`

func TestGeneratedSuiteOutsideThisRepository(t *testing.T) {
	t.Parallel()
	hostile := "mutations: [{id: linux, set: {/oci/process/env/-: \"A=`\\\"\\n*/ //go:build ignore\"}, " +
		"denied-by: [secrets]}]"
	p := staticProject(t, hostile)
	p.sandvet("gen").expect(0)
	p.sandvet("gen", "--check").expect(0)
	assert.Check(t, !strings.Contains(p.read("sandvet-suite/go.mod"), "require"),
		"Go must have no version to ask a registry for")
	p.goTest("-v").expect(0, "--- PASS: TestMutationLinux", "--- SKIP: TestFixtureMemoryHog", "static only")

	// In this form Go caches a pass, and the profile is outside the module that it watches.
	p.goTest("./...").expect(0)
	strong := p.read("sandvet.yaml")
	p.write("sandvet.yaml", strong+"    rootfs: writable\n")
	p.goTest("./...").expect(1, "--- FAIL: TestControlRootfs", "the suite is stale")

	// Generating again does not make a weak profile pass, and neither does deleting the tests that object.
	p.sandvet("gen").expect(0)
	// One cause is one failure. Where only what it blocks is asked for, that is no pass.
	weak := p.builtSuite()
	for selection, failure := range map[string]string{
		"": "TestControlRootfs", "TestControl": "TestControlRootfs", "TestMutation": "TestMutationAdd",
	} {
		ran := weak("-test.run="+selection).expect(1, "--- FAIL: "+failure)
		assert.Check(t, strings.Count("\n"+ran.stdout, "\n--- FAIL") == 1, ran.stdout)
	}
	assert.NilError(t, os.Remove(p.path("sandvet-suite", "control_rootfs_gen_test.go")))
	p.sandvet("gen", "--check").expect(1, "missing: control_rootfs_gen_test.go")
	p.goTest().expect(1, "control rootfs: fail")

	// A higher ceiling passes every control, so only the suite's literals can notice it.
	p.write("sandvet.yaml", strong)
	p.sandvet("gen").expect(0)
	p.write("sandvet-suite/own_test.go", endsEarly)
	suite := p.builtSuite()
	p.write("sandvet.yaml", strong+"    limits: {memory: 8GiB}\n")
	suite().expect(1, "--- FAIL: TestControlMemory", "the generated suite failed")

	// A suite that never gets to its decision, or runs no test, has not passed.
	p.write("sandvet.yaml", strong)
	suite("exit").expect(2, "os.Exit(0)")
	suite("panic").expect(2, "panic: mine")
	suite("-test.timeout=1ms", "hang").expect(2, "test timed out")
	p.write("earlier.json", `{"status": "passed"}`)
	suite("-test.count=0", "-sandvet.report", p.path("earlier.json")).expect(0, "admits nothing")
	assert.Equal(t, p.read("earlier.json"), "")

	// With -sandvet.live, a host that cannot run the fixtures is no pass.
	assert.NilError(t, os.Remove(p.path("runsc")))
	suite("-sandvet.live").expect(3, "is not on this host")
}
