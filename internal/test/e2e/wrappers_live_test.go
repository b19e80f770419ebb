//go:build live

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/shlex"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const bubblewrap = "bwrap --ro-bind / / --dev /dev --unshare-all --"

// hostMechanismsForWrappers leaves out a Landlock that does not cover truncate.
func (u asUser) hostMechanismsForWrappers() map[string]verdict.Verdict {
	has := u.hostMechanisms()
	if abi, _ := mechanism.LandlockABI(); abi < mechanism.LandlockTruncateABI {
		delete(has, "landlock")
	}
	return has
}

// `make wrappers` prints the manual's table with this.
func TestTableOfWrappers(t *testing.T) {
	t.Parallel()
	p, host := liveProject(t, agentImage()), newVictims(t, 4242).hostMechanismsForWrappers()
	manual := string(testkit.Must(os.ReadFile(module.Source() + "/docs/results.md")))
	table := "| Wrapper | `userNamespaces` | runc | 2022 | 2024 | 2026 |\n" + strings.Repeat("| --- ", 6) + "|\n"
	for _, each := range []struct {
		wrapper        string
		userNamespaces bool
		// needs is what this kernel must have for the runc column to be the manual's.
		needs string
	}{
		{bubblewrap, true, "mount-namespace"}, {bubblewrap, false, "seccomp"},
		{"landlock-restrict -ro / --", false, "landlock"}, {"landlock-restrict -3 -strict -ro / --", false, "landlock"},
	} {
		p.profile(agentImage(), fmt.Sprint("userNamespaces: ", each.userNamespaces))
		row := fmt.Sprintf("| `%s` | %v |", each.wrapper, each.userNamespaces)
		var onGVisor string
		ran := p.sandvet("survey", "--format", "json", "--wrapper", each.wrapper, "--runtime", "runc",
			"--runtime", runsc(of2022), "--runtime", runsc(of2024), "--runtime", runsc(pinned))
		exit := 0
		for i, subject := range ran.report().Subjects {
			found := verdictsOf(subject)
			cell := fmt.Sprintf(" %s, %s |", found["wrapper-write"], found["wrapper-network"])
			row += cell
			if !strings.Contains(cell, string(verdict.Enforced)) {
				exit = 1
			}
			if i > 0 {
				onGVisor += cell
			}
		}
		ran.expect(exit)
		table += row + "\n"
		want := onGVisor + "\n"
		if host[each.needs] == verdict.Enforced {
			want = row
		}
		assert.Check(t, strings.Contains(manual, want), "docs/results.md lacks: %s", row)
	}
	t.Log("\n" + table)
}

func toolWith(name, settings, wrapper string) string {
	return fmt.Sprintf("%s: {%s, wrapper: ['%s']}", name, settings,
		strings.Join(testkit.Must(shlex.Split(wrapper)), "', '"))
}

func inShell(script string) string { return "sh -c '" + script + "' sh" }

