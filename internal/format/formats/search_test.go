package formats

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

func filesOf(found *Found) (files []string) {
	for _, workload := range found.Workloads {
		files = append(files, workload.File)
	}
	return files
}

func TestOnlyWhatPlainlyIsALaunchSpecIsBadInput(t *testing.T) {
	for name, text := range map[string]string{
		"tool.json": "/**\n * See: the manual\n */\n{\"image\": 1}", "twice.json": `{"image": 1, "image": 2}`,
		"broken.yaml": "image: [", "binary.json": "image\x00\xff", "large.json": strings.Repeat(" ", document.MaxBytes),
		"values.yaml": "services:\n  a:\n    image: x\n    runtimeClassName: gvisor\n",
		"Cargo.toml":  "binary_name = \"a\"\n", "page.yaml": "title: {{ .Title }}\nimage: a",
		"svc.yaml": "apiVersion: v1\nkind: Service\nmetadata: {{ .Name }}\n", ".gitlab-ci.yml": "include: [a/b.yml]\n",
		"services.yaml": "services:\n  mailer: {class: Mailer}\n", "vars.json": `{"no-new-privileges": true}`,
		"vars.yaml": "no-new-privileges: on\nruntimes: {}\n", "a.py": "os.system('docker run x')",
		"crd.yaml": "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {default: {image: " +
			"x}}}",
		"app.yml":  "services:\n  a: 1\n  a: 2\nsite:\n  image: a.png\n",
		"map.yaml": "{apiVersion: v1, kind: ConfigMap, data: {image: x}}",
	} {
		inFolder(t, name, text, "run.sh", edit(goodRun, "--security-opt=no-new-privileges", ""))
		assert.Check(t, is.Equal(fates(t, Read(Request{Paths: []string{"."}})), "1:no-new-privileges"), name)
	}
	for name, text := range map[string]string{
		"compose.yaml": "a: [", "pod.yaml": goodPod + "a: [", "stack.yml": goodCompose + "a: [", "daemon.json": "{",
		"config.json": goodOCI[:100], "runsc.toml": "[runsc_config]\na = ", "latin.yaml": goodPod + "# \xe9",
	} {
		inFolder(t, name, text)
		assert.Check(t, is.Contains(problemsOf(Read(Request{Paths: []string{"."}})), name))
	}
	// These are right as they are, and are not all of a launch.
	checkScripts(t, "pod.yaml", [][2]string{
		{edit(goodPod, pinned, "{{ .Values.image }}"), "16:unread"},
		{edit(goodPod, "cpu: 1", "cpu: '${CPU}'"), "18:unread"},
		{edit(goodPod, "image: "+pinned, ""), "1:unread"},
	}...)
	checkScripts(t, "pod.yaml.j2", [2]string{"{% if a %}\n" + goodPod, "1:unread"})
	checkScripts(t, "compose.debug.yaml", [2]string{"services: {box: {privileged: true}}", "1:unread"})
}

func TestANamedFileIsCalledWhatItIs(t *testing.T) {
	for name, each := range map[string][2]string{
		"a.py": {"import os\nos.system('docker run x')\n", "this is Python"},
		"tool": {"#!/usr/bin/env python3\nprint(1)\n", "this is Python"},
		"a.go": {"package main\n", "sandvet audit"}, "Dockerfile": {"FROM x\n", "this is a Dockerfile"},
		"a.toml": {"a = 1\n", "this is TOML"}, "a.json": {"// a\n{}", "JSON with comments"},
		"a.md": {"# Title\n\nIt's: a: b\n", "this is Markdown"}, "a.sh": {"echo '{{ .A }}: ['\n", "no command in it"},
		"values.yaml": {"services: {a: {image: x, resources: {}}}", "values of a Helm chart"},
	} {
		inFolder(t, name, each[0])
		assert.Check(t, is.Contains(problemsOf(Read(Request{Paths: []string{name}})), each[1]))
	}
	inFolder(t, "a.py", "runtime = 'runsc'", "b.ts", "// gVisor", "c.go", "package c")
	assert.DeepEqual(t, Read(Request{Paths: []string{"."}}).Search.Sources, []string{"b.ts"})
}

