package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// testdata/released holds what commit 8997510 wrote, and stands for what its users have. It never changes: if one of
// these tests fails, the change to sandvet is what is wrong.
func released(names ...string) string {
	return filepath.Join(append([]string{
		module.Source(), "internal", "test", "e2e", "testdata", "released",
	}, names...)...)
}

// withReleased copies in one of the released projects, and points its suite at this checkout.
func (p *project) withReleased(name string) *project {
	p.t.Helper()
	for _, entry := range testkit.Must(os.ReadDir(released(name))) {
		p.write(entry.Name(), string(testkit.Must(os.ReadFile(released(name, entry.Name())))))
	}
	p.finish(p.command("tar", "--no-same-owner", "-xf", "suite.tar.gz")).expect(0)
	p.write("sandvet-suite/go.work", string(module.Workspace(".", module.Source())))
	return p
}

// lost lists the values in old JSON that a newer form lacks, or has otherwise. The newer one may have more.
func lost(pointer string, old, newer *document.Node) (pointers []string) {
	if newer == nil || old.Kind != newer.Kind || old.Text != newer.Text || len(old.Items) != len(newer.Items) {
		return []string{pointer}
	}
	for i, item := range old.Items {
		pointers = append(pointers, lost(fmt.Sprint(pointer, "/", i), item, newer.Items[i])...)
	}
	for _, entry := range old.Entries {
		pointers = append(pointers, lost(pointer+"/"+entry.Key.Text, entry.Value, newer.Get(entry.Key.Text))...)
	}
	return pointers
}

func (p *project) requireWhole(name string, read any) {
	p.t.Helper()
	old := testkit.Must(document.FromJSON([]byte(p.read(name))))
	newer := testkit.Must(document.FromJSON(testkit.Must(json.Marshal(read))))
	assert.Check(p.t, is.Len(lost(name, old, newer), 0))
}

func TestReleasedFilesOpenWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("launcher")
	verified := testkit.Must(report.Load(p.path("report.json")))
	p.requireWhole("report.json", verified)
	p.requireWhole("sandvet.lock", testkit.Must(lockfile.Load(p.path("sandvet.lock"))))
	p.requireWhole("launch.json", json.RawMessage(p.sandvet("render").expect(0).stdout))
	for name, into := range map[string]any{
		"receipt.json": &receipt.Receipt{}, "record.json": &run.Record{}, "refusal.json": &run.Record{},
	} {
		assert.NilError(t, json.Unmarshal([]byte(p.read(name)), into))
		p.requireWhole(name, into)
	}
	p.sandvet("check").expect(0, "task: passed")
	p.sandvet("check", "--profile", "sandvet.yaml", "launch.json").expect(0, "task: passed")
	p.sandvet("report", "diff", "report.json", "report.json").expect(0)

	// The evidence has expired since, so these two are asked as of the day that it was made.
	key := testkit.Must(attest.ReadKey(p.path("key.pub")))
	expected := attest.Expected{Profile: p.path("sandvet.yaml"), Host: "east", Now: verified.Time}
	_, err := attest.Verify(t.Context(), p.path("report.intoto.json"), key, expected)
	assert.Check(t, err)

	var then fleet.Fleet
	assert.NilError(t, json.Unmarshal([]byte(p.read("fleet.json")), &then))
	merged := testkit.Must(fleet.Merge(fleet.Options{
		Paths: []string{p.path("report.json")}, Expect: "east", Now: then.Time,
		MaxAge: verified.Expires.Sub(verified.Time),
	}))
	merged.Hosts[0].File = "report.json"
	p.requireWhole("fleet.json", merged)
}

func TestReleasedSuiteStillWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t).withReleased("launcher")
	p.sandvet("gen", "--check").expect(0)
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
	p.sandvet("gen", "--check").expect(0)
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
	assert.NilError(t, module.Go(t.Context(), p.path("program"), nil, "build", "-o", p.path("built"), "."))

	// A later release may print more, since a fixture may gain claims.
	printed := strings.Split(p.finish(p.command(p.path("built"), module.Source())).expect(0).stdout, "\n")
	for line := range strings.SplitSeq(string(testkit.Must(os.ReadFile(released("program", "output.txt")))), "\n") {
		assert.Check(t, is.Contains(printed, line))
	}
}

func TestReleasedFlagsAndInputsAreStillThere(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(released("flags.txt"))))) {
		command, flags, _ := strings.Cut(line, ":")
		help := p.sandvet(append(strings.Fields(command)[1:], "--help")...).expect(0).stdout
		for flag := range strings.FieldsSeq(flags) {
			assert.Check(t, is.Regexp(`(?m)^ +(-\w, )?`+flag+`[ ,]`, help), command)
		}
	}

	old := testkit.Must(document.ReadFile(released("action.yml"), ""))
	current := testkit.Must(document.ReadFile(filepath.Join(module.Source(), "action.yml"), ""))
	for section, kept := range map[string]string{"inputs": "default", "outputs": "value"} {
		for _, entry := range old.Get(section).Fields() {
			now := current.Get(section, entry.Key.Text)
			assert.Check(t, now != nil && now.Get(kept).String() == entry.Value.Get(kept).String(), entry.Key.Text)
		}
	}
}
