package formats

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func summary(found *Found) (lines []string) {
	for _, workload := range found.Workloads {
		lines = append(lines, strings.TrimSpace(workload.Name+" "+objections(workload.Subject(nil))))
	}
	return lines
}

func TestComposeMergesAsComposeWould(t *testing.T) {
	base, override := edit(goodCompose, "    runtime: runsc\n", ""), "services: {box: {runtime: runsc}}"
	inFolder(t, "compose.yaml", base, "compose.override.yaml", override, "compose.debug.yaml",
		"services:\n  box:\n    cap_drop: !reset []\n    runtime: runsc\n")
	assert.DeepEqual(t, summary(Read(Request{Paths: []string{"compose.yaml", "compose.override.yaml"}})),
		[]string{"box"})
	assert.DeepEqual(t, summary(Read(Request{Paths: []string{"."}})), []string{"box", "box capabilities"})
	alone := Read(Request{Paths: []string{"compose.yaml"}})
	assert.DeepEqual(t, summary(alone), []string{"box", "box runtime fallback"})
	assert.Check(t, is.Equal(alone.Workloads[1].Variant, "by itself"))
	assert.Check(t, is.Contains(problemsOf(Read(Request{Paths: []string{"compose.override.yaml"}})),
		"only a part of a project"))

	inFolder(t, "lib/base.yaml", composeWith("privileged: true"), "lib/more.yaml",
		edit(goodCompose, "box", "included", ": runsc", ": $RT"), ".env", "USER_ID=0\n",
		"compose.yaml", `include: [lib/more.yaml]
x-root: &root {user: "${USER_ID}:7"}
services:
  extended: {extends: {file: lib/base.yaml, service: box}}
  anchored: {<<: *root, profiles: [debug], extends: extended, privileged: false}
`)
	found := Read(Request{Paths: []string{"compose.yaml"}})
	assert.Assert(t, is.Equal(problemsOf(found), ""))
	assert.DeepEqual(t, summary(found), []string{
		"included runtime? fallback", "extended capabilities seccomp", "anchored user",
	})
	assert.Check(t, is.Equal(found.Workloads[1].Subject(nil).Controls[4].Findings[0].String(), "lib/base.yaml:15:17"))
}

func TestFoldersSayWhatWasCheckedAndSkipped(t *testing.T) {
	inFolder(t, "a/pod.yml", edit(goodPod, denyAll, ""), "b/policy.yaml", denyAll, "b/daemon.json",
		daemonWith(`{"path": "runc"}`)[0], "c/run.sh", goodRun,
		"c/broken.yaml", "a: [", "c/compose.yaml", "a: [", "c/empty.yaml", "", "package.json", `{"name": "x"}`,
		"tsconfig.json", "// comment",
		".git/x.yaml", "a: [", "notes.txt", "a: [",
		"sandvet.yaml", "{version: 1, policy: p, classes: {c: {image: x, targets: [{command: [touch, ran]}]}}}")
	assert.NilError(t, os.Symlink(".", "loop"))
	found := Read(Request{Paths: []string{".", "c/run.sh"}})
	assert.DeepEqual(t, summary(found), []string{"Pod/box", "agent runtime"})
	var fates []string
	for _, input := range found.Inputs {
		fate := input.File + " " + input.Format
		if input.Skipped != "" {
			fate += "skipped"
		}
		if input.Problem != nil {
			fate += "problem"
		}
		fates = append(fates, fate)
	}
	assert.DeepEqual(t, fates, []string{
		"a/pod.yml kubernetes", "b/daemon.json daemon-settings", "b/policy.yaml kubernetes", "c/broken.yaml skipped",
		"c/compose.yaml problem",
		"c/empty.yaml skipped", "c/run.sh docker-run",
		"loop skipped", "notes.txt skipped", "package.json skipped", "sandvet.yaml sandvetskipped",
		"tsconfig.json skipped",
	})
	assert.Check(t, is.Len(found.Own, 0))
}

