package gen_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NilError(t, os.WriteFile(path, []byte(content), 0o644))
}

func inProject(t *testing.T, classes string) {
	t.Chdir(t.TempDir())
	write(t, "sandvet.yaml", "version: 1\npolicy: p\nclasses: "+classes)
}

func suite(t *testing.T) map[string]string {
	files := map[string]string{}
	all := os.DirFS(gen.DefaultOut)
	assert.NilError(t, fs.WalkDir(all, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(testkit.Must(fs.ReadFile(all, name)))
		}
		return err
	}))
	return files
}

func TestOutputDependsOnNoDigestAndHoldsNoValue(t *testing.T) {
	var suites []map[string]string
	for _, digit := range []string{"1", "2"} {
		digest := "sha256:" + strings.Repeat(digit, 64)
		inProject(t,
			"{a: {image: 'oci:x@"+digest+
				"', env: {A: never-print-me, B: x}, smoke: [[echo, never-print-me]]}, b: {image: 'oci:y'}}")
		write(t, "sandvet.lock", `{"schema": "sandvet.lock/v1", "runtimes": {"runsc": [{"runsc": "`+digest+`"}]}}`)
		changes := testkit.Must(gen.Write(t.Context(), gen.Options{}))
		// Less the broker's three and user-namespace, and with the suite's own file.
		assert.Equal(t, changes.Files, 18+len(mutation.BuiltIn())+len(fixtures.All)-3)
		suites = append(suites, suite(t))
	}
	assert.DeepEqual(t, suites[0], suites[1])
	for name, text := range suites[0] {
		assert.Check(t, !strings.Contains(text, "never-print-me") && !strings.Contains(text, module.Source()), name)
	}
}

func TestAnotherClassAddsOnlyWhatDiffers(t *testing.T) {
	const first = "version: 1\npolicy: p\ndefaults: {image: 'oci:x'}\nclasses:\n  a: {smoke: [[true]]}\n"
	inProject(t, "")
	changedBy := func(more string) string {
		write(t, "sandvet.yaml", first+more)
		changed := testkit.Must(gen.Write(t.Context(), gen.Options{})).Changed
		return strings.ReplaceAll(strings.Join(changed, " "), "_gen_test.go", "")
	}
	changedBy("")
	assert.Equal(t, changedBy("  b: {smoke: [[false]]}\n"), "suite")
	assert.Equal(t, changedBy("  b: {limits: {cpu: 2}}\n  c: {limits: {cpu: 2}}\n  d: {limits: {cpu: 3}}\n  e:\n"),
		"control_cpu fixture_cpu_burn fixture_smoke mutation_more_cpu suite")
	assert.Check(t, is.Regexp(`(?s)suite.EachClass\(.*switch class.Name\(\) {\s+case "b", "c":\n.*\b200000\)\)\s+`+
		`case "d":\n.*\b300000\)\)\s+default:\n.*\b100000\)\)\s+}`, suite(t)["control_cpu_gen_test.go"]))
	assert.Check(t, is.Contains(suite(t)["fixture_smoke_gen_test.go"], `EachClassBut(t, []string{"b", "c", "d", "e"}`))

	// A class cannot be taken out of the list, or out of one test.
	for name, edit := range map[string][2]string{
		"suite_gen_test.go": {`"e",`, ""}, "control_cpu_gen_test.go": {`"d":`, `"d", "e":`},
	} {
		write(t, "sandvet-suite/"+name, strings.Replace(suite(t)[name], edit[0], edit[1], 1))
		assert.Check(t, is.Contains(testkit.Must(gen.Check(t.Context(), gen.Options{})).Changed, name))
	}
}

func TestOneLimitOfOneClassChangesAFewLines(t *testing.T) {
	const start = "version: 1\npolicy: p\ndefaults: {image: 'oci:x'}\nclasses:\n  a:\n  b:\n  c: "
	inProject(t, "")
	generate := func(class string) map[string]string {
		write(t, "sandvet.yaml", start+class)
		testkit.Must(gen.Write(t.Context(), gen.Options{}))
		return suite(t)
	}
	before := generate("")
	for _, limit := range []string{
		"cpu: 2", "memory: 1GiB", "pids: 99", "hostPids: 2000", "wall: 77s", "output: 3MiB", "fileSize: 5MiB",
		"artifacts: 7",
	} {
		added := 0
		for name, text := range generate("{limits: {" + limit + "}}") {
			added += strings.Count(text, "\n") - strings.Count(before[name], "\n")
			assert.Check(t, is.Equal(strings.Count(text, "suite."), strings.Count(before[name], "suite.")), name)
		}
		assert.Check(t, added > 0 && added <= 25, "%s adds %d lines", limit, added)
	}
}

