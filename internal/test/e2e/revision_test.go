//go:build slow || live

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// nextRevision is what a later release would add: for each kind of check, one file and one line.
var nextRevision = map[string]string{
	"internal/check/control/ceiling.go": `package control

import "github.com/sandvet/sandvet/internal/spec"

var ceiling = Control{
	ID: "ceiling", Since: check.Revision, Severity: 1, Passes: "no task has over 4 GiB", Why: "It is new.",
	Values: func(*spec.Spec) []Value { return nil },
	check: func(r *review) {
		if limit, _ := memoryLimits(r.spec); limit > 4*spec.GiB || os.Getenv("NEW_CONTROL_FAILS") != "" {
			r.fail(AboveClass, "/oci/linux/resources/memory", "the new control objects", "lower it")
		}
	},
}`,
	// The released profile has a mutation of its own with this ID.
	"internal/check/mutation/next.go": `package mutation

var next = []Mutation{{
	ID: "big-memory", Since: check.Revision, Does: "is new", DeniedBy: by("memory", "ceiling"),
	Edits: always(Set("/oci/linux/resources/memory/limit", "9000000000")),
}}`,
	"fixtures/next.go": `package fixtures

var next = Fixture{
	ID: "next", Since: check.Revision, Control: "rootfs", Witness: "probe",
	Shows: "it is new", fix: "the new fixture objects",
	Claims: writeRoot.Claims,
	run: func(t *trial) {
		writeRoot.run(t)
		if os.Getenv("NEW_FIXTURE_FAILS") != "" {
			t.note("write", "ok")
		}
	},
}`,
}

// nextRelease is sandvet with nextRevision, and with a change to package suites.
var nextRelease = sync.OnceValue(func() (program string) {
	dir, replaced := filepath.Join(shared, "next"), map[string]string{}
	put := func(name, source string) {
		path := filepath.Join(dir, name)
		must(os.MkdirAll(filepath.Dir(path), 0o755))
		must(os.WriteFile(path, []byte(source), 0o644))
		replaced[filepath.Join(module.Source(), name)] = path
	}
	edit := func(name, pattern, replacement string) {
		source := string(testkit.Must(os.ReadFile(filepath.Join(module.Source(), name))))
		at := regexp.MustCompile(pattern).FindStringIndex(source)
		put(name, source[:at[0]]+replacement+source[at[1]:])
	}
	for name, source := range nextRevision {
		source = strings.ReplaceAll(source, "check.Revision", strconv.Itoa(check.Revision+1))
		if strings.Contains(source, "os.Getenv") {
			source = strings.Replace(source, "\n", "\nimport \"os\"\n", 1)
		}
		put(name, source)
	}
	edit("internal/check/check.go", `const Revision = \d+`, fmt.Sprint("const Revision = ", check.Revision+1))
	edit("internal/check/control/control.go", `evidence,`, "evidence, ceiling,")
	edit("internal/check/mutation/mutation.go", `Concat\(Core,`, "Concat(Core, next,")
	edit("fixtures/fixtures.go", `writeRoot,`, "writeRoot, next,")
	edit("suites/class.go", `// Name returns`, "// Later is new.\nconst Later = 1\n\n// Name returns")
	// An existing control gains a value, and an existing fixture a claim.
	edit("internal/check/control/rootfs.go", `Values: func.*return \[\]Value\{`, fmt.Sprintf(
		`ValuesSince: map[string]int{"newValue": %d},
		Values: func(launch *spec.Spec) []Value { return []Value{{"newValue", 1},`, check.Revision+1))
	edit("fixtures/write_root.go", `\[\]Claim\{`, fmt.Sprintf(
		`[]Claim{{Step: Applied, Key: "baselineWrite", Comparison: Equal, Want: "ok", Since: %d},`, check.Revision+1))

	overlay := filepath.Join(dir, "overlay.json")
	must(os.WriteFile(overlay, testkit.Must(json.Marshal(map[string]any{"Replace": replaced})), 0o644))
	program = filepath.Join(dir, "sandvet")
	must(module.Go(context.Background(), module.Source(), nil, "build", "-ldflags=-s -w", "-overlay="+overlay,
		"-o", program, "./cmd/sandvet"))
	return program
})

func TestASuiteOutlivesANewRevision(t *testing.T) {
	t.Parallel()
	program := nextRelease()
	p := newProject(t).withReleased(secondRelease + "launcher")
	p.env = []string{"SANDVET=" + program}
	next := func(args ...string) result { return p.finish(p.command(program, args...)) }
	const note = "`sandvet gen` would add control_ceiling_gen_test.go"

	// The old suite is current, the new checks run, and the user's own mutation keeps its ID and its meaning.
	next("gen", "--check").expect(0, note, "fixture_next_gen_test.go", "mutation_builtin__big_memory_gen_test.go")
	suite := p.builtSuite()
	ran := suite().expect(0, "19 of 19 pass", "task: passed")
	assert.Check(t, is.Equal(strings.Count(ran.stderr, note), 1))
	next("check", "--format", "json").expect(0, `"id": "big-memory"`, `"id": "builtin_big-memory"`)

	p.env = append(p.env, "NEW_CONTROL_FAILS=1")
	suite().expect(1, "--- FAIL: TestVerdict", "the new control objects", "task: failed")
	p.env = p.env[:1]

	// So is a suite of this release's, with this release's client.
	p.sandvet("gen").expect(0)
	next("gen", "--check").expect(0, note)
	p.goTest().expect(0, "19 of 19 pass")

	// Once it is generated again it has their tests, and only the later release can judge it.
	next("gen").expect(0, "wrote ")
	assert.Check(t, is.Contains(p.read("sandvet-suite/sandvet-client/suites/class.go"), "Later"))
	assert.Check(t, !strings.Contains(next("gen", "--check").expect(0).stderr, "would add"))
	assert.Check(t, is.Contains(p.read("sandvet-suite/control_rootfs_gen_test.go"), `"newValue"`))
	suite = p.builtSuite()
	suite("-test.v").expect(0,
		"--- PASS: TestControlCeiling", "--- PASS: TestMutationBigMemory/", "--- PASS: TestMutationBuiltin_bigMemory/")
	p.sandvet("gen", "--check").expect(2, fmt.Sprint("the suite is for revision ", check.Revision+1))
	p.env = nil
	refused := suite().expect(3).stderr
	assert.Check(t, is.Regexp(`^sandvet: this suite needs .* or later, and .* is older .*\n$`, refused))
}
