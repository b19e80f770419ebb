package fix

import (
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const pinned = "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

func weak(name string) string { return read(filepath.Join("testdata/weak", name)) }

func weakFiles() (names []string) {
	for _, entry := range testkit.Must(os.ReadDir("testdata/weak")) {
		names = append(names, entry.Name())
	}
	return names
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	assert.NilError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func problems(result *Result) (rules []string) {
	for _, problem := range result.Report.Problems() {
		rules = append(rules, problem.ID+"/"+problem.Rule)
	}
	return slices.Compact(slices.Sorted(slices.Values(rules)))
}

var comment = regexp.MustCompile(`# .*`)

// fixed applies the edits, and holds them to what is promised of any file.
func fixed(t *testing.T, path string, options Options) *Result {
	t.Helper()
	options.Paths = append(options.Paths, path)
	before := read(path)
	checked := testkit.Must(check.Files(t.Context(), options.Paths, nil, options.Options))
	result := testkit.Must(Plan(t.Context(), options))
	assert.Check(t, is.Equal(read(path), before), "it wrote unasked")
	assert.NilError(t, result.Write())

	again := testkit.Must(Plan(t.Context(), options))
	assert.Check(t, is.Len(again.Files, 0), "a second pass edits\n%s", read(path))
	assert.Check(t, is.DeepEqual(problems(again), problems(result)))
	for _, rule := range problems(result) {
		assert.Check(t, is.Contains(problems(&Result{Report: checked}), rule), "a new finding in\n%s", read(path))
	}
	assert.Check(t, is.DeepEqual(comment.FindAllString(read(path), -1), comment.FindAllString(before, -1)))
	for _, file := range result.Files {
		assert.Check(t, !strings.Contains(file.Diff, "never-print-me"), file.Diff)
	}
	return result
}

// everything names each workload of a file, and lets what is written be changed.
func everything(t *testing.T, path string, options Options) Options {
	options.Replace = true
	for _, subject := range testkit.Must(check.Files(t.Context(), []string{path}, nil, check.Options{})).Subjects {
		options.Search.Workloads = append(options.Search.Workloads, subject.Name)
	}
	return options
}

func TestOnePassLeavesOnlyDecisions(t *testing.T) {
	left := map[string]string{
		"decisions.compose.yaml": "mounts/host-path network/attached secrets/undeclared user/named",
		"decisions.k8s.yaml": "capabilities/defaults mounts/host-path network/attached secrets/token " +
			"secrets/undeclared supervision/unbounded user/named",
		"decisions.sh": "mounts/host-path network/attached network/port runtime/unseen secrets/undeclared user/named",
		"pod.k8s.json": "network/attached", "weak.compose.yaml": "memory/variable",
	}
	for _, name := range weakFiles() {
		t.Run(name, func(t *testing.T) {
			path := write(t, name, weak(name))
			options := Options{Replace: true}
			if name != "decisions.compose.yaml" { // its database stays as it is
				options = everything(t, path, options)
			}
			result := fixed(t, path, options)
			golden.Assert(t, read(path), filepath.Join("fixed", name))
			result.Report.Subjects = slices.DeleteFunc(result.Report.Subjects, func(s verdict.Subject) bool {
				return result.IsLeftAlone(&s)
			})
			assert.Check(t, is.Equal(strings.Join(problems(result), " "), left[name]))
			assert.Check(t, is.Equal(result.Report.Exit == verdict.ExitHeld, left[name] == ""))
		})
	}
}

func TestAClassGivesTheValues(t *testing.T) {
	profile := write(t, "sandvet.yaml", "{version: 1, policy: p, classes: {task: {image: '"+pinned+"', user: '7:8', "+
		"kubernetes: {runtimeClass: runsc}, limits: {cpu: 0.25, memory: 100MiB, hostPids: 600, wall: 9s}, "+
		"writable: [{path: /tmp, kind: tmpfs, size: 3MiB}]}}}")
	options := Options{Options: check.Options{Profile: profile}}
	twoContainers := weak("bare.k8s.yaml") + "    - {name: second, image: '" + pinned + "'}\n"
	for _, each := range [][3]string{
		{"a.yaml", weak("bare.compose.yaml"), `"7:8" 0.25 100m 600 size=3m`},
		{"a.yaml", twoContainers, `runsc "0.125" 50Mi 3Mi /root/termination-log enableServiceLinks`},
		{"a.sh", weak("run.sh"), "--user=7:8 --cpus=0.25 --memory=100m"},
		// What passes with no class is brought down to this one.
		{"a.yaml", read("testdata/fixed/bare.compose.yaml"), "0.25 100m 600 size=3m"},
		{"a.yaml", read("testdata/fixed/bare.k8s.yaml"), `"0.25" 100Mi 3Mi Seconds:.9`},
	} {
		path := write(t, each[0], each[1])
		assert.Check(t, is.Len(problems(fixed(t, path, everything(t, path, options))), 0), read(path))
		for value := range strings.FieldsSeq(each[2]) {
			assert.Check(t, is.Regexp(value, read(path)))
		}
	}
}

// Lines are dropped at random, which gives many layouts that nobody thought of. What no longer reads is passed over.
func TestSeededFilesKeepThePromises(t *testing.T) {
	random, tried := rand.New(rand.NewPCG(19, 0)), 0
	for _, name := range weakFiles() {
		for _, text := range []string{weak(name), read("testdata/fixed/" + name)} {
			for range 8 {
				lines := slices.DeleteFunc(strings.SplitAfter(text, "\n"),
					func(string) bool { return random.IntN(9) == 0 })
				path := write(t, name, strings.Join(lines, ""))
				if checked, err := check.Files(t.Context(), []string{path}, nil, check.Options{}); err == nil &&
					checked.Exit != verdict.ExitBadInput {
					fixed(t, path, Options{})
					fixed(t, path, everything(t, path, Options{}))
					tried++
				}
			}
		}
	}
	assert.Check(t, tried > 80, "only %d could be read", tried)
}

func TestAFileKeepsItsEncodingItsModeAndItsLink(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, spell := range []func(string) string{
		func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string { return "\ufeff" + text },
		func(text string) string { return strings.Replace(text, "\n", "\r\n", 1) },
		func(text string) string { return testkit.Must(utf16.String(text)) },
		func(text string) string { return strings.TrimSuffix(text, "\n") },
	} {
		target := write(t, "real.yaml", spell(weak("bare.compose.yaml")))
		link := filepath.Join(filepath.Dir(target), "compose.yaml")
		assert.NilError(t, os.Symlink(target, link))
		assert.NilError(t, os.Chmod(target, 0o640))
		assert.NilError(t, testkit.Must(Plan(t.Context(), Options{Paths: []string{link}})).Write())
		assert.Check(t, is.Equal(read(target), spell(read("testdata/fixed/bare.compose.yaml"))))
		assert.Check(t, is.Equal(testkit.Must(os.Stat(target)).Mode(), os.FileMode(0o640)))
		assert.Check(t, is.Len(testkit.Must(os.ReadDir(filepath.Dir(target))), 2))
	}
}

func TestAFileThatChangedMeanwhileIsNotWritten(t *testing.T) {
	first, second := write(t, "a.sh", "docker run a\n"), write(t, "b.sh", "docker run b\n")
	result := testkit.Must(Plan(t.Context(), Options{Paths: []string{first, second}}))
	assert.NilError(t, os.WriteFile(second, []byte("mine"), 0o644))
	assert.ErrorContains(t, result.Write(), "changed meanwhile")
	assert.Check(t, read(first) == "docker run a\n" && read(second) == "mine")
}

func TestAnEditThatWouldAddAFindingIsLeftOut(t *testing.T) {
	daemon := write(t, "daemon.json", `{"runtimes": {"runsc": {"path": "runsc", "runtimeArgs": ["--net-raw"]}}}`)
	path := write(t, "compose.yaml", weak("bare.compose.yaml"))
	result := fixed(t, path, Options{Options: check.Options{Context: []string{daemon}}})
	assert.DeepEqual(t, problems(result), []string{"fallback/allowed", "runtime/not-gvisor"})
}

func named(workloads ...string) Options {
	return Options{Options: check.Options{Search: check.Search{Workloads: workloads}}}
}

func TestWhatIsInUseIsKept(t *testing.T) {
	const pod = "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: a}\nspec:\n" +
		"  volumeClaimTemplates: [{metadata: {name: tmp}}]\n  template:\n    metadata: {labels: {app: a}}\n" +
		"    spec: {containers: [{name: a, image: x}]}\n---\n{apiVersion: v1, kind: Service, spec: {selector: {app: " +
		"a}}}\n"
	for name, text := range map[string]string{
		"a.yaml": pod, "a.sh": "docker run --name db x\ndocker network connect backend db\n",
		"compose.yaml": "services:\n  a: {image: x, environment: {URL: 'redis://cache:6379'}}\n  cache: {image: y}\n",
	} {
		path := write(t, name, text)
		assert.Check(t, is.Contains(problems(fixed(t, path, Options{})), "network/attached"))
		assert.Check(t, !regexp.MustCompile(`none|\{name: tmp,`).MatchString(read(path)), read(path))
	}
}

func TestADiffHoldsNoCredential(t *testing.T) {
	const secret = "never-print-me"
	for _, line := range []string{
		"DB_PASSWORD=${DB_PASSWORD:-%s}", "db_password='a %s'", "docker login -u a -p %s", "a --password %s",
		`curl -H "Authorization: Bearer %s"`, `URL="postgres://a:%s@db"`, `a --env="API_KEY=pa$$%s"`,
	} {
		result := fixed(t, write(t, "a.sh", strings.ReplaceAll(line, "%s", secret)+"\ndocker run x\n"), Options{})
		assert.Check(t, result.Files[0].Redacted, line)
	}
	pod := weak("bare.k8s.yaml") + "      env:\n      - name: API_TOKEN\n        value: >-\n          " + secret + "\n"
	assert.Check(t, fixed(t, write(t, "a.yaml", pod+"  hostPID: true\n"), Options{Replace: true}).Files[0].Redacted)
	// With less context it is out of sight, and the diff still applies.
	service := weak("bare.compose.yaml") + "    environment:\n      API_KEY: box\n"
	assert.Check(t, !fixed(t, write(t, "a.yaml", service), Options{}).Files[0].Redacted)
}

func TestOnlyTheChosenWorkloadsChange(t *testing.T) {
	text := "services:\n  box: &box\n    image: x\n  db:\n    <<: *box\n  cache:\n    extends: other\n  other:\n    " +
		"image: y\n"
	for _, name := range []string{"box", "other"} {
		path := write(t, "compose.yaml", text)
		fixed(t, path, named(name))
		assert.Check(t, is.Equal(read(path), text), "an edit to %s would reach another service", name)
	}
	result := fixed(t, write(t, "compose.yaml", text+"  alone: {image: z}\n"), named("other", "alone"))
	assert.Check(t, is.DeepEqual(result.Shared, []string{"other"}))
	assert.Check(t, is.Contains(result.Files[0].Diff, "alone: {image: z, runtime: runsc"))

	path := write(t, "compose.yaml", text)
	assert.Check(t, is.Len(testkit.Must(Plan(t.Context(), Options{Paths: []string{filepath.Dir(path)}})).Files, 0))
	assert.Check(t, is.Len(fixed(t, path, Options{}).Files, 0), "of several in a named file, none is chosen")
	assert.DeepEqual(t, problems(fixed(t, path, named("box", "db", "cache", "other"))), []string{"image/unpinned"})
}

func TestAnAnchorGetsNothingThatWouldClashInAServiceThatMergesIt(t *testing.T) {
	path := write(t, "compose.yaml", "services:\n  a: &a\n    image: x\n    runtime: runsc\n"+
		"  c:\n    <<: *a\n    networks: [default]\n")
	assert.DeepEqual(t, problems(fixed(t, path, Options{})), []string{"image/unpinned", "network/attached"})
	assert.Check(t, strings.Count(read(path), "cap_drop") == 2 && !strings.Contains(read(path), "network_mode"))
}

func TestAnEditGoesWhereComposeTakesIt(t *testing.T) {
	for override, want := range map[string]int{"cap_drop: !reset []": 0, "cap_drop: !override [KILL]": 1} {
		base := write(t, "compose.yaml", weak("bare.compose.yaml"))
		over := write(t, "compose.override.yaml", "services:\n  box:\n    "+override+"\n")
		fixed(t, over, Options{Paths: []string{base}})
		assert.Check(t, strings.Count(read(over), "ALL") == want && !strings.Contains(read(base), "ALL"), override)
	}
}

func TestAnOverrideIsEditedWhereItDecides(t *testing.T) {
	base := write(t, "compose.yaml", weak("bare.compose.yaml"))
	override := write(t, "compose.override.yaml", "services:\n  box:\n    read_only: false\n")
	assert.Check(t, is.Len(problems(fixed(t, override, Options{Paths: []string{base}, Replace: true})), 0))
	assert.Check(t, is.Equal(read(override), "services:\n  box:\n    read_only: true\n"))
}

func TestPin(t *testing.T) {
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	tag, image := registry.Listener.Addr().String()+"/agent:1", testkit.Image(testkit.Layer(testkit.Entry{Name: "a"}))
	testkit.Push(tag, image)
	for _, name := range []string{"bare.compose.yaml", "bare.k8s.yaml", "run.sh", "arguments.json", "test.mk"} {
		path := write(t, name, strings.ReplaceAll(weak(name), pinned, tag))
		assert.Check(t, is.DeepEqual(problems(fixed(t, path, everything(t, path, Options{}))),
			[]string{"image/unpinned"}))
		assert.Check(t, is.Len(problems(fixed(t, path, everything(t, path, Options{Pin: true}))), 0))
		assert.Check(t, is.Equal(strings.Count(read(path), tag+"@"+testkit.Must(image.Digest()).String()), 1))
	}
	_, err := Plan(t.Context(), Options{Paths: []string{write(t, "a.sh", "docker run "+tag+"0")}, Pin: true})
	assert.Check(t, is.Equal(verdict.ExitOf(err), verdict.ExitBadInput), err)
}
