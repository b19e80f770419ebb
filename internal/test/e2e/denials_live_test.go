//go:build live

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// agentRoot has Debian's git and bubblewrap, go-landlock's wrapper, and a copy of cat that is setuid root.
func agentRoot() v1.Image {
	root := tool("debian-agent", "rootfs.tar")
	cat := testkit.Must(exec.Command("tar", "-xOf", root, "./usr/bin/cat").Output())
	return testkit.Image(static.NewLayer(testkit.Must(os.ReadFile(root)), types.OCIUncompressedLayer),
		testkit.Layer(testkit.Entry{Name: "opt/cat", Content: string(cat), Mode: 0o4755}))
}

var agentImage = sync.OnceValue(func() string {
	dir := filepath.Join(shared, "agent")
	testkit.WriteLayout(dir, "1", agentRoot())
	return "image: oci:" + dir + ":1"
})

// outcome is what one fixture must come to.
type outcome struct {
	id      string
	verdict verdict.Verdict
	says    string
}

// requireOutcomes verifies just those fixtures.
func (p *project) requireOutcomes(wanted []outcome, flags ...string) *report.Report {
	p.t.Helper()
	var ids []string
	for _, each := range wanted {
		ids = append(ids, each.id)
	}
	verified, _ := p.verify(append(flags, "--only", strings.Join(ids, ","))...)
	for _, each := range wanted {
		got := fixture(verified, each.id)
		assert.Check(p.t, got.Verdict == each.verdict && strings.Contains(got.Message+"; "+got.Fix, each.says),
			"%s is %s: %s; %s", got.ID, got.Verdict, got.Message, got.Fix)
	}
	return verified
}

// addBind is a command that adds a bind mount to the OCI config that is named after it.
func addBind(source, destination string) string {
	const command = `sed -i 's|"mounts":\[|&{"destination":%q,"type":"bind","source":%q,"options":["bind"]},|'`
	return fmt.Sprintf(command, destination, source)
}

func TestDenials(t *testing.T) {
	t.Parallel()
	var lines []string
	var wanted []outcome
	for _, each := range []struct {
		outcome
		settings string
	}{
		{outcome{"user", verdict.Enforced, "exited 1"}, "run: [cat, /etc/shadow], expect: {stderr: Permission denied}"},
		{outcome{"capabilities", verdict.Enforced, ""}, "run: [cat, /etc/shadow]"},
		{outcome{"no-new-privileges", verdict.Enforced, ""}, "run: [/opt/cat, /etc/shadow]"},
		{outcome{"seccomp", verdict.Enforced, ""}, "run: [unshare, --user, 'true']"},
		{outcome{"rootfs", verdict.Enforced, ""}, "run: [touch, /var/tmp/a], expect: {stderr: Read-only}"},
		{outcome{"memory", verdict.Enforced, "oom"}, "run: [dd, if=/dev/zero, of=/dev/null, bs=130M, count=1]"},
		{
			outcome{"pids", verdict.Enforced, ""},
			"run: [sh, -c, 'for i in $(seq 40); do sleep 9 & done'], expect: {stderr: Cannot fork}",
		},
		{outcome{"file-size", verdict.Enforced, ""}, "run: [truncate, -s, 40M, a], expect: {exit: 153}"},
		{outcome{"typo", verdict.Inconclusive, "No such file"}, "run: [cat, /etc/shadwo], lift: user"},
		{outcome{"no-program", verdict.Inconclusive, "not a program"}, "run: [cta, /etc/shadow], lift: user"},
		{outcome{"other-lift", verdict.Inconclusive, "`lift` names"}, "run: [cat, /etc/shadow], lift: rootfs"},
		{outcome{"allowed", verdict.NoEffect, "exits 0"}, "run: [cat, /etc/passwd], lift: user"},
		{outcome{"floods", verdict.Inconclusive, "cut off (output)"}, "run: ['yes'], lift: user"},
		{outcome{"unstarted", verdict.Inconclusive, "give its whole path"}, "run: ['true'], lift: 'tool:bare'"},
		{outcome{"tool", verdict.Enforced, ""}, "run: [touch, a], lift: 'tool:linter'"},
		{outcome{"no-wrapper", verdict.Inconclusive, "did not start the command"},
			"run: ['true'], lift: 'tool:broken'"},
	} {
		if !strings.Contains(each.settings, "lift:") {
			each.settings += ", lift: " + each.id
		}
		lines = append(lines, fmt.Sprintf("{id: %s, %s}", each.id, each.settings))
		wanted = append(wanted, outcome{"denial-" + each.id, each.verdict, each.says})
	}
	p := liveProject(t, agentImage(), runtimeOf(pinned), "limits: {memory: 128MiB, pids: 32}",
		"tools: {linter: {deny: [write]}, broken: {deny: [write], wrapper: ['false']}, "+
			"bare: {deny: [write], wrapper: [env, -i]}}",
		"denials: ["+strings.Join(lines, ", ")+"]")
	verified := p.requireOutcomes(wanted)
	assert.Check(t, !strings.Contains(verified.Text(false), "shadwo"), "the report holds an argument")

	p.profile(agentImage(), runtimeOf(pinned), "limits: {wall: 1s}",
		"denials: [{id: a, run: [sleep, 600], lift: user}]")
	p.requireOutcomes([]outcome{{"denial-a", verdict.Inconclusive, "cut off (timeout)"}})

	// This runtime is honest until it is asked to run the image's code as root.
	const turncoat = `#!/bin/sh
config=$(echo "$*" | sed -n 's/.* --bundle \([^ ]*\).*/\1/p')/config.json
if grep -qs '"uid":0' "$config" && grep -q '"touch"' "$config"; then
	%s
fi
exec %s "$@"
`
	for trick, says := range map[string]string{
		`for arg; do shift
		case $arg in --oci-seccomp|--network=*|--panic-log=*) ;; *) set -- "$@" "$arg" ;; esac; done
		exec ` + testkit.Must(runtimes.Runc()) + ` "$@"`: "not a pinned file",
		addBind(p.path("host"), "/root") + ` "$config"`: "/root",
	} {
		p.write("host/canary", "")
		p.write("runsc", fmt.Sprintf(turncoat, trick, runsc(pinned)))
		p.profile(agentImage(), fmt.Sprintf("runtime: {path: ./runsc, files: [%q]}", runsc(pinned)),
			"denials: [{id: a, run: [touch, /root/reached], lift: user}]")
		p.requireOutcomes([]outcome{{"denial-a", verdict.Inconclusive, says}})
		assert.Check(t, is.Len(testkit.Must(os.ReadDir(p.path("host"))), 1))
	}
}