func TestWhatAWrapperDenies(t *testing.T) {
	t.Parallel()
	const write, readOnly = "deny: [write]", "bwrap --ro-bind / / --unshare-all "
	const read = "denyRead: [/workspace/keys/]"
	var tools []string
	var wanted []outcome
	for _, each := range []struct {
		outcome
		settings, wrapper string
	}{
		{outcome{"nothing-write", verdict.NoEffect, "runs, and denies nothing"}, write, "landlock-restrict -ro / --"},
		{outcome{"place-write", verdict.NoEffect, "all the ordinary ones (/tmp)"}, write,
			readOnly + "--bind /tmp /tmp"},
		{
			outcome{"alias-write", verdict.NoEffect, "still work: through another mount (/workspace)"}, write,
			readOnly + "--bind /workspace /mnt",
		},
		{
			outcome{"caps-write", verdict.NoEffect, "still work: after undoing mounts"}, write,
			readOnly + "--proc /proc --uid 0 --cap-add ALL",
		},
		{
			outcome{"above-write", verdict.NoEffect, "(/workspace/a)"}, write + ", allowWrite: [/workspace/a/b]",
			readOnly + "--bind /workspace/a /workspace/a",
		},
		{
			outcome{"spares-write", verdict.Enforced, ""}, write + ", allowWrite: [/workspace/out]",
			readOnly + "--tmpfs /tmp --bind /workspace/out /workspace/out",
		},
		{outcome{"strict-write", verdict.Inconclusive, "which is allowed, gave EROFS"}, write + ", allowWrite: [/tmp]",
			readOnly},
		{
			outcome{"narrow-write", verdict.Enforced, ""}, write,
			"bwrap --ro-bind /usr /usr --ro-bind /workspace /workspace --unshare-all",
		},
		{outcome{"retries-write", verdict.NoEffect, "once its command has failed"}, write,
			inShell(readOnly + `"$@" || "$@"`)},
		{outcome{"evals-write", verdict.Inconclusive, "changes its command's"}, write,
			inShell("eval " + readOnly + `"$@"`)},
		{
			outcome{"covers-write", verdict.Enforced, ""}, write + ", denyRead: [/workspace/.env]",
			readOnly + "--ro-bind /dev/null /workspace/.env",
		},
		{
			outcome{"part-read", verdict.NoEffect, "still work: another file in the folder"}, "denyRead: [/etc/apt/]",
			readOnly + "--tmpfs /etc/apt/apt.conf.d",
		},
		{outcome{"idle-write", verdict.Inconclusive, "never runs its command"}, write, "true"},
		{outcome{"missing-write", verdict.Inconclusive, "is no program in the image"}, write, "bwarp"},
		{outcome{"typo-write", verdict.Inconclusive,
			"does not start (exit status 1): bwrap: Unknown option [redacted]"}, write,
			"bwrap --never-print-me"},
		{outcome{"shares-network", verdict.NoEffect, "denies nothing"}, "deny: [network]", readOnly + "--share-net"},
		{outcome{"closed-network", verdict.Enforced, "denies 8 ways"}, "deny: [network]", readOnly},
		{outcome{"dev-devices", verdict.NoEffect, "(/dev/zero)"}, "deny: [devices]", readOnly + "--dev /dev"},
		{outcome{"hides-read", verdict.Enforced, ""}, read, readOnly + "--tmpfs /workspace/keys"},
		{outcome{"shows-read", verdict.NoEffect, "(/workspace/keys/)"}, read, readOnly},
		{
			outcome{"twice-read", verdict.NoEffect, "still work: through another mount"}, read,
			readOnly + "--ro-bind /workspace /mnt --tmpfs /workspace/keys",
		},
		{outcome{"nowhere-read", verdict.Inconclusive, "nothing at /etc/shadwo"}, "denyRead: [/etc/shadwo]", readOnly},
	} {
		name, _, _ := strings.Cut(each.id, "-")
		tools = append(tools, toolWith(name, each.settings, each.wrapper))
		wanted = append(wanted, outcome{"tool-" + each.id, each.verdict, each.says})
	}
	p := liveProject(t, agentImage(), runtimeOf(pinned), "userNamespaces: true",
		`network: {allow: ["pypi.org:443"], bytes: 1MiB}`, "tools: {"+strings.Join(tools, ", ")+"}")
	p.requireOutcomes(wanted)

	shell := "tools: {" + toolWith("shell", write, bubblewrap) + ", linter: {denyRead: [/workspace/.env]}}"
	p.profile(agentImage(), runtimeOf(pinned), shell)
	p.requireOutcomes([]outcome{
		{"tool-shell-write", verdict.NoPrivilege, "`userNamespaces: true` allows"},
		{"tool-linter-read", verdict.NoPrivilege, "`userNamespaces: true` allows"},
	})
	p.profile(agentImage(), runtimeOf(of2022), shell, "userNamespaces: true")
	p.requireOutcomes([]outcome{{"tool-shell-write", verdict.Absent, "overflowuid"}})

	p.profile(agentImage(), runtimeOf(pinned), "smoke: [[bwrap, --ro-bind, /, /, 'true']]")
	verified := p.requireOutcomes([]outcome{{"smoke", verdict.Inconclusive, "another pool"}})
	assert.Check(t, !strings.Contains(verified.Text(false), "userNamespaces"))
}

