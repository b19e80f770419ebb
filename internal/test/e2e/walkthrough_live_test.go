//go:build live

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// with-mirror COMMAND... is for a command that has a network of its own.
func init() {
	helpers["with-mirror"] = func(args []string) {
		command := exec.Command(args[0], args[1:]...)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		command.Env = append(os.Environ(), release.MirrorVariable+"="+gVisorMirror().URL)
		_ = command.Run() // its status is ours
		os.Exit(command.ProcessState.ExitCode())
	}
}

// gitThatRunsWorkflows has each push start a new runner: act, with a home and a state folder that are empty.
const gitThatRunsWorkflows = `git() {
	[ "$1" = push ] || { command git -c user.name=test -c user.email=test@example.invalid "$@"; return; }
	rm -rf "$PROJECT/home" "$PROJECT"/state/{images,guests,runtimes,receipts} && mkdir "$PROJECT/home"
	env -i PATH="$PATH" HOME="$PROJECT/home" ACT_DISABLE_VERSION_CHECK=1 DOCKER_HOST=unix:///nonexistent \
		"$ACT" push --json -P ubuntu-24.04=-self-hosted --no-cache-server -s GITHUB_TOKEN=not-a-token $STAND_INS \
		--env PROJECT="$PROJECT" --env SANDVET_STATE="$SANDVET_STATE" --env GOPROXY=off --env GOCACHE="$GOCACHE" \
		--env GOMODCACHE="$GOMODCACHE" --env SANDVET_GVISOR_MIRROR="$SANDVET_GVISOR_MIRROR" \
		--env SANDVET_RELEASE_MIRROR=file:///nonexistent --env KUBECONFIG=/nonexistent 2>&1 || echo 'act failed'
}
`

// stepLog returns what the Action's step wrote, of all that act printed.
func stepLog(printed string) (log []string) {
	for line := range strings.Lines(printed) {
		var entry struct {
			Msg, Command string
			StepID       []string
			RawOutput    bool `json:"raw_output"`
		}
		err := json.Unmarshal([]byte(line), &entry)
		isOurs := err == nil && len(entry.StepID) > 0 && entry.StepID[0] == "sandvet"
		// These two are act's own account of the step's files.
		isLogged := entry.Command != "" && entry.Command != "set-output" && entry.Command != "summary"
		if isOurs && (entry.RawOutput || isLogged) {
			log = append(log, strings.TrimSpace(entry.Msg))
		}
	}
	return log
}

func TestTheWalkthrough(t *testing.T) {
	t.Parallel()
	p := liveProject(t, debian())
	page := string(testkit.Must(os.ReadFile(module.Source() + "/docs/walkthrough.md")))
	blocks := regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(page, -1)
	blocks[0][2] = "IMAGE=" + strings.TrimPrefix(debian(), "image: ") + "\n"
	// The last two pushes are not on the page. They go from red to green again, with a committed suite.
	for _, user := range []string{"0", "10001"} {
		blocks = append(blocks, []string{"", "sh", "sed -i 's/user: .*/user: " + user + "/' sandvet.yaml\n" +
			"sandvet gen && git add -A && git commit -qm suite && git push\n"})
	}
	const separator = "=== the next block ==="
	script := gitThatRunsWorkflows
	for _, block := range blocks {
		script += "echo '" + separator + "'\n"
		if block[1] == "sh" {
			script += block[2]
		}
	}
	must(os.Remove(p.path("sandvet.yaml")))
	written := newProject(t)
	written.sandvet("init", "--hosted").expect(0)
	standIns := strings.Join(p.localActions(written.read(".github/workflows/sandvet.yml")), " ")
	p.env = append(p.env, "PROJECT="+p.dir, "ACT="+tool("bin", "act"), "STAND_INS="+standIns,
		"GOCACHE="+goEnv("GOCACHE"), "GOMODCACHE="+goEnv("GOMODCACHE"),
		"PATH="+filepath.Dir(sandvet)+":"+goEnv("GOROOT")+"/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	ran := p.finish(p.command("unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		testkit.Must(os.Executable()), "with-mirror", "bash", "-eo", "pipefail", "-c", script)).expect(0)

	printed := strings.Split(ran.stdout, separator)[1:]
	var pushes []string
	for i, block := range blocks {
		if block[1] == "text" {
			for line := range strings.Lines(block[2]) {
				assert.Assert(t, is.Contains(printed[i-1], strings.TrimSpace(line)))
			}
		} else if strings.Contains(block[2], "git push") {
			pushes = append(pushes, printed[i])
		}
	}
	assert.Assert(t, is.Len(pushes, 4))
	for i, push := range pushes {
		log, isRed := stepLog(push), i%2 == 0
		count := func(text string) int { return strings.Count(strings.Join(log, "\n"), text) }
		t.Logf("%d lines:\n%s", len(log), strings.Join(log, "\n"))
		assert.Check(t, len(log) < 100 && strings.HasPrefix(log[len(log)-1], "sandvet: "))
		assert.Check(t, is.Equal(strings.Contains(push, "act failed"), isRed))
		assert.Check(t, is.Equal(count("building sandvet") == 1, i == 0))
		assert.Check(t, is.Equal(count("No suite was compiled"), 0))
		assert.Check(t, is.Equal(strings.Contains(push, `"arg":"sandvet-suite"`), i >= 2), "the output suite")
		if isRed {
			assert.Check(t, count("::error ") == 1 && count("file=sandvet.yaml,line=8") == 1)
			assert.Check(t, is.Equal(count("| --- FAIL"), 1))
		} else {
			assert.Check(t, count(" enforced ") >= 27 && count("sandvet: admitted") == 1)
		}
	}
	assert.Check(t, is.Equal(p.read("saves"), "saved\n"), "only what is new is saved")
	assert.Check(t, is.Equal(p.read("uploaded"), ""))
}
