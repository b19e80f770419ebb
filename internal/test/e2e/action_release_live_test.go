//go:build live

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// makeRelease does what the manual tells a maintainer to, and then what the release workflow does.
const makeRelease = `
mkdir checkout
(cd "$SOURCE" && git ls-files -z | tar --null -T - -cf -) | tar -C checkout --no-same-owner -xf -
cd checkout
git init -q
commit() { git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm "$1"; }
commit work
PIN=1 VERSION=v0.1.0 .ci/dist ../unused "$PLATFORM"
commit release
GITHUB_REPOSITORY=a-team/fork VERSION=v0.1.0 .ci/dist ../releases/v0.1.0 "$PLATFORM"
`

const mayUseSudo = "#65534 ALL=(ALL) NOPASSWD: ALL\n"

// withReleasedAction puts the commit of a release in the folder "checkout", and serves its archive and gVisor. What it
// returns runs action.yml's script in the folder "workspace", as a user with sudo and no Go.
func (p *project) withReleasedAction() (step func(inputs ...string) result) {
	p.write("gitconfig", "[safe]\n\tdirectory = *\n")
	build := p.command("bash", "-eo", "pipefail", "-c", makeRelease)
	build.Env = append(build.Env, "SOURCE="+module.Source(), "PLATFORM=linux/"+runtime.GOARCH,
		"GIT_CONFIG_GLOBAL="+p.path("gitconfig"))
	p.finish(build).expect(0)
	releases, gVisor := httptest.NewServer(http.FileServer(http.Dir(p.path("releases")))), gVisorMirror()
	p.t.Cleanup(releases.Close)
	p.t.Cleanup(gVisor.Close)
	p.env = append(p.env, "SANDVET_RELEASE_MIRROR="+releases.URL, release.MirrorVariable+"="+gVisor.URL,
		"RUNNER_TOOL_CACHE="+p.path("temp", "tools"))
	// A host may have a Go of its own in /usr/bin.
	p.write("programs/.keep", "")
	for _, program := range testkit.Must(filepath.Glob("/usr/bin/*")) {
		if name := filepath.Base(program); name != "go" {
			must(os.Symlink(program, p.path("programs", name)))
		}
	}
	return func(inputs ...string) result {
		p.t.Helper()
		args := append([]string{"env", "-u", "GOROOT", "PATH=" + p.path("programs"),
			"GITHUB_ACTION_PATH=" + p.path("checkout")}, inputs...)
		return p.finish(p.asRunnersUser(mayUseSudo, append(args, "bash", "-eo", "pipefail", "-c", actionScript())...))
	}
}

