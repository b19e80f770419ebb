//go:build live

package e2e

import (
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestWorkflowsAreClean(t *testing.T) {
	t.Parallel()
	started := newProject(t)
	started.write("pod.yaml", "{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a}]}}")
	started.sandvet("init", "--from", "pod.yaml").expect(0) // that adds the cluster's job
	started.write(".github/actionlint.yaml", "self-hosted-runner: {labels: [gvisor]}\n")
	hosted := newProject(t)
	hosted.sandvet("init", "--hosted").expect(0)
	both := newProject(t)
	both.sandvet("init", "--hosted", "--from", started.path("pod.yaml")).expect(0)
	for _, p := range []*project{{t: t, dir: module.Source()}, started, hosted, both} {
		workflows := testkit.Must(filepath.Glob(p.path(".github", "workflows", "*.yml")))
		assert.Assert(t, len(workflows) > 0)
		p.finish(p.command(tool("bin", "actionlint"),
			append([]string{"-config-file", started.path(".github", "actionlint.yaml")}, workflows...)...)).expect(0)
		p.finish(p.command(tool("bin", "zizmor"),
			append([]string{"--offline", "--persona=pedantic", module.Source() + "/action.yml"}, workflows...)...)).
			expect(0, "No findings")
	}
}

// act dials a public address whatever its flags say, so it always gets a network with nothing in it.
func (p *project) act(workflow string) result {
	return p.finish(p.command("unshare", "--net", "env", "-i", "PATH="+os.Getenv("PATH"), "HOME="+p.t.TempDir(),
		"ACT_DISABLE_VERSION_CHECK=1", "DOCKER_HOST=unix:///nonexistent",
		tool("bin", "act"), "push", "-C", module.Source(), "-W", p.path(workflow), "-P", "self-hosted=-self-hosted",
		"--no-cache-server", "-s", "GITHUB_TOKEN=not-a-token"))
}

func actionScript() string {
	return testkit.Must(document.ReadFile(module.Source()+"/action.yml", "")).
		Get("runs", "steps").Items[0].Get("run").Text
}

func TestActionAsAUserWithSudo(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/agent:1"
	content := testkit.Image(testkit.Layer(testkit.Entry{Name: "file"}))
	testkit.Push(image, content)

	p := liveProject(t, "image: "+image, "runtime: {path: runsc}")
	p.copyOfGVisor()
	// Each target holds only with the job's variables.
	p.write("workspace/sandvet.yaml", p.read("sandvet.yaml")+
		`    targets: [{file: compose.yaml, live: false}, {command: [sh, -c, 'cat "$JOBS_FILE"'], live: false}]`+"\n")
	pinnedImage := image + "@" + testkit.Must(content.Digest()).String()
	p.write("workspace/compose.yaml", strings.NewReplacer("512m", "${MEM:-8g}", "    environment", "#").
		Replace(fmt.Sprintf(hardenedService, pinnedImage, "runsc")))
	p.finish(p.command("env", "PATH="+p.path("gvisor"), sandvet, "lock", "--profile",
		"workspace/sandvet.yaml")).expect(0)
	p.giveToRunnersUser()
	p.env = append(p.env, "MEM=512m", "JOBS_FILE=compose.yaml")
	asUser := p.asRunnersUser
	step := func(sudoers string) *exec.Cmd { return asUser(sudoers, sandvet, "action") }

	p.finish(step("")).expect(3, "needs root, and sudo failed")
	// This one is action.yml's own script, with a key. Each program that it starts notes what it was given.
	secret := p.newKey()
	for _, program := range []string{"mktemp", "sudo", "env"} {
		spy := "#!/bin/sh\ncat /proc/$$/environ /proc/$$/cmdline /proc/$PPID/cmdline >> " + p.path("temp", "seen") +
			"\nexec /usr/bin/" + program + ` "$@"`
		must(os.WriteFile(p.path("gvisor", program), []byte(spy), 0o755))
	}
	whole := asUser(mayUseSudo, "bash", "-eo", "pipefail", "-c", actionScript())
	whole.Env = append(whole.Env, "INPUT_SIGNING_KEY="+p.read("key.pem"))
	ran := p.finish(whole).expect(0, "pulling "+image, "task: admitted", "sandbox: passed")
	assert.Check(t, strings.Contains(p.read("temp/seen"), "sandvet\x00suite") &&
		!strings.Contains(p.read("temp/seen")+ran.String()+p.read("temp/summary"), secret))
	assert.Check(t, is.DeepEqual(filesIn(p.path("workspace", "reports")), []string{
		"junit.xml", "report.intoto.json", "report.json", "report.sarif",
	}))
	for _, folder := range []string{"workspace", "temp"} {
		must(filepath.Walk(p.path(folder), func(path string, info fs.FileInfo, err error) error {
			assert.Check(t, err == nil && sys.InodeOf(info).UID == 65534, path)
			return err
		}))
	}

	// The runner signals only the step's own process, which cannot signal root's.
	var log strings.Builder
	cancelled := step(mayUseSudo)
	cancelled.Stdout = &log
	must(cancelled.Start())
	p.await("a sandbox", func() bool { return len(p.processes()) > 0 })
	must(cancelled.Process.Signal(syscall.SIGINT))
	assert.ErrorContains(t, cancelled.Wait(), "exit status 1")
	assert.Check(t, is.Regexp(`status<<\S+\nnot-admitted\n\S+\n$`, p.read("temp/output")))
	assert.Check(t, !strings.Contains(log.String(), "pulling"), "root has the image already")
}

const ownTests = `package suite_test

import (
	"os"
	"testing"

	"github.com/sandvet/sandvet/suites"
)

func TestThatPasses(*testing.T) {}

func TestThatSandvetSkips(t *testing.T) {
	suite.Class(t, "task", func(t *testing.T, class *suites.Class) { class.EachPod(t, "pod-host-path", nil) })
}

func TestOnlyInCI(t *testing.T) {
	if os.Getenv("CI") == "" {
		t.Skip()
	} else if os.Geteuid() == 0 {
		t.Fatal("this is root")
	}
}
`

func TestActionWithACommittedSuiteAndAnotherImage(t *testing.T) {
	t.Parallel()
	p := liveProject(t, "runtime: {path: runsc}")
	p.copyOfGVisor()
	p.env = append(p.env, "CI=", "RUNNER_TOOL_CACHE="+p.path("temp", "tools"),
		"PATH="+p.path("gvisor")+":"+os.Getenv("PATH"))
	p.sandvet("lock").expect(0)
	p.sandvet("gen").expect(0)
	p.write("sandvet-suite/own_test.go", ownTests)
	const test = "package suite_test\n\nimport \"testing\"\n\nfunc %s(*testing.T) {}\n"
	p.write("sandvet-suite/tagged_test.go", "//go:build policy\n\n"+fmt.Sprintf(test, "TestTagged"))
	p.write("sandvet-suite/more/more_test.go", fmt.Sprintf(test, "TestBelow"))
	p.finish(p.command("sh", "-c", "cp -r image next && mkdir workspace && mv sandvet* image next workspace")).expect(0)
	p.giveToRunnersUser()
	step := func(variables ...string) result {
		args := slices.Concat([]string{"env"}, variables, []string{sandvet, "action"})
		return p.finish(p.asRunnersUser(mayUseSudo, args...))
	}

	// No input names the suite.
	step("INPUT_MODE=check").expect(1, "show nothing: TestBelow in sandvet-suite/more/more_test.go, TestTagged; ",
		"sandvet: failed")
	step("INPUT_MODE=verify").expect(1, "more_test.go, TestTagged, TestOnlyInCI; ", "sandvet: not-admitted")
	assert.Check(t, !testkit.Must(report.Load(p.path("workspace", "reports", "report.json"))).ShowsAll())
	p.sandvet("status", "--profile", "workspace/sandvet.yaml").expect(1, "TestOnlyInCI", "--clear-failed-test")

	must(os.RemoveAll(p.path("workspace", "sandvet-suite", "more")))
	// With the job's variables and tags they all run, and none as root.
	ran := step("INPUT_IMAGE=oci:next:1", "CI=true", "GOFLAGS=-mod=mod -tags=policy").
		expect(0, "The image that was given resolved", "sandvet: admitted")
	assert.Check(t, !strings.Contains(ran.stdout, "=== RUN"), ran.stdout)
	assert.Check(t, is.Contains(p.read("temp/output"), "oci:next:1@sha256:"))
}

func TestAStepThatCannotStartLeavesNoEarlierReport(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	// With no programs.sh there, the script gets no further than its own first lines.
	p.env = append(p.env, "GITHUB_ACTION_PATH="+p.dir, "RUNNER_TEMP="+p.dir, "INPUT_REPORT_DIR=-my reports")
	all := []string{"junit.xml", "mine.txt", "report.intoto.json", "report.json", "report.sarif"}
	for input, left := range map[string][]string{
		"INPUT_MODE=verify": {"mine.txt"}, "INPUT_MODE=merge": all, "INPUT_EXPECT=east": all,
	} {
		for _, name := range all {
			p.write("-my reports/"+name, "admitted")
		}
		p.finish(p.command("env", input, "bash", "-eo", "pipefail", "-c", actionScript())).expect(127)
		assert.Check(t, is.DeepEqual(filesIn(p.path("-my reports")), left), input)
	}
}
