//go:build live

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// idler is a task that waits, and ends by itself if its test is killed. An emulated test needs it for long.
var idler = probe.Request{Name: probe.Sleep, Duration: 30 * time.Minute}.Args("/guest")

// bare starts sandboxes with nothing but runsc.
type bare struct {
	*project
	config string
	parent string
}

func newBare(t testing.TB) *bare {
	p := liveProject(t, runtimeOf(pinned), "env: {MOTTO: never-print-me}")
	p.sandvet("lock").expect(0)
	b := &bare{project: p, config: p.sandvet("render", "--as", "oci").expect(0).stdout, parent: filepath.Base(p.dir)}
	t.Cleanup(func() {
		for _, folder := range testkit.Must(cgroup.Detect()).Folders(b.parent) {
			assert.Check(t, cgroup.Remove(context.Background(), folder))
		}
	})
	return b
}

// start returns what ends the sandbox. before is a script that runs in the bundle.
func (b *bare) start(id, build string, flags []string, edit func(*specs.Spec), before string) (stop func()) {
	b.t.Helper()
	var config specs.Spec
	must(json.Unmarshal([]byte(b.config), &config))
	config.Process.Args, config.Linux.CgroupsPath = idler, "/"+b.parent+"/"+id
	if edit != nil {
		edit(&config)
	}
	b.write(id+"/config.json", string(testkit.Must(json.Marshal(config))))
	must(os.MkdirAll(b.path(id, "rootfs"), 0o755))
	if err := os.Link(sandvet+"-guest", b.path(id, "rootfs", "guest")); err != nil {
		b.write(id+"/rootfs/guest", string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
	}
	runtime := fmt.Sprintf("%s --root /run/%s --network=none %s", runsc(build), b.parent, strings.Join(flags, " "))
	// A mount that the script makes goes with its own mount table.
	b.finish(b.command("unshare", "--mount", "sh", "-ec", fmt.Sprintf(`cd %[1]s; %[3]s
		%[2]s create --bundle "$PWD" %[1]s </dev/null >log 2>&1 &&
		%[2]s start %[1]s </dev/null >>log 2>&1 || ! cat log`,
		id, runtime, before))).expect(0)
	stop = sync.OnceFunc(func() { b.finish(b.command("sh", "-c", runtime+" delete --force "+id)).expect(0) })
	b.t.Cleanup(stop)
	return stop
}

// audit returns what each subject is faulted for. One that passed has "".
func (p *project) audit(args ...string) (faults map[string]string, audited *report.Report) {
	p.t.Helper()
	ran := p.sandvet(append([]string{"audit", "--format", "json"}, args...)...)
	assert.Check(p.t, !strings.Contains(ran.String(), "never-print-me") && !strings.Contains(ran.stdout, "admitted"))
	audited, faults = ran.report(), map[string]string{}
	for _, subject := range audited.Subjects {
		faults[subject.Name] = ""
	}
	for _, problem := range audited.Problems() {
		faults[problem.Subject] += problem.ID + ": " + problem.Message + "\n"
	}
	for _, subject := range audited.Subjects {
		assert.Check(p.t, is.Equal(subject.Status.Held(), faults[subject.Name] == ""), subject.Name)
	}
	assert.Check(p.t, is.Equal(ran.exit == 0, len(audited.Problems()) == 0))
	return faults, audited
}

// expectFaults takes, for each subject, a pattern for all that it is faulted for.
func (p *project) expectFaults(want map[string]string, args ...string) *report.Report {
	p.t.Helper()
	faults, audited := p.audit(args...)
	assert.Check(p.t, is.Len(faults, len(want)))
	for name, pattern := range want {
		found, isSubject := faults[name]
		assert.Check(p.t, isSubject, "%s is missing", name)
		assert.Check(p.t, is.Regexp("(?s)^"+pattern+"$", strings.TrimSpace(found)), name)
	}
	return audited
}

func TestAuditOfBareRunsc(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	b := newBare(t)
	b.sandvet("audit").expect(2, "no gVisor sandbox is running")
	b.action("MODE=audit").expect(2, "::error ", "no gVisor sandbox is running")
	b.write("host/canary", "a canary")
	applied := []string{"--oci-seccomp"}
	b.start("good", pinned, nil, nil, "")
	b.start("old", of2022, applied, nil, "")
	b.start("old-no-flag", of2022, nil, nil, "")
	b.start("hidden", pinned, nil, nil, "mkdir -p rootfs/a/b/c; mount --bind ../host rootfs/a/b/c")
	b.start("no-cgroup", of2022, []string{"--oci-seccomp", "--ignore-cgroups"}, nil, "")
	b.start("root", pinned, nil, func(config *specs.Spec) {
		config.Process.User.UID, config.Process.Env = 0, append(config.Process.Env, "API_TOKEN=never-print-me")
		config.Linux.Personality = &specs.LinuxPersonality{Domain: specs.PerLinux32}
	}, "")
	b.start("large", pinned, nil, nil, "")
	for _, file := range []string{"memory.memsw.limit_in_bytes", "memory.limit_in_bytes", "memory.max"} {
		for _, folder := range testkit.Must(cgroup.Detect()).Folders(b.parent) {
			if _, err := os.Stat(filepath.Join(folder, "large", file)); err == nil {
				must(os.WriteFile(filepath.Join(folder, "large", file), []byte("2G"), 0))
			}
		}
	}
	b.start("loose-gofer", of2022, applied, nil, "")
	moveOut(b.parent, goferOf("/loose-gofer"))
	// What runsc recorded counts, and not what the bundle says now.
	b.write("root/config.json", b.read("good/config.json"))

	want := map[string]string{
		"good": "", "old": "", "large": "",
		"old-no-flag": "seccomp: not every gVisor applies the profile unasked",
		"hidden":      "mounts: the task can reach a host mount on /a/b/c .*",
		"no-cgroup":   "runtime: .*--ignore-cgroups.*memory: its spec has a memory limit, and no cgroup.*",
		"root":        "capabilities: .*personality.*secrets: API_TOKEN .*user: the task runs as root",
		"loose-gofer": "memory: the gofer is outside the cgroup that has the limits",
	}
	b.expectFaults(want)
	for _, format := range []string{"text", "markdown", "sarif", "junit"} {
		ran := b.sandvet("audit", "--format", format).expect(1, "hidden", "/a/b/c")
		assert.Check(t, !strings.Contains(ran.stdout, "never-print-me"), format)
	}
	faults, _ := b.audit("--class", "task")
	assert.Check(t, is.Equal(faults["good"], ""))
	assert.Check(t, is.Contains(faults["large"], "memory is limited to 2GiB, above the class's 768MiB"))
	assert.Check(t, is.Contains(faults["old"], "which is not a pinned file"))

	asNobody := b.command(sandvet, "audit")
	asNobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	b.finish(asNobody).expect(3, "run it with sudo")
	b.action("MODE=audit", "CLASS=task").expect(1, "::error ", "a host mount on /a/b/c", "above the class's")
	assert.Check(t, is.Contains(b.read("temp/output"), "\nfailed\n"))

	// A runner's user gets the same through sudo.
	b.finish(b.command("sh", "-c", "rm -r temp && mkdir workspace && cp -r sandvet.* image workspace")).expect(0)
	b.giveToRunnersUser()
	b.finish(b.asRunnersUser(mayUseSudo, "env", "INPUT_MODE=audit", "INPUT_CLASS=task", sandvet, "action")).
		expect(1, "::error ", "a host mount on /a/b/c", "above the class's")
}

func TestAuditOfWhatIsNoPlainSandbox(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	b := newBare(t)
	t.Run("sandboxes that end while it reads", func(t *testing.T) {
		b := &bare{b.in(t), b.config, b.parent}
		b.start("stays", of2022, []string{"--oci-seccomp"}, nil, "")
		for round := range 6 {
			stop := b.start(fmt.Sprint("goes-", round), builds[round%2], []string{"--oci-seccomp"}, nil, "")
			var audits sync.WaitGroup
			for range 2 {
				audits.Go(func() {
					faults, _ := b.audit()
					delete(faults, "stays")
					for name, fault := range faults {
						assert.Check(t, is.Equal(fault, ""), name)
					}
				})
			}
			// Each round ends its sandbox at another point of the audit.
			time.Sleep(time.Duration(round) * 60 * time.Millisecond)
			stop()
			audits.Wait()
		}
	})
	t.Run("each container of a Pod", func(t *testing.T) {
		b := &bare{b.in(t), b.config, b.parent}
		inPod := func(kind, name string, uid uint32) func(*specs.Spec) {
			return func(config *specs.Spec) {
				config.Process.User.UID, config.Annotations = uid, map[string]string{
					"io.kubernetes.cri.container-type": kind, "io.kubernetes.cri.container-name": name,
					"io.kubernetes.cri.sandbox-id": "pod", "io.kubernetes.cri.sandbox-name": "agent",
					"io.kubernetes.cri.sandbox-namespace": "team",
				}
			}
		}
		b.start("pod", pinned, nil, inPod("sandbox", "first", 10001), "")
		b.start("second", pinned, nil, inPod("container", "second", 0), "")
		b.expectFaults(map[string]string{"team/agent/first": "", "team/agent/second": "user: the task runs as root"})
	})
	t.Run("two in one cgroup", func(t *testing.T) {
		b := &bare{b.in(t), b.config, b.parent}
		b.start("one", pinned, nil, nil, "")
		b.start("two", pinned, nil, func(c *specs.Spec) { c.Linux.CgroupsPath = "/" + b.parent + "/one" }, "")
		const shared = "memory: another sandbox has the cgroup .* too"
		b.expectFaults(map[string]string{"one": shared, "two": shared})
	})
	t.Run("a process that only has the name", func(t *testing.T) {
		p := b.in(t)
		must(os.MkdirAll(p.path("forged"), 0o755))
		must(syscall.Mkfifo(p.path("forged", "x_sandbox:x.state"), 0o644))
		forger := p.command("sh", "-c", "read -r _", "--root="+p.path("forged"), "x")
		forger.Args[0] = "runsc-sandbox"
		input := testkit.Must(forger.StdinPipe())
		must(forger.Start())
		p.expectFaults(map[string]string{"x": "runtime: runsc's record .* cannot be read .*not a regular file"})
		must(input.Close())
		assert.Check(t, is.ErrorContains(forger.Wait(), "exit status"))
	})
	t.Run("a task of sandvet run", func(t *testing.T) {
		p := liveProject(t, runtimeOf(pinned), `network: {allow: ["files.example:443"], bytes: 1MiB}`).admitted()
		hold := probe.Request{Name: probe.Idle, Hold: true}.Args("/guest")
		task := p.command(sandvet, append([]string{"run", "task", "--"}, hold...)...)
		input, output := testkit.Must(task.StdinPipe()), testkit.Must(task.StdoutPipe())
		must(task.Start())
		testkit.Must(output.Read(make([]byte, 1)))
		id := testkit.Must(os.ReadDir(p.path("state", "runs")))[0].Name()
		audited := p.expectFaults(map[string]string{id: ""}, "--class", "task")
		assert.Check(t, is.Equal(audited.Subjects[0].Control("image").Result, verdict.Pass))
		must(input.Close())
		assert.Check(t, task.Wait(), "the audit disturbed the task")
	})
}