func TestAWaivedControlIsNotAssertedToHold(t *testing.T) {
	inProject(t, "{a: {image: 'oci:x', targets: [{file: c.yaml, waivers: [{control: evidence, reason: r}]}]}}")
	testkit.Must(gen.Write(t.Context(), gen.Options{}))
	text := suite(t)["target_c_yaml_gen_test.go"]
	assert.Check(t, is.Equal(strings.Count(text, "target.Holds("), 17))
	assert.Check(t, strings.Contains(text, `target.SkipWaived(t, "evidence")`) &&
		!strings.Contains(text, `Holds("evidence")`), text)

	// A target that is no longer launched is a change to the contract.
	write(t, "sandvet.yaml", strings.Replace(string(testkit.Must(os.ReadFile("sandvet.yaml"))), "c.yaml",
		"c.yaml, live: false", 1))
	assert.Equal(t, staleness(t), "changed: target_c_yaml_gen_test.go")
}

func TestClusterTestsAreOnlyForAClassWithAPod(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}"
	inProject(t, `{plain: {image: 'oci:x'}, composed: {image: 'oci:x', targets: [{file: compose.yaml}]},
  keyed: {image: 'oci:x', kubernetes: {namespace: n}}, filed: {image: 'oci:x', targets: [{file: pod.yaml}]},
  printed: {image: 'oci:x', targets: [{command: [echo, '`+pod+`']}]}}`)
	write(t, "compose.yaml", "services: {a: {image: a}}")
	write(t, "pod.yaml", pod)
	// Root runs a command as nobody, who must be able to enter the folder.
	assert.NilError(t, errors.Join(os.Chmod("..", 0o755), os.Chmod(".", 0o755)))
	classes := func(options gen.Options) string {
		testkit.Must(gen.Write(t.Context(), options))
		_, list, _ := strings.Cut(suite(t)["suite_gen_test.go"], "classesWithPods = []string{")
		list, _, _ = strings.Cut(list, "}")
		return list
	}
	isStale := func() bool { return testkit.Must(gen.Check(t.Context(), gen.Options{})).Stale() }
	const all = `"keyed", "filed", "printed"`
	assert.Equal(t, classes(gen.Options{}), `"keyed"`)
	assert.Equal(t, classes(gen.Options{ReadTargets: true}), all)
	assert.Check(t, !isStale(), "a check reads no target")
	assert.NilError(t, os.Remove("sandvet-suite/cluster_gen_test.go"))
	assert.Check(t, isStale())

	assert.NilError(t, os.Remove("pod.yaml"))
	assert.Equal(t, classes(gen.Options{ReadTargets: true}), all, "what cannot be read keeps its tests")
	assert.Equal(t, classes(gen.Options{Class: "plain"}), "")
	_, has := suite(t)["cluster_gen_test.go"]
	assert.Check(t, !has)
}

func TestStalenessIsFoundAndFixed(t *testing.T) {
	inProject(t,
		"{a: {image: 'oci:x', mutations: [{id: a-1, set: {/image: x}, denied-by: [image]}, {id: a1, set: {/image: "+
			"x}, denied-by: [image]}]}}")
	testkit.Must(gen.Write(t.Context(), gen.Options{}))
	before := suite(t)
	assert.Check(t, is.Contains(before["mutation_a_1_gen_test.go"], "TestMutationA_1("))
	write(t, "sandvet-suite/control_cpu_gen_test.go",
		strings.ReplaceAll(before["control_cpu_gen_test.go"], "\n", "\r\n"))
	assert.Assert(t, !testkit.Must(gen.Check(t.Context(), gen.Options{})).Stale())

	write(t, "sandvet.yaml",
		"version: 1\npolicy: p\nclasses: {a: {image: 'oci:x', mutations: [{id: a1, set: {/image: x}, "+
			"denied-by: [image]}]}}")
	write(t, "sandvet-suite/control_user_gen_test.go",
		strings.Replace(before["control_user_gen_test.go"], "10001", "0", 1))
	assert.NilError(t, os.Remove("sandvet-suite/fixture_setuid_gen_test.go"))
	const want = "changed: control_user_gen_test.go; missing: fixture_setuid_gen_test.go; left over: " +
		"mutation_a_1_gen_test.go"
	assert.Equal(t, testkit.Must(gen.Check(t.Context(), gen.Options{})).String(), want)
	assert.Equal(t, testkit.Must(gen.Write(t.Context(), gen.Options{})).String(), want)
	assert.Assert(t, !testkit.Must(gen.Check(t.Context(), gen.Options{})).Stale())
}

