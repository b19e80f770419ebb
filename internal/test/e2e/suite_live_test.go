//go:build live

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

const saysWhoItIs = `//go:build mine

package suite_test

import (
	"os"
	"testing"

	"github.com/sandvet/sandvet/suites"
)

func TestOwn(t *testing.T) {
	t.Logf("uid %d, and MINE is %q", os.Geteuid(), os.Getenv("MINE"))
	if os.Getenv("MINE") == "fail" {
		t.Fail()
	}
	suite.Class(t, "task", func(t *testing.T, class *suites.Class) {
		class.Try(t, "user", []string{"/guest", "fingerprint"}, func(t *testing.T, restricted, _ suites.Outcome) {
			t.Logf("it ended with %d, and printed something: %t", restricted.Exit, restricted.Stdout != "")
		})
	})
}
`

func TestOnlySandvetIsRoot(t *testing.T) {
	t.Parallel()
	p := liveProject(t, runtimeOf(pinned))
	p.edit("sandvet.yaml", runsc(pinned), p.copyOfGVisor())
	p.sandvet("lock").expect(0)
	p.sandvet("gen").expect(0)
	p.write("sandvet-suite/own_test.go", saysWhoItIs)
	p.finish(p.command("sh", "-c", "mkdir workspace && mv sandvet* image workspace")).expect(0)
	p.giveToRunnersUser()
	// sandvet is on this user's PATH, and not on the one that sudo sets.
	asUser := func(sudoers, line string) *exec.Cmd {
		const start = `export PATH="$0:$PATH" TMPDIR="$RUNNER_TEMP" && cd sandvet-suite && `
		return p.asRunnersUser(sudoers, "sh", "-c", start+line, filepath.Dir(sandvet))
	}
	const goTest, built = "go test -vet=off -tags mine ", `exec "$RUNNER_TEMP/suite.test" -sandvet.live `
	status := func() result { return p.sandvet("status", "--profile", "workspace/sandvet.yaml") }

	p.finish(asUser(mayUseSudo, "MINE=kept "+goTest+"-v -sandvet.live -sandvet.report=../report.json")).expect(0,
		`uid 65534, and MINE is "kept"`, "it ended with 0, and printed something: true",
		"\n--- PASS: TestFixtureMemoryHog", "memory-hog         enforced")
	assert.Check(t, is.Contains(p.read("workspace/report.json"), `"status": "admitted"`))
	assert.Equal(t, p.finish(p.command("find", "workspace", "temp", "!", "-uid", "65534")).expect(0).stdout, "")
	status().expect(0)

	const allAsRoot = `-v -exec sudo -sandvet.live -sandvet.state "$SANDVET_STATE" -run 'Own|WriteRoot'`
	p.finish(asUser(mayUseSudo, goTest+allAsRoot)).expect(0, "uid 0,", "write-root         enforced")

	p.finish(asUser("", goTest+`-c -o "$RUNNER_TEMP/suite.test" && `+built)).expect(3, "needs root, and sudo failed")

	// Whichever way the tests end, root cleans up, and the receipt stands.
	for signal, says := range map[syscall.Signal]string{
		syscall.SIGINT: "interrupted, and cleaned up", syscall.SIGKILL: "",
	} {
		var said strings.Builder
		command := asUser(mayUseSudo, built)
		command.Stderr = &said
		must(command.Start())
		p.await("a sandbox", func() bool { return len(p.processes()) > 0 })
		must(command.Process.Signal(signal))
		assert.Check(t, is.ErrorContains(command.Wait(), ""))
		assert.Check(t, is.Contains(said.String(), says))
		p.await("the clean-up", func() bool {
			runs, _ := os.ReadDir(p.path("state", "runs"))
			downloads, _ := filepath.Glob(p.path("temp", "sandvet-*"))
			return len(runs)+len(downloads) == 0 || signal == syscall.SIGINT // that one has waited
		})
		p.requireNothingLeft()
		status().expect(0)
	}

	p.finish(asUser(mayUseSudo, "MINE=fail "+built+"-test.run=Own")).expect(1, "--- FAIL: TestOwn")
	status().expect(1, "TestOwn")
}
