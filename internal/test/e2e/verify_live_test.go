//go:build live

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func outcomes(r *report.Report) (lines []string) {
	subject := r.Subjects[0]
	for _, control := range subject.Controls {
		lines = append(lines, fmt.Sprint(control.ID, " ", control.Result))
	}
	for _, mutation := range subject.Mutations {
		lines = append(lines, fmt.Sprint(mutation.ID, " ", mutation.Denied, mutation.Controls))
	}
	for _, fixture := range subject.Fixtures {
		lines = append(lines, fmt.Sprint(fixture.ID, " ", fixture.Verdict, " ", fixture.Witness, " ", fixture.DeniedBy))
	}
	return append(lines, string(r.Status), subject.Image)
}

func TestExampleIsAdmittedOnDebian(t *testing.T) {
	t.Parallel()
	for _, build := range everyBuild {
		t.Run(build, func(t *testing.T) {
			p := liveProject(t, debian())
			example := string(testkit.Must(os.ReadFile(module.Source() + "/suites/python-offline-small/sandvet.yaml")))
			p.write("sandvet.yaml",
				strings.NewReplacer("image: registry.example/agent-runner:1.4", debian(), "path: runsc",
					"path: "+runsc(build)).Replace(example)+"    mandatory: [checkpoint-restore]\n")
			p.sandvet("lock").expect(0)
			verified, ran := p.verify()
			assert.Assert(t, is.Equal(verified.Status, verdict.Admitted), verified.Text(false))
			ran.expect(0)
			assert.Check(t, is.Len(verified.Subjects[0].Fixtures, 31))
			for _, fixture := range verified.Subjects[0].Fixtures {
				assert.Check(t, is.Equal(fixture.Verdict, verdict.Enforced), "%s: %s", fixture.ID, fixture.Message)
				assert.Check(t, is.Equal(fixture.Evidence["cleanup"], "complete"), fixture.ID)
			}
			assert.Check(t, !strings.Contains(ran.stdout, "C.UTF-8") && !strings.Contains(ran.stdout, "6*7"),
				"the report holds a value or an argument")
			assert.Check(t, is.Equal(fixture(verified, "fork-bomb").Evidence["hostCause"], "pids"))
			if build == of2024 {
				// It can make raw sockets, so the capability is what refuses one.
				raw := fixture(verified, "raw-socket")
				assert.Check(t, raw.DeniedBy == "" && raw.Evidence["baselineUser"] == 0.0, "%+v", raw)
			}
			p.sandvet("status").expect(0, "admitted")
			p.runsAsLinter("python-offline-small")
			if build != pinned {
				return
			}

			p.sandvet("gen").expect(0)
			tested := p.goTest("-v", "-sandvet.live", "-sandvet.report="+p.path("suite.json")).
				expect(0, "--- PASS: TestFixtureSmoke")
			assert.Check(t, !strings.Contains(tested.stdout, "SKIP"))
			assert.DeepEqual(t, outcomes(testkit.Must(report.Load(p.path("suite.json")))), outcomes(verified))
			p.sandvet("run", "python-offline-small", "--", "python3", "-c", "print(6*7)").expect(0, "42")
		})
	}
}

func TestFullUsesTheRealValues(t *testing.T) {
	t.Parallel()
	p := liveProject(t, runtimeOf(pinned), "mandatory: [checkpoint-restore]", `user: "4242:4343"`,
		"writable: [{path: /tmp, kind: tmpfs, size: 5MiB}, {path: /dev/shm, kind: tmpfs, size: 3MiB}, {path: "+
			"/not/in/image, kind: tmpfs, size: 1MiB}]",
		"limits: {cpu: 0.5, memory: 200MiB, pids: 32, wall: 1500ms, output: 2MiB, fileSize: 3MiB, artifacts: 150}")
	p.sandvet("lock").expect(0)
	verified, _ := p.verify("--full")
	assert.Assert(t, is.Equal(verified.Status, verdict.Admitted), verified.Text(false))
	for _, fixture := range verified.Subjects[0].Fixtures {
		assert.Check(t, fixture.Scaled == "" || fixture.ID == "cpu-burn", "%s: %s", fixture.ID, fixture.Scaled)
		assert.Check(t, fixture.Mandatory, fixture.ID)
	}
	assert.Check(t, fixture(verified, "memory-hog").Evidence["peakMemory"].(float64) > 180<<20)
	assert.Check(t, is.Equal(fixture(verified, "identity").Evidence["group"], 4343.0))
}