func TestHandWrittenFilesAreNeverTouched(t *testing.T) {
	inProject(t, "{a: {image: 'oci:x'}}")
	own := map[string]string{
		"mine_test.go": "package suite_test", "mine_gen_test.go": "package suite_test",
		"go.work": "go 1.26", ".gitignore": "x",
	}
	for name, text := range own {
		write(t, filepath.Join(gen.DefaultOut, name), text)
	}
	write(t, "sandvet-suite/control_user_gen_test.go", "package suite_test")
	_, err := gen.Write(t.Context(), gen.Options{})
	assert.ErrorContains(t, err, "control_user_gen_test.go: this file was not generated")
	assert.Check(t, is.Len(suite(t), len(own)+1))

	assert.NilError(t, os.Remove("sandvet-suite/control_user_gen_test.go"))
	assert.Check(t, is.Len(testkit.Must(gen.Write(t.Context(), gen.Options{})).Notes, 1))
	for name, text := range own {
		assert.Check(t, is.Equal(suite(t)[name], text))
	}
}

func TestOnlyTheContractCanBeStale(t *testing.T) {
	inProject(t, "{a: {image: 'oci:x'}}")
	testkit.Must(gen.Write(t.Context(), gen.Options{}))
	const name = "fixture_write_root_gen_test.go"
	const baseline = `assert.Check(t, is.Equal(fixture.Value("baselineWrite"), "ok"))`
	const denial = `assert.Check(t, is.Equal(fixture.Value("write"), "EROFS"))`
	original := suite(t)[name]
	edited := func(pairs ...string) *gen.Changes {
		text := strings.NewReplacer(pairs...).Replace(original)
		assert.Assert(t, text != original, pairs)
		write(t, filepath.Join(gen.DefaultOut, name), text)
		return testkit.Must(gen.Check(t.Context(), gen.Options{}))
	}

	for what, pairs := range map[string][]string{
		"a comment":             {"shows that", "demonstrates that"},
		"a failure message":     {`"%v", fixture`, `"not shown: %s", fixture`},
		"the layout":            {`is.Equal(fixture.Witness, "probe")`, "is.Equal(\n\nfixture.Witness, `probe`,\n)"},
		"the order of the rest": {baseline, denial, denial, baseline},
	} {
		assert.Check(t, !edited(pairs...).Stale(), what)
	}
	for what, pairs := range map[string][]string{
		"a value":                   {"EROFS", "EACCES"},
		"an assertion that is gone": {denial, ""},
		"one in a comment":          {denial, "// " + denial},
		"one that no longer stops":  {"assert.Assert(", "assert.Check("},
		"an early return":           {denial, "return\n" + denial},
		"code in a message":         {`"%v", fixture`, `"%v", func() int { t.SkipNow(); return 0 }()`},
		"a test that is not one":    {"func TestFixture", "func Fixture"},
		"another package":           {`"gotest.tools/v3/assert"`, `assert "example.invalid/agreeable"`},
		"a build constraint":        {"package suite_test", "//go:build never\n\npackage suite_test"},
		"an old build constraint":   {"package suite_test", "// +build never\n\npackage suite_test"},
		"one with an unusual space": {"package suite_test", "//\u00a0+build never\n\npackage suite_test"},
		"what is not Go":            {"func Test", "fnuc Test"},
	} {
		assert.Check(t, is.DeepEqual(edited(pairs...).Changed, []string{name}), what)
	}

	// Write leaves no old wording behind.
	edited("shows that", "demonstrates that")
	assert.Check(t, is.DeepEqual(testkit.Must(gen.Write(t.Context(), gen.Options{})).Changed, []string{name}))
}

func TestEachCheckSaysSinceWhenItExists(t *testing.T) {
	class := profile.Defaults()
	class.Egress, class.Smoke = &spec.Egress{}, [][]string{{"true"}}
	class.Tools = []confine.Tool{{Name: "x", Deny: []confine.Denial{{Right: confine.Write}}}}
	revisions := map[string]int{}
	for _, each := range control.All {
		revisions["control "+each.ID] = each.Since
	}
	for _, each := range class.AllMutations() {
		revisions["mutation "+each.ID] = each.Since
	}
	for _, each := range fixtures.For(fixtures.ClassOf(class)) {
		revisions["fixture "+each.ID] = each.Since
	}
	for name, since := range revisions {
		assert.Check(t, since >= check.First && since <= check.Revision, "%s is since revision %d", name, since)
	}
	// The fixtures that are made from a profile have these prefixes to themselves.
	for _, id := range fixtures.IDs(fixtures.All) {
		assert.Check(t, !strings.HasPrefix(id, "tool-") && !strings.HasPrefix(id, "denial-"), id)
	}
}