func TestTheActionFromARelease(t *testing.T) {
	t.Parallel()
	p := liveProject(t, "runtime: {release: "+packedRelease+"}")
	step := p.withReleasedAction()
	t.Run("cluster init", func(t *testing.T) { clusterInitFromARelease(t, p.path("releases")) })
	p.sandvet("lock").expect(0)
	p.sandvet("gen").expect(0)
	p.finish(p.command("sh", "-c", "mkdir workspace && mv sandvet* image workspace")).expect(0)
	p.giveToRunnersUser()

	ran := step("INPUT_POOL=east").expect(0, "fetching the release v0.1.0", "fetching gVisor",
		"::notice::No suite was compiled", "sandvet: admitted (task")
	assert.Check(t, is.Equal(strings.Count(ran.stdout, "fetching gVisor"), 1), "root downloads nothing")
	assert.Check(t, strings.Count(ran.stdout, "\n") < 100, ran.stdout)
	assert.Check(t, is.Contains(p.read("temp/summary"), "No suite was compiled"))
	assert.Check(t, is.Contains(p.read("workspace/reports/report.json"), `"sandvet": "v0.1.0"`))
	ran = step("INPUT_MODE=merge", "INPUT_EXPECT=east", "INPUT_MATCH_PROFILE=true").expect(0, "sandvet: admitted")
	assert.Check(t, !strings.Contains(ran.stdout, "fetching"), ran.stdout)
	// Nothing else would run a user's own tests.
	step("INPUT_SUITE=sandvet-suite").expect(3, "no Go that can build the suite", "sandvet: not-admitted")
	p.write("workspace/sandvet-suite/own_test.go", "package suite_test\nfunc TestOwn(t *testing.T) {}")
	step().expect(3, "no Go that can build the suite")
	must(os.Remove(p.path("workspace/sandvet-suite/own_test.go")))

	// A Go that cannot get its modules is as good as none.
	check := "INPUT_MODE=check"
	step(check, "PATH=/srv/goroot/bin:"+p.path("programs"), "GOMODCACHE="+p.path("temp", "no-modules")).
		expect(0, "No suite was compiled", "sandvet: passed")

	// A cache cannot vouch for itself, where the Action has a pin.
	cache := p.path("temp", "tools", "sandvet", runtime.GOOS+"-"+runtime.GOARCH)
	assert.Check(t, is.DeepEqual(testkit.Must(filepath.Glob(cache+"/../*")), []string{cache}), "nothing is shared")
	cached := testkit.Must(filepath.Glob(cache + "/programs/*"))[0]
	must(os.WriteFile(cached+"/sandvet", []byte("#!/bin/sh\necho swapped\n"), 0o755))
	p.finish(p.command("sh", "-c", `cd "$0" && sha256sum sandvet* >SHA256SUMS`, cached)).expect(0)
	step(check).expect(0, "damaged", "fetching the release", "sandvet: passed")

	// The archive says which repository and commit it is, so `init` names one that needs no Go.
	p.finish(p.command("sh", "-c", "mkdir new && tar -xf releases/*/*.tar.gz && cd new && ../*-linux-*/sandvet init")).
		expect(0)
	commit := p.finish(p.command("git", "-C", "checkout", "rev-parse", "HEAD")).expect(0).stdout
	assert.Check(t, is.Contains(p.read("new/.github/workflows/sandvet.yml"), "uses: a-team/fork@"+commit))
	assert.Check(t, !strings.Contains(p.read("new/.github/workflows/sandvet-nightly.yml"), "setup-go"))

	refused := func(text string, inputs ...string) {
		t.Helper()
		must(os.RemoveAll(p.path("temp", "tools")))
		ran := step(append(inputs, check)...).expect(3, text)
		assert.Check(t, !strings.Contains(ran.stdout, "swapped"))
		assert.Check(t, strings.HasSuffix(p.read("temp/output"), "\nstatus=failed\n"))
		assert.Check(t, is.Len(testkit.Must(filepath.Glob(cache+"/*/*")), 0))
	}
	archive := testkit.Must(filepath.Glob(p.path("releases", "*", "*.tar.gz")))[0]
	p.finish(p.command("sh", "-c", `cd ./*-linux-* && printf '#!/bin/sh\necho swapped\n' >sandvet &&
		tar -C .. -czf "$0" "${PWD##*/}/sandvet" "${PWD##*/}/sandvet-guest"`, archive)).expect(0)
	refused("does not hold the programs that this commit of the Action pins")
	must(os.WriteFile(archive, []byte("<html>Sign in</html>"), 0o644))
	refused("does not hold the programs")
	must(os.Remove(archive))
	refused("cannot be fetched, and this runner has no Go")

	// A later commit still has the file of pins, and must not run the release in place of its own source.
	p.write("checkout/fixtures/later.go", "package fixtures\n")
	refused("::this runner has no Go")
	p.finish(p.command("sh", "-c", "go build -C checkout -o ../later/ ./cmd/sandvet && cd later && ./sandvet init")).
		expect(0)
	assert.Check(t, is.Contains(p.read("later/.github/workflows/sandvet.yml"), "setup-go"))
	p.edit("checkout/go.mod", "go "+module.GoVersion, "go 1.999.0")
	refused("which needs 1.999; add actions/setup-go", "GOTOOLCHAIN=local",
		"PATH=/srv/goroot/bin:"+p.path("programs"))
}