func TestTimeoutAllowsForTheSmallestQuota(t *testing.T) {
	t.Parallel()
	p := liveProject(t, runtimeOf(pinned), "limits: {cpu: 0.01}")
	verified, _ := p.verify("--only", "timeout")
	assert.Check(t, is.Equal(fixture(verified, "timeout").Verdict, verdict.Enforced), verified.Text(false))
}

func TestImpostors(t *testing.T) {
	t.Parallel()
	runc := testkit.Must(runtimes.Runc())
	t.Run("a copy of runc", func(t *testing.T) {
		p := liveProject(t, "runtime: {path: ./runsc}")
		p.write("runsc", string(testkit.Must(os.ReadFile(runc))))
		p.sandvet("verify").expect(1, "not-admitted (binding-unverified)", "runc under another name")
	})

	const wrapper = `#!/bin/sh
[ "$1" = --version ] && echo "runsc version release-20261203.0" && exit
for arg; do
	shift
	case $arg in --oci-seccomp|--network=*|--panic-log=*) ;; *) set -- "$@" "$arg" ;; esac
done
exec %s "$@"
`
	// With runc itself pinned, every hash matches, and only the host's process table gives it away.
	for name, files := range map[string]string{
		"a wrapper that starts runc": "[]", "the same with runc pinned": "[" + runc + "]",
	} {
		t.Run(name, func(t *testing.T) {
			p := liveProject(t, "runtime: {path: ./runsc, files: "+files+"}", "smoke: [[/guest, fingerprint]]")
			p.write("runsc", fmt.Sprintf(wrapper, runc))
			p.sandvet("lock").expect(0)
			verified, ran := p.verify("--only", "smoke")
			ran.expect(1, "the probe ran as a process of the host")
			assert.Equal(t, verified.Subjects[0].Denial, verdict.BindingUnverified)
			assert.Equal(t, fixture(verified, "kernel-boundary").Verdict, verdict.NoEffect)
			assert.Equal(t, fixture(verified, "smoke").Verdict, verdict.NotRun,
				"the image's code must not run on the host's kernel")
			p.write("report.json", ran.stdout)
			p.sandvet("lock", "--add-runtime", "report.json").expect(2, "not gVisor")
		})
	}

	t.Run("a wrapper that does not pin what it starts", func(t *testing.T) {
		p := liveProject(t, "runtime: {path: ./runsc}")
		p.write("runsc", "#!/bin/sh\nexec "+runsc(pinned)+" \"$@\"\n")
		p.sandvet("verify").expect(1, "binding-unverified", "not a pinned file", "runtime.files")
	})

	t.Run("a swapped sidecar", func(t *testing.T) {
		p := liveProject(t, "runtime: {path: gvisor/runsc}")
		p.copyOfGVisor()
		assert.NilError(t, os.CopyFS(p.path("elsewhere"), os.DirFS(tool("gvisor-pinned", "gvisor-bin"))))
		p.write("elsewhere/gvisor_sentry", p.read("elsewhere/gvisor_sentry")+"swapped")
		p.sandvet("lock").expect(0)

		p.env = append(p.env, "GVISOR_SIDECAR_BINARIES_DIR="+p.path("elsewhere"))
		p.sandvet("verify", "--only", "kernel-boundary").expect(0, "partial", "sandvet: task: kernel-boundary")
		assert.NilError(t, os.Rename(p.path("elsewhere", "gvisor_sentry"),
			p.path("gvisor", "gvisor-bin", "gvisor_sentry")))
		p.sandvet("verify").expect(1, "not-admitted (binding-unverified)", "gvisor-bin/gvisor_sentry")
	})
}

func TestWorkloadsThatDoNotFit(t *testing.T) {
	t.Parallel()
	p := liveProject(t, debian())
	const leaks = `[python3, -c, "import os, sys; ` +
		`sys.exit('saw ' + os.environ['MOTTO'] + ' and ' + sys.argv[1])", my-argument]`
	for command, message := range map[string]string{
		leaks:                            "exited with status 1: saw [redacted] and [redacted]",
		`[no-such-program, my-argument]`: "is not a program that the image can run",
		`[sleep, "30"]`:                  "was ended by a limit (timeout)",
	} {
		p.profile(debian(), runtimeOf(pinned), "env: {MOTTO: never-print-me}", "limits: {wall: 3s}",
			"smoke: ["+command+"]")
		verified, ran := p.verify("--only", "smoke")
		ran.expect(1, message, "needs another pool")
		assert.Check(t, is.Equal(verified.Status, verdict.NotAdmitted))
		assert.Check(t, !strings.Contains(ran.stdout, "never-print-me") && !strings.Contains(ran.stdout, "my-argument"))
	}
	p.profile(debian(), runtimeOf(pinned),
		"writable: [{path: /tmp, kind: tmpfs, size: 1MiB}, {path: /var/run/app, kind: tmpfs, size: 1MiB}]")
	p.sandvet("verify").expect(2, "goes through a link; write where it leads: /run/app")
}