func TestGitignoreHidesNothingThatIsTracked(t *testing.T) {
	inFolder(t, ".gitignore", "# built\n/out/\n*.local.sh\n", "a/.gitignore", "!kept.local.sh\nb.sh\n",
		"out/x.sh", goodRun, "out/deep/tracked.sh", goodRun, "out/deep/y.sh", goodRun, "a/out/z.sh", goodRun,
		"a/my.local.sh", goodRun, "a/kept.local.sh", goodRun, "a/b.sh", goodRun, "b.sh", goodRun)
	assert.DeepEqual(t, filesOf(Read(Request{Paths: []string{"."}})), []string{"a/kept.local.sh", "a/out/z.sh", "b.sh"})

	git(t, "init", "-q")
	git(t, "add", "-f", "out/deep/tracked.sh", "a/b.sh")
	found := Read(Request{Paths: []string{"."}})
	assert.DeepEqual(t, filesOf(found),
		[]string{"a/b.sh", "a/kept.local.sh", "a/out/z.sh", "b.sh", "out/deep/tracked.sh"})
	assert.Check(t, is.Equal(found.Search.Ignored, 3))
	assert.DeepEqual(t, filesOf(Read(Request{Paths: []string{"a"}})),
		[]string{"a/b.sh", "a/kept.local.sh", "a/out/z.sh"})
	assert.Check(t, is.Len(filesOf(Read(Request{Paths: []string{"out", "a/my.local.sh"}})), 4))

	assert.NilError(t, os.WriteFile(".git/index", []byte("damaged"), 0o644))
	assert.Check(t, is.Len(filesOf(Read(Request{Paths: []string{"."}})), 8))
}

func TestGitignoreHidesNothingThatGitOrComposeWouldRead(t *testing.T) {
	inFolder(t, ".gitignore", "deploy/**\n!deploy/a.sh\n*.override.yaml\n", "deploy/a.sh", goodRun, "deploy/b.sh",
		goodRun,
		"compose.yaml", goodCompose, "compose.override.yaml", "services: {box: {privileged: true}}",
		"inner/.gitignore", "*.sh", "inner/c.sh", goodRun, "inner/d.sh", goodRun)
	git(t, "-C", "inner", "init", "-q")
	git(t, "-C", "inner", "add", "-f", "c.sh")
	found := Read(Request{Paths: []string{"."}})
	assert.DeepEqual(t, filesOf(found), []string{"deploy/a.sh", "inner/c.sh", "compose.yaml"})
	assert.Check(t, is.Equal(objections(found.Workloads[2].Subject(nil)), "capabilities seccomp"))
}

func git(t *testing.T, args ...string) {
	output, err := exec.Command("git", args...).CombinedOutput()
	assert.NilError(t, err, "%s", output)
}

func TestExclude(t *testing.T) {
	inFolder(t, "r/a/x.sh", goodRun, "r/a/b/y.sh", goodRun, "r/z.sh", goodRun)
	for pattern, want := range map[string]string{
		"a": "r/z.sh", "a/**": "r/z.sh", "./r/a/": "r/z.sh", "[xy].sh": "r/z.sh", "**/b/*": "r/a/x.sh r/z.sh",
		"a/*.sh": "r/a/b/y.sh r/z.sh",
	} {
		found := Read(Request{Paths: []string{"r"}, Exclude: []string{pattern}})
		assert.Check(t, is.Equal(strings.Join(filesOf(found), " "), want), pattern)
		assert.Check(t, len(found.Search.Excluded) > 0)
	}
	assert.Check(t, is.ErrorContains(ValidatePattern("[a"), "not a pattern"))
}

