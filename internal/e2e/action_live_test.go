//go:build live

package e2e

import (
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/module"
	"github.com/sandvet/sandvet/internal/sys"
	"github.com/sandvet/sandvet/internal/testkit"
)

func goEnv(name string) string {
	return strings.TrimSpace(string(testkit.Must(exec.Command("go", "env", name).Output())))
}

func TestWorkflowsAreClean(t *testing.T) {
	started := newProject(t)
	started.sandvet("init").expect(0)
	started.write(".github/actionlint.yaml", "self-hosted-runner: {labels: [gvisor]}\n")
	for _, p := range []*project{{t: t, dir: module.Source()}, started} {
		workflows := testkit.Must(filepath.Glob(p.path(".github", "workflows", "*.yml")))
		assert.Assert(t, len(workflows) > 0)
		p.finish(p.command(tool("bin", "actionlint"), append([]string{"-config-file", started.path(".github", "actionlint.yaml")}, workflows...)...)).expect(0)
		p.finish(p.command(tool("bin", "zizmor"), append([]string{"--offline", "--persona=pedantic", module.Source() + "/action.yml"}, workflows...)...)).expect(0, "No findings")
	}
}

const workflow = `on: push
jobs:
  sandbox:
    runs-on: self-hosted
    env: {GOCACHE: %q, GOMODCACHE: %q, GOPROXY: "off", GOTOOLCHAIN: local, SANDVET_STATE: %q}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1
      - id: sandvet
        uses: ./
        with: {profile: %q, report-dir: %q}
      - if: always()
        env:
          RESULT: outcome=${{ steps.sandvet.outcome }} status=${{ steps.sandvet.outputs.status }} failed=${{ steps.sandvet.outputs.failed }}.
          LOCK: ${{ steps.sandvet.outputs.lock }}
          SUITE: ${{ steps.sandvet.outputs.suite }}
        run: test -s "$LOCK" && test -s "$SUITE/fixture_smoke_gen_test.go" && echo "$RESULT"
`

func TestActionUnderAct(t *testing.T) {
	p := liveProject(t, debian())
	p.profile(debian(), p.sabotaged(pinned), threads)
	p.write("workflow.yml", fmt.Sprintf(workflow, goEnv("GOCACHE"), goEnv("GOMODCACHE"), p.path("state"), p.path("sandvet.yaml"), p.path("reports")))
	act := func() result {
		home := t.TempDir()
		// act dials a public address whatever its flags say, so it always gets a network with nothing in it.
		return p.finish(p.command("unshare", "--net", "env", "-i", "PATH="+os.Getenv("PATH"), "HOME="+home, "ACT_DISABLE_VERSION_CHECK=1", "DOCKER_HOST=unix:///nonexistent",
			tool("bin", "act"), "push", "-C", module.Source(), "-W", p.path("workflow.yml"), "-P", "self-hosted=-self-hosted", "--no-cache-server", "-s", "GITHUB_TOKEN=not-a-token"))
	}
	act().expect(0, "outcome=success status=admitted failed=.", "--- PASS: TestFixtureSmoke", "resolved just now")
	assert.DeepEqual(t, filesIn(p.path("reports")), []string{"junit.xml", "report.json", "report.sarif"})

	p.write("sabotage", "a writable root")
	act().expect(1, "outcome=failure status=not-admitted failed=write-root", "line=4")
	assert.Check(t, is.Contains(p.read("reports/report.sarif"), `"ruleId": "fixture/write-root"`))
}

// asRunnerUser runs a command as an ordinary user who has sudo, which only a private mount namespace knows about.
// Root's folders are bound where that user can read them, at fixed paths, so that its build cache stays warm.
const asRunnerUser = `set -e
mount --bind "$PROJECT/sudoers" /etc/sudoers
mount -t tmpfs -o mode=755 tmpfs /srv
bind() { mkdir "/srv/$2" && mount --bind "$1" "/srv/$2"; }
bind "$GOMODCACHE" modules; bind "$GOROOT" goroot; bind "$GOCACHE" cache; bind "$GITHUB_ACTION_PATH" source
export GOMODCACHE=/srv/modules GOROOT=/srv/goroot GOCACHE=/srv/cache GITHUB_ACTION_PATH=/srv/source PATH="/srv/goroot/bin:$PATH"
cd "$PROJECT/workspace"
exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"`