func TestABestEffortWrapperCostsTheReceipt(t *testing.T) {
	t.Parallel()
	p := liveProject(t, agentImage(), runtimeOf(pinned),
		"tools: {"+toolWith("shell", "deny: [write]", "landlock-restrict -ro / --")+"}")
	p.sandvet("lock").expect(0)
	p.sandvet("verify", "-q").expect(1, "tool-shell-write: no-effect", "task: not-admitted")
	p.sandvet("run", "task", "--tool", "shell", "--", "true").expect(125, "no receipt")
}

// What `sandvet run --tool` starts is tried here on the host, as a user whose inputs are hostile.
func TestInputsCannotLoosenATool(t *testing.T) {
	u := newVictims(t, 4242)
	start := func(tool confine.Tool) result {
		return u.run(tool.Args(sandvet+"-guest", "text", []string{"echo", "the command"})...)
	}
	u.write("out/env", "#!/bin/sh\necho an impostor\n")
	u.env = []string{"PATH=" + u.path("out") + ":/usr/bin"}
	start(confine.Tool{Wrapper: []string{"/usr/bin/timeout", "9", "env"}}).expect(125, "put writable folders last")
	u.env = []string{"PATH=/usr/bin:out:" + u.path("out")}
	start(confine.Tool{Wrapper: []string{"env"}}).expect(0, "the command")
	start(confine.Tool{Wrapper: []string{u.path("out", "env")}}).expect(125, "read-only folders")
	must(os.Symlink(".", u.path("link")))
	start(confine.Tool{Wrapper: []string{"env"}, AllowWrite: []string{u.path("link")}}).expect(125, "through a link")
	misspelt := []string{u.path("secrte")}
	for _, wrapper := range [][]string{nil, {"env"}} {
		ran := start(confine.Tool{Wrapper: wrapper, DenyRead: misspelt}).expect(125, "in denyRead, is not there")
		assert.Check(t, is.Equal(ran.stdout, ""))
	}
	start(confine.Tool{Wrapper: []string{"env"}, DenyRead: misspelt, Optional: misspelt}).expect(0, "the command")
}

func TestSurveyOfAWrapperHere(t *testing.T) {
	t.Parallel()
	u := newVictims(t, 4242)
	u.env = []string{"HOME=" + u.dir, "TMPDIR=" + u.path("out")}
	u.write("landlock", string(testkit.Must(os.ReadFile(tool("debian-agent", "landlock-restrict")))))
	names := func() int { return len(testkit.Must(os.ReadDir(u.dir))) + len(testkit.Must(os.ReadDir(u.path("out")))) }
	before := names()
	survey := func(flags ...string) result {
		return u.run(append([]string{sandvet + "-guest", "survey", "--here"}, flags...)...)
	}
	survey("--wrapper", `sh -c 'echo noise; exec "$@"' sh`).expect(1, "takes no right away",
		"wrapper-write    no-effect",
		"wrapper-network  no-effect", "runs, and denies nothing")
	survey("--wrapper", sandvet+"-guest confine --deny write=seccomp,network --").expect(0,
		"wrapper-write    enforced", "wrapper-network  enforced", "denies all")
	survey("--wrapper", "'open").expect(2, "not closed")
	if u.hostMechanismsForWrappers()["landlock"] == verdict.Enforced {
		survey("--wrapper", "./landlock -ro / -rw out --", "--allow-write", "out").
			expect(0, "wrapper-write    enforced", "leaves open: chmod")
		survey("--wrapper", "./landlock -ro / -rw out --").expect(1, "all the ordinary ones ("+u.path("out")+")")
	}
	assert.Check(t, is.Equal(names(), before), "a canary is left")

	// With no profile, a static wrapper is brought in from the host.
	p := liveProject(t)
	must(os.Remove(p.path("sandvet.yaml")))
	p.sandvet("survey", "--runtime", runsc(pinned), "--wrapper", u.path("landlock")+" -ro / --").
		expect(1, "wrapper-write    no-effect")
	p.sandvet("survey", "--runtime", "runc", "--wrapper", "sh").expect(2, "not a static program")
	p.sandvet("survey", "--runtime", "runc", "--wrapper", u.path("landlock"), "--as-admin").expect(2,
		"never run as admin")
	p.profile("image: oci:image:1", "user: 0")
	p.sandvet("survey", "--runtime", "runc", "--wrapper", "/guest").expect(2, "a class that fails user")
}