func TestChartsAndOverlays(t *testing.T) {
	bare := edit(goodPod, denyAll, "")
	check := func(want string, render func([]string, string) ([]byte, error), files ...string) {
		t.Helper()
		inFolder(t, files...)
		var got []string
		found := Read(Request{Paths: []string{"r"}, Render: render})
		for i, fate := range strings.Split(fates(t, found), ", ")[:len(found.Workloads)] {
			got = append(got, found.Workloads[i].File+strings.TrimLeft(fate, "0123456789"))
		}
		assert.Check(t, is.Equal(strings.Join(got, " "), want))
	}
	chart := []string{
		"r/c/Chart.yaml", "name: c", "r/c/values.yaml", "services: {a: {image: x}}", "r/c/templates/pod.yaml",
		"{{ if .A }}\n" + bare, "r/c/charts/sub/Chart.yaml", "name: sub", "r/c/try.sh", goodRun,
		"r/lib/Chart.yaml", "type: library",
	}
	check("r/c/Chart.yaml:unread r/c/try.sh:pass", nil, chart...)
	check("<helm template r/c>:pass r/c/try.sh:pass", func([]string, string) ([]byte, error) {
		return []byte(goodPod), nil
	}, chart...)
	for _, failure := range []func([]string, string) ([]byte, error){
		func([]string, string) ([]byte, error) { return nil, verdict.BadUsage("it failed", "see why") },
		func([]string, string) ([]byte, error) { return []byte("a: ["), nil },
	} {
		check("r/c/Chart.yaml:unread r/c/try.sh:pass", failure, chart...)
	}

	// A plain list brings its files in, wherever they are.
	check("r/pod.manifest:pass", nil, "r/kustomization.yaml", "resources: [pod.manifest, ../policy.yaml]\npatches: []",
		"r/pod.manifest", bare, "policy.yaml", denyAll)
	for _, changes := range []string{"namespace: b", "patches: [{path: patch.yaml}]", "images: [{name: a}]", "a: ["} {
		want := "r/k/kustomization.yaml:unread r/pod.yaml:network"
		if changes == "a: [" { // nothing is known of what it takes
			want = "r/k/kustomization.yaml:unread r/pod.yaml:pass"
		}
		check(want, nil, "r/pod.yaml", bare, "r/k/policy.yaml", denyAll,
			"r/k/kustomization.yaml", "resources: [policy.yaml]\n"+changes)
	}
	// What one overlay or its base has is not there for a Pod of another.
	check("r/pod.yaml:network", func([]string, string) ([]byte, error) { return []byte(denyAll), nil },
		"r/pod.yaml", bare, "r/base/policy.yaml", denyAll, "r/base/kustomization.yaml", "resources: [policy.yaml]",
		"r/prod/kustomization.yaml", "resources: [../base]\ncomponents: [../part]",
		"r/part/kustomization.yaml", "kind: Component\nnamespace: a")
}

func TestALongStreamIsReadInParts(t *testing.T) {
	var stream strings.Builder
	padding := "# " + strings.Repeat("x", 20_000) + "\n"
	const pods = 450
	for i := range pods {
		stream.WriteString("---\n" + padding + strings.ReplaceAll(goodPod, "box", fmt.Sprint("box-", i)))
	}
	assert.Assert(t, stream.Len() > document.MaxBytes)
	lines := strings.Count(stream.String(), "\n")
	found := readStream(stream.String() + "---\n" + podWith("hostPID: true"))
	assert.Assert(t, is.Equal(problemsOf(found), ""))
	assert.Assert(t, is.Len(found.Workloads, pods+1))
	last := found.Workloads[pods].Subject(nil)
	assert.Check(t, is.Equal(objections(last), "namespaces"))
	assert.Check(t, is.Equal(last.Line, lines+2))
	assert.Check(t, is.Contains(problemsOf(readStream(stream.String()+"---\na: b: c\n")),
		fmt.Sprint(":", lines+2, ":")))

	// Each of these is within a document's limit, and together they are not.
	bomb := "---\n" + padding + padding + padding + padding +
		strings.Join(strings.SplitAfter(aliasBomb(), "\n")[:5], "")
	assert.Check(t, is.Equal(problemsOf(readStream(goodPod+bomb)), ""))
	heavy := strings.Replace(bomb, "[x,", "["+strings.Repeat("x", 2000)+",", 1)
	assert.Check(t, is.Contains(problemsOf(readStream(goodPod+strings.Repeat(heavy, 20))), "expands to over"))
}