func TestActionAsAUserWithSudo(t *testing.T) {
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/agent:1"
	testkit.Push(image, testkit.Image(testkit.Layer(testkit.Entry{Name: "file"})))

	p := liveProject(t, "image: "+image, "runtime: {path: runsc}")
	must(os.CopyFS(p.path("gvisor"), os.DirFS(tool("gvisor-pinned"))))
	buildCache := filepath.Join(tool(), "runner-user-go-build")
	for _, folder := range []string{buildCache, p.path("workspace"), p.path("temp")} {
		must(os.MkdirAll(folder, 0o755))
		must(os.Chown(folder, 65534, 65534))
	}
	p.write("workspace/sandvet.yaml", p.read("sandvet.yaml"))
	must(os.Chown(p.path("workspace", "sandvet.yaml"), 65534, 65534))
	asUser := func(sudoers string, args ...string) *exec.Cmd {
		must(os.WriteFile(p.path("sudoers"), []byte("Defaults !fqdn, env_reset, secure_path=/usr/sbin:/usr/bin:/sbin:/bin\n"+sudoers), 0o440))
		command := p.command("unshare", append([]string{"--mount", "sh", "-c", asRunnerUser, "sh"}, args...)...)
		command.Env = append(command.Env, "PROJECT="+p.dir, "GOMODCACHE="+goEnv("GOMODCACHE"), "GOROOT="+goEnv("GOROOT"),
			"PATH="+p.path("gvisor")+":"+os.Getenv("PATH"), "HOME="+p.path("temp"), "GOCACHE="+buildCache, "RUNNER_TEMP="+p.path("temp"),
			"GITHUB_ACTION_PATH="+module.Source(), "GITHUB_OUTPUT="+p.path("temp", "output"), "GITHUB_STEP_SUMMARY="+p.path("temp", "summary"), "INPUT_REPORT_DIR=reports")
		return command
	}
	step := func(sudoers string) *exec.Cmd { return asUser(sudoers, sandvet, "action") }
	const mayUseSudo = "#65534 ALL=(ALL) NOPASSWD: ALL\n"

	p.finish(step("")).expect(3, "`sudo -n` failed")
	p.finish(step(mayUseSudo)).expect(0, "pulling "+image, "task: admitted")
	for _, folder := range []string{"workspace", "temp"} {
		must(filepath.Walk(p.path(folder), func(path string, info fs.FileInfo, err error) error {
			assert.Check(t, err == nil && sys.InodeOf(info).UID == 65534, path)
			return err
		}))
	}

	// The README's way: root has neither this user's Go on its PATH nor its modules, and still builds the guest.
	p.finish(asUser(mayUseSudo, "sh", "-c", `"$0" gen --source /srv/source && cd sandvet-suite &&
		go test -vet=off -exec "sudo env GOPATH=/nonexistent PATH=$PROJECT/gvisor" -sandvet.live -sandvet.state "$PROJECT/state" -run FixtureWriteRoot`,
		sandvet)).expect(0, "write-root         enforced")

	// The runner signals only the step's own process, which cannot signal root's.
	cancelled := step(mayUseSudo)
	must(cancelled.Start())
	p.await("a sandbox", func() bool { return len(p.processes()) > 0 })
	must(cancelled.Process.Signal(syscall.SIGINT))
	assert.ErrorContains(t, cancelled.Wait(), "exit status 1")
	assert.Check(t, is.Regexp(`status<<\S+\nnot-admitted\n\S+\n$`, p.read("temp/output")))
}
