package fix

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const sandboxPod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: {app: a}}\nspec:\n" +
	"  runtimeClassName: gvisor\n  containers:\n    - name: a\n      image: x\n"

func sandboxService(lines ...string) string {
	return "services:\n  box:\n    image: x\n    runtime: runsc\n    " + strings.Join(lines, "\n    ") + "\n"
}

func TestAWrittenValueIsListedAndChangedOnlyOnRequest(t *testing.T) {
	for written, text := range map[string]string{
		"pids_limit: -1": sandboxService("pids_limit: -1"), "pid: host": sandboxService("pid: host"),
		"cap_add: [KILL]": sandboxService("cap_add: [KILL]"), "user: root": sandboxService("user: root"),
		"seccomp=unconfined": "docker run --security-opt seccomp=unconfined x\n", "-u 0": "docker run -u 0 x\n",
		"Escalation: true": sandboxPod + "      securityContext: {allowPrivilegeEscalation: true}\n",
		"hostPID: true":    sandboxPod + "  hostPID: true\n",
	} {
		path := write(t, "launch", text)
		assert.Check(t, len(fixed(t, path, Options{}).Kept) > 0, written)
		assert.Check(t, is.Contains(read(path), written))
		assert.Check(t, is.Len(fixed(t, path, Options{Replace: true}).Kept, 0))
		assert.Check(t, !strings.Contains(read(path), written), read(path))
	}
}

func TestAServiceIsLeftUnlessItIsNamedAndReplaced(t *testing.T) {
	for text, why := range map[string]string{
		sandboxService("volumes: [data:/data]") + "volumes: {data: {}}\n":     "it keeps data",
		sandboxService("volumes: ['./db:/var/lib/mysql']"):                    "it keeps data",
		sandboxService("ports: ['80:80']"):                                    "it serves",
		sandboxService("init: true") + "  b: {image: y, depends_on: [box]}\n": "it serves",
		"docker run --name box --runtime=runsc -v data:/data x\n":             "it keeps data",
		strings.Replace(sandboxPod, "name: a,", "name: box,", 1) +
			"  volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]\n": "it keeps data",
		strings.Replace(sandboxPod, "name: a,", "name: box,", 1) +
			"---\n{apiVersion: v1, kind: Service, spec: {selector: {app: a}}}\n": "it serves",
	} {
		path, options := write(t, "launch", text), named("box")
		for _, each := range []Options{{}, {Replace: true}, options} {
			result := fixed(t, path, each)
			assert.Assert(t, read(path) == text && len(result.Services) == 1, text)
			assert.Check(t, is.Equal(result.Services[0].Why, why))
		}
		options.Replace = true
		assert.Check(t, is.Len(fixed(t, path, options).Files, 1), text)
	}
}

func TestNothingIsAddedThatTheTaskCouldNotWorkWith(t *testing.T) {
	for line, never := range map[string]string{
		"cap_add: [NET_ADMIN]": "user:|read_only|network_mode|cap_drop", "volumes: ['./out:/out']": "user:|cap_drop",
		"environment: {URL: 'https://a.example'}": "network_mode", "env_file: keys.env": "network_mode",
	} {
		path := write(t, "compose.yaml", sandboxService(line))
		fixed(t, path, Options{})
		assert.Check(t, is.Contains(read(path), "pids_limit"))
		assert.Check(t, !is.Regexp(never, read(path))().Success(), read(path))
	}
}

