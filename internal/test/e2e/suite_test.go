//go:build slow || live

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/module"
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

const ownSubtests = `package suite_test

import (
	"testing"

	"github.com/sandvet/sandvet/suites"
)

func TestOwnAllSkipped(t *testing.T) {
	suite.EachClass(t, func(t *testing.T, class *suites.Class) {
		t.Parallel()
		class.Fixture(t, "write-root")
	})
	t.Log("a skipped class does not end its test")
}

func TestOwnHalfSkipped(t *testing.T) {
	suite.Class(t, "task", func(t *testing.T, class *suites.Class) { class.Fixture(t, "write-root") })
	suite.Class(t, "large", func(t *testing.T, class *suites.Class) { class.Control(t, "memory") })
}
`

func TestAFreshCloneNeedsOnlyGoAndSandvet(t *testing.T) {
	t.Parallel()
	first := staticProject(t)
	first.write("sandvet.yaml", first.read("sandvet.yaml")+
		"  large: {image: 'oci:image:1', runtime: {path: ./runsc}, limits: {memory: 2GiB}}\n")
	first.sandvet("gen").expect(0)
	first.write("sandvet-suite/own_test.go", ownSubtests)
	p := newProject(t)
	first.finish(first.command("sh", "-c", `git init -q && git add -A &&
		git -c user.name=test -c user.email=test@example.invalid commit -qm suite && git clone -q . "$0"`,
		p.dir)).expect(0)
	p.env = []string{"SANDVET=", "PATH=" + filepath.Dir(sandvet) + ":" + os.Getenv("PATH")}

	ran := p.goTest("-v").expect(0, "\n--- SKIP: TestOwnAllSkipped", "does not end its test",
		"\n--- PASS: TestOwnHalfSkipped", "--- PASS: TestControlMemory/large", "\n--- SKIP: TestFixtureMemoryHog")
	assert.Check(t, !strings.Contains(ran.stdout, "--- PASS: TestFixture") && !strings.Contains(ran.stdout, "Cluster"))
	modules := p.inSuite("go", "list", "-deps", "-test", "-f", "{{with .Module}}{{.Path}}{{end}}").expect(0).stdout
	assert.Check(t, is.Len(slices.Compact(slices.Sorted(strings.FieldsSeq(modules))), 4))
	// This one also finds a part of the standard library that is newer than the suite's go line.
	p.inSuite("go", "vet", ".", module.Path+"/suites").expect(0)
	p.sandvet("gen").expect(0, "is up to date")
	assert.Equal(t, p.finish(p.command("git", "status", "--porcelain", "--ignored")).expect(0).stdout, "")

	// Each class is held to its own value.
	suite := p.builtSuite()
	p.write("sandvet.yaml", strings.Replace(p.read("sandvet.yaml"), "2GiB", "768MiB", 1))
	suite("-test.v").expect(1, "--- FAIL: TestControlMemory/large", "--- PASS: TestControlMemory/task")

	// What is not a sandvet that can run it gets one line, and no test passes.
	p.write("older", "#!/bin/sh\necho 'sandvet: unknown command' >&2; exit 2\n")
	p.write("dying", "#!/bin/sh\necho '{\"Protocol\": 1, \"Revision\": 99}'\n")
	const needs = `this suite needs the program sandvet, v\S+ or later`
	for variable, message := range map[string]string{
		"PATH=/nonexistent": needs + ": it is not on PATH; install that", "SANDVET=../gone": needs + ": .*no such file",
		"SANDVET=../older": needs + ", and ../older is older", "SANDVET=../dying": "sandvet ended before the suite",
	} {
		ran := p.inSuite("env", variable, p.path("suite.test"), "-test.v")
		assert.Check(t, ran.exit != 0 && ran.stdout == "", ran)
		assert.Check(t, is.Regexp("^sandvet: "+message+".*\n$", ran.stderr))
	}
}

func TestGeneratedSuiteOutsideThisRepository(t *testing.T) {
	t.Parallel()
	hostile := "mutations: [{id: linux, set: {/oci/process/env/-: \"A=`\\\"\\n*/ //go:build ignore\"}, " +
		"denied-by: [secrets]}]"
	p := staticProject(t, hostile)
	p.sandvet("gen").expect(0)
	p.sandvet("gen", "--check").expect(0)
	p.goTest("-v").expect(0, "--- PASS: TestMutationLinux", "static only")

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