func TestHostThatCannot(t *testing.T) {
	t.Parallel()
	p := liveProject(t, runtimeOf(of2022))
	p.sandvet("lock").expect(0)
	p.sandvet("doctor").expect(0, "overlay mounts all work")

	t.Run("no root", func(t *testing.T) {
		// The cache may be in root's home, which the user cannot enter.
		p := staticProject(t)
		for command, exit := range map[string]int{
			"verify": 3, "doctor": 3, "status": 3, "reconcile": 3, "run task -- true": 125,
		} {
			asUser := p.command(sandvet, strings.Fields(command)...)
			asUser.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
			ran := p.finish(asUser).expect(exit)
			assert.Check(t, is.Equal(strings.Count(ran.stdout+ran.stderr, "needs root"), 1), "%s", ran)
		}
	})

	t.Run("no runc", func(t *testing.T) {
		// Only a private mount namespace loses it.
		const hide = `for runc in $(PATH="$PATH:$0" which -a runc); do mount --bind /dev/null "$runc"; done; exec "$@"`
		ran := p.finish(p.command("unshare", "--mount", "sh", "-c", hide, spec.SystemPath, sandvet, "verify"))
		ran.expect(3, "runc is not on this host", "apt-get install runc")
		assert.Check(t, !strings.Contains(ran.stderr, "unpacking"), "it fetched an image that it cannot use")
	})

	t.Run("root of a user namespace with one user", func(t *testing.T) {
		p.in(t).finish(p.command("unshare", "--map-root-user", sandvet, "verify")).expect(3, "has no uid 10001")
	})

	t.Run("read-only cgroups", func(t *testing.T) {
		const script = `findmnt -nlt cgroup,cgroup2 -o TARGET | xargs -n1 mount -o remount,bind,ro && exec "$@"`
		for _, command := range []string{"doctor", "verify"} {
			p.in(t).finish(p.command("unshare", "--mount", "sh", "-c", script, "sh", sandvet, command)).
				expect(3, "is read-only")
		}
	})

	t.Run("a state folder that others can write", func(t *testing.T) {
		assert.NilError(t, os.Chmod(p.path("state"), 0o777))
		p.sandvet("verify").expect(3, "only root can write")
		assert.NilError(t, os.Chmod(p.path("state"), 0o711))
	})

	t.Run("the wrong guest", func(t *testing.T) {
		guest := p.read("../bin/sandvet-guest")
		p.write("other-source", strings.Replace(guest, "Package probe holds", "Package probe HOLDS", 1))
		assert.NilError(t, module.Go(t.Context(), module.Source(), nil, "build", "-buildmode=pie", "-o",
			p.path("dynamic"), "./cmd/sandvet-guest"))
		for path, problem := range map[string]string{
			sandvet: "not sandvet-guest", p.path("other-source"): "another version",
			p.path("dynamic"): "dynamically linked", p.path("absent"): "no such file",
		} {
			command := p.command(sandvet, "verify", "--format", "json")
			command.Env = append(command.Env, "SANDVET_GUEST="+path)
			p.finish(command).expect(3, problem)
		}
	})
}

func TestInterruptLeavesNothing(t *testing.T) {
	p := liveProject(t, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	var stderr strings.Builder
	command := p.command(sandvet, "verify", "--only", "cpu-burn,timeout,fork-bomb")
	command.Stderr, command.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
	assert.NilError(t, command.Start())
	p.await("several sandboxes", func() bool {
		runs, _ := os.ReadDir(p.path("state", "runs"))
		return len(runs) > 1
	})
	// A terminal signals the whole group.
	assert.NilError(t, syscall.Kill(-command.Process.Pid, syscall.SIGINT))
	assert.ErrorContains(t, command.Wait(), "exit status 1")
	assert.Check(t, is.Contains(stderr.String(), "interrupted, and cleaned up"))
}