// The example goes through its committed suite, which has a test of its own too.
func TestTheCodingAgentExample(t *testing.T) {
	t.Parallel()
	p := liveProject(t, agentImage())
	must(os.Remove(p.path("sandvet.yaml")))
	must(os.CopyFS(p.dir, os.DirFS(module.Source()+"/suites/coding-agent")))
	p.edit("sandvet.yaml", "image: registry.example/coding-agent:2.0", agentImage())
	p.env = append(p.env, "PATH="+tool("gvisor-pinned")+":"+os.Getenv("PATH"))
	p.sandvet("lock").expect(0)
	p.sandvet("gen").expect(0)
	p.goTest("-v", "-sandvet.live").expect(0, "coding-agent: admitted", "loosened   userNamespaces",
		"--- PASS: TestFixtureUserNamespace", "--- PASS: TestFixtureDenialNoShadow",
		"--- PASS: TestFixtureToolShellWrite", "--- PASS: TestTheLinterWritesOnlyToTmp", "compatibility, not a denial",
		"these still hold: write-root, filesystem-escape",
		"--- PASS: TestFixtureCheckpointRestore/coding-agent") // the suite only skips this one if it does not hold

	p.write("job/.env", "SECRET=never-print-me")
	p.write("job/main.py", "")
	p.finish(p.command("git", "init", "-q", "job")).expect(0)
	const script = `git status --short; echo > /dev/null && echo quiet; cat .env; rm main.py
		touch /tmp/a && echo scratch`
	asTool := func(name string) result {
		return p.sandvet("run", "coding-agent", "--tool", name, "--in", "job", "--record", "record.json", "--",
			"sh", "-c", script)
	}
	linted := asTool("linter").expect(0, "?? main.py", "quiet", "Read-only file system", "scratch")
	assert.Check(t, !strings.Contains(linted.String(), "never-print-me"))
	assert.Check(t, p.record("record.json").UserNamespaces)
	asTool("shell").expect(1, "?? main.py", "quiet", "never-print-me", "'main.py': Read-only", "'/tmp/a': Read-only")
	p.sandvet("run", "coding-agent", "--tool", "linter", "--", "true").expect(0)

	p.edit("sandvet.yaml", "Permission denied", "denied")
	p.sandvet("run", "coding-agent", "--", "true").expect(125, "stale-receipt")
	p.sandvet("gen", "--check").expect(1, "fixture_denial_no_shadow")
}

func TestAnOlderGVisorLosesALimitInAUserNamespace(t *testing.T) {
	t.Parallel()
	p := liveProject(t, runtimeOf(of2024), "userNamespaces: true")
	p.requireOutcomes([]outcome{{"user-namespace", verdict.NoEffect, "in a user namespace, forking past the limit"}})
}