func TestSpellingsChangeNothing(t *testing.T) {
	result := func(text string) string {
		found := readStream(text)
		assert.Assert(t, is.Equal(problemsOf(found), ""), text)
		return string(testkit.Must(document.JSON(found.Workloads[0].Subject(smallClass))))
	}
	numbers := regexp.MustCompile(`(: )(\d+)([,}\n])`)
	withoutColumns := regexp.MustCompile(`"column": \d+`)
	for kind, good := range goodFiles {
		text := edit(good, coreEdits["root-user"][kind]...)
		for _, variant := range []string{
			strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text,
			testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
			testkit.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
		} {
			assert.Check(t, is.Equal(result(variant), result(text)), kind)
		}
		variants := []string{numbers.ReplaceAllString(text, `$1"$2"$3`)}
		for _, size := range []string{"768m", "768Mi", "805306368"} {
			if kind == format.Inspect {
				size = `"` + size + `"`
			}
			if kind != format.OCI {
				variants = append(variants, regexp.MustCompile(`768m|768Mi|805306368`).ReplaceAllString(text, size))
			}
		}
		for _, variant := range variants {
			assert.Check(t, is.Equal(withoutColumns.ReplaceAllString(result(variant), ""),
				withoutColumns.ReplaceAllString(result(text), "")), variant)
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for level := '1'; level <= '9'; level++ {
		text += "a" + string(level) + ": &a" + string(level) + " [" + strings.Repeat("*a"+string(level-1)+", ", 9) +
			"]\n"
	}
	return text
}

var refusals = [][2]string{
	{"", "the file is empty"},
	{"# nothing\n---\n", "the file is empty"},
	{"just words", "not a launch spec"},
	{
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {template: {spec: " +
			"{runtimeClassName: gvisor}}}}", "only a patch",
	},
	{edit(goodPod, "image: "+pinned, ""), "only a patch"},
	{edit(goodPod, pinned, "{{ .Values.image }}"), "Helm template"},
	{edit(goodPod, pinned, `"{{ .Values.image }}"`), "Helm template"},
	{"{{- if .Values.enabled }}\n" + goodPod + "{{- end }}\n", "Helm template"},
	{podWith("hostPID: " + secret), "true or false"},
	{podWith("runtimeClassName: runc"), "given twice"},
	{edit(goodPod, "768Mi", "1e999999999"), "a quantity"},
	{edit(goodPod, "runAsUser: 7,", "runAsUser: 7, <<: {runAsUser: 0},"), "parsers disagree"},
	{containerWith("env: [{name: A, value: *" + secret + "}]"), "this alias has no anchor"},
	{containerWith("env: [{name: A, value: 'x' " + secret + "}]"), "not valid YAML"},
	{edit(goodOCI, `"readonly": true`, `"readonly": true, "Readonly": false`), `did you mean "readonly"`},
	{edit(goodOCI, `"readonly": true`, `"readonly": true, "readonly": false`), "given twice"},
	{composeWith("privileged: [true]"), "wrong form"},
	{composeWith("environment: " + secret), "wrong form"},
	{composeWith("extends: {file: /dev/zero, service: x}"), "cannot be read"},
	{edit(goodCompose, "768m", secret), "a size, such as 768m"},
	{runWith("--privleged"), `did you mean "privileged"`},
	{runWith("-e 'A=" + secret), "not a valid shell command"},
	{runWith("-e A=1 PASSWORD=" + secret), "put -e before it"},
	{goodCompose + "include: ['${UNSET:-/dev/zero}']", "cannot be read"},
	{"docker run --rm", "names no image"},
	{"a: &a [*a]", "refers to itself"},
	{aliasBomb(), "expands to over 500000 values"},
	{strings.Repeat("[", 200_000), "limit of 100 levels"},
	{strings.Repeat("- ", 200_000), "limit of 100 levels"},
	{strings.Repeat("{a: ", 200) + strings.Repeat("}", 200), "limit of 100 levels"},
	{"a: [" + strings.Repeat("1,", 500_000) + "1]", "over 500000 values"},
	{"binary_name = " + strings.Repeat("[", 200), "limit of 100 levels"},
	{"[runsc_config]\n" + strings.Repeat("a.", 60) + "a = {" + strings.Repeat("a.", 60), "limit of 100 levels"},
	{"binary_name = 1\n['" + strings.Repeat("a", 5000) + "']", "a table's name is past the limit"},
	{"[runsc_config]\n" + strings.Repeat("#", 300_000), "size limit for TOML is 256 KiB"},
	{strings.Repeat("#", document.MaxBytes), "size limit is 8 MiB"},
	{goodRun + strings.Repeat("(", 300_000), "size limit is 256 KiB"},
	{goodRun + strings.Repeat("$(", 100_000), "not a valid shell command"},
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, each := range refusals {
		found := readStream(each[0])
		assert.Check(t, is.Contains(problemsOf(found), each[1]), each[0][:min(len(each[0]), 900)])
		assert.Check(t, !strings.Contains(problemsOf(found), secret), problemsOf(found))
	}
}

func TestVariablesCannotExpandPastTheLimit(t *testing.T) {
	doubled := func(times int) string { return "A=xxxxxxxx\n" + strings.Repeat("A=$A${A}\n", times) }
	for variables, file := range map[string]string{
		doubled(60): goodCompose, doubled(10): composeWith("command: " + strings.Repeat("$A", 2000)),
		`a="xx"` + strings.Repeat(` a="$a$a"`, 60): goodCompose,
	} {
		inFolder(t, ".env", variables, "compose.yaml", file)
		assert.Check(t, is.Contains(problemsOf(Read(Request{Paths: []string{"compose.yaml"}})), "size limit of 8 MiB"))
	}
	inFolder(t, ".env", strings.Repeat("OPTIONS=\"$OPTIONS -Dx=y\"\n", 100), "compose.yaml", goodCompose)
	assert.Check(t, is.Equal(problemsOf(Read(Request{Paths: []string{"compose.yaml"}})), ""))
}

// FuzzRead reaches every reader, since the format is told from the content.
func FuzzRead(f *testing.F) {
	for _, good := range goodFiles {
		f.Add(good)
	}
	for _, seed := range []string{
		runtimeClass("gvisor", "runc") + goodPod, daemonWith(`{"path": "x"}`)[0] + goodInspect, "[runsc_config]\na = 1",
		`["docker", "run", "-itm1", "x"]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found := readStream(text)
		assert.Assert(t, is.Len(found.Inputs, 1))
		for _, workload := range found.Workloads {
			for _, control := range workload.Subject(smallClass).Controls {
				assert.Assert(t, (control.Result == "pass") == (len(control.Findings) == 0))
			}
		}
	})
}

func FuzzCommandLine(f *testing.F) {
	f.Add("-itm1g -e A=b --mount 'type=tmpfs,\"dst=/a,b\"' -v C:\\\\x:/y --tmpfs /t:size=1 --")
	f.Fuzz(func(t *testing.T, flags string) {
		// Whatever comes later, a host path that was mounted first stays mounted.
		for _, workload := range readStream("docker run -v /:/host " + flags + " image").Workloads {
			if workload.Line == 1 && workload.Column == 1 && workload.Format == format.DockerRun {
				assert.Assert(t, is.Contains(objections(workload.Subject(nil)), "mounts sockets"))
			}
		}
	})
}