func TestWhatAnotherComposeFileAddsToIsNotBroken(t *testing.T) {
	const extends = "services: {w: {extends: {file: compose.yaml, service: box}, networks: [default]}}"
	for _, each := range []struct {
		files    []string
		named    string
		networks int
	}{
		{[]string{"compose.override.yaml", "services: {box: {tty: true}}", "compose.b.yaml",
			"services: {box: {init: true}}"}, "", 1},
		{[]string{"compose.b.yaml", "services: {box: {networks: [default]}}"}, "compose.yaml", 0},
		{[]string{"compose.b.yaml", extends}, "compose.yaml", 0}, {[]string{"compose.b.yaml", extends}, "", 0},
	} {
		dir := filepath.Dir(write(t, "compose.yaml", sandboxService("hostname: a")))
		for file := range slices.Chunk(each.files, 2) {
			assert.NilError(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o644))
		}
		result := testkit.Must(Plan(t.Context(), Options{Paths: []string{filepath.Join(dir, each.named)}}))
		assert.Assert(t, is.Len(result.Files, 1), each.files)
		assert.Check(t, is.Equal(strings.Count(result.Files[0].Diff, "security_opt"), 1), result.Files[0].Diff)
		assert.Check(t, is.Equal(strings.Count(result.Files[0].Diff, "network_mode"), each.networks), each.files)
	}
}

func TestAnUnquotedValueGetsItsQuotes(t *testing.T) {
	path := write(t, "a.sh", "docker run --name job-$1 -l=${A} x\n")
	fixed(t, path, Options{})
	assert.Check(t, is.Contains(read(path), `--name "job-$1" "-l=${A}"`))
}

func TestAFileThatCannotBeReplacedIsRefused(t *testing.T) {
	for problem, spoil := range map[string]func(path string) error{
		"read-only":  func(path string) error { return os.Chmod(path, 0o444) },
		"hard links": func(path string) error { return os.Link(path, path+".copy") },
	} {
		first, second := write(t, "a.sh", "docker run a\n"), write(t, "b.sh", "docker run b\n")
		assert.NilError(t, spoil(second))
		assert.ErrorContains(t, testkit.Must(Plan(t.Context(), Options{Paths: []string{first, second}})).Write(),
			problem)
		assert.Check(t, is.Equal(read(first)+read(second), "docker run a\ndocker run b\n"))
	}
}

func TestAScriptIsNotEditedPastItsLimit(t *testing.T) {
	path := write(t, "a.sh", "docker run x\n#"+strings.Repeat(" ", document.MaxCodeBytes-20))
	_, err := Plan(t.Context(), Options{Paths: []string{path}})
	assert.ErrorContains(t, err, "past the limit")
}

func TestNoLinkIsFollowedOutOfTheFolder(t *testing.T) {
	outside, folder := write(t, "pod.yaml", sandboxPod), t.TempDir()
	link := filepath.Join(folder, "pod.yaml")
	assert.NilError(t, os.Symlink(outside, link))
	for _, path := range []string{folder, link} {
		result := testkit.Must(Plan(t.Context(), Options{Paths: []string{path}}))
		assert.NilError(t, result.Write())
		assert.Check(t, is.DeepEqual(result.Outside, []string{link}))
		assert.Check(t, is.Equal(read(outside), sandboxPod))
	}
}

// By $PWD, which is a link here, ../work/pod.yaml looks as if it were in the working folder.
func TestNoLinkIsFollowedOutOfAFolderThatWasReachedThroughALink(t *testing.T) {
	top, shortcut := t.TempDir(), filepath.Join(t.TempDir(), "work")
	folder, outside := filepath.Join(top, "project"), filepath.Join(top, "work", "pod.yaml")
	assert.NilError(t, os.Mkdir(folder, 0o755))
	assert.NilError(t, os.Rename(filepath.Dir(write(t, "pod.yaml", sandboxPod)), filepath.Dir(outside)))
	assert.NilError(t, os.Symlink("../work/pod.yaml", filepath.Join(folder, "pod.yaml")))
	assert.NilError(t, os.Symlink(folder, shortcut))
	t.Chdir(shortcut)
	result := testkit.Must(Plan(t.Context(), Options{Paths: []string{"."}}))
	assert.NilError(t, result.Write())
	assert.Check(t, is.DeepEqual(result.Outside, []string{"pod.yaml"}))
	assert.Check(t, is.Equal(read(outside), sandboxPod))
}
