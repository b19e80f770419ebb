//go:build live && vm

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The tests run as an ordinary service, with no delegated cgroup, as a self-hosted runner does.
const unit = `[Unit]
Wants=dbus.socket
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
Environment=SANDVET_E2E_BIN=/payload/bin SANDVET_TOOLS=/payload/tools TMPDIR=/var/tmp
ExecStart=/payload/e2e.test -test.v -test.run TestUnderSystemd/(%s)
StandardOutput=tty
TTYPath=/dev/ttyS0
`

// TestVM boots Debian, whose systemd owns a cgroup v2 hierarchy, and runs TestUnderSystemd there. $SANDVET_VM_RUN
// picks some of its subtests.
func TestVM(t *testing.T) {
	p := newProject(t)
	must(os.Mkdir(p.path("root"), 0o755))
	p.finish(p.command("tar", "-xf", tool("vm-trixie", "rootfs.tar"), "-C", "root")).expect(0)
	p.write("root/etc/systemd/system/e2e.service", fmt.Sprintf(unit, os.Getenv("SANDVET_VM_RUN")))
	p.write("root/payload/sandvet.service",
		string(testkit.Must(os.ReadFile(filepath.Join(module.Source(), "cmd", "sandvet", "sandvet.service")))))
	must(os.CopyFS(p.path("root/payload/bin"), os.DirFS(filepath.Dir(sandvet))))
	for _, name := range []string{"gvisor-pinned", "gvisor-2022", "gvisor-2024", "docker-26"} {
		must(os.CopyFS(p.path("root/payload/tools", name), os.DirFS(tool(name))))
	}
	must(module.Go(t.Context(), module.Source(), nil, "test", "-c", "-tags=live,vm", "-o",
		p.path("root/payload/e2e.test"), "./internal/test/e2e"))
	p.finish(p.command("mke2fs", "-q", "-t", "ext4", "-d", "root", "disk", "6G")).expect(0)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Minute)
	defer cancel()
	boot := func(pattern string) string { return testkit.Must(filepath.Glob(p.path("root", "boot", pattern)))[0] }
	// The kernel patches its own code as cgroups come and go. With a thread for each CPU, qemu can go on running the
	// breakpoint that a patch has since removed, and the kernel panics.
	machine := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "max",
		"-smp", "2", "-m", "3072", "-nic", "none",
		"-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", boot("vmlinuz-*"), "-initrd",
		boot("initrd.img-*"), "-drive", "file="+p.path("disk")+",format=raw,if=virtio,cache=unsafe",
		"-append", "root=/dev/vda rw console=ttyS0 loglevel=1 panic=-1 tsc=reliable systemd.show_status=0 "+
			"systemd.unit=e2e.service")
	// The run is long, so the console is shown as it goes.
	var console strings.Builder
	machine.Stdout, machine.Stderr = io.MultiWriter(&console, os.Stdout), os.Stderr
	assert.NilError(t, machine.Run())
	text := strings.ReplaceAll(console.String(), "\r", "")
	assert.Check(t, strings.Contains(text, "--- PASS: TestUnderSystemd (") && strings.Contains(text, "\nPASS\n"))
}

// Under emulation a sandbox takes seconds to start, so the older builds get only what depends on the cgroup hierarchy.
func TestUnderSystemd(t *testing.T) {
	t.Run("verify and run", func(t *testing.T) {
		p := liveProject(t, runtimeOf(pinned)).admitted()
		p.sandvet("run", "task", "--", "/guest", "--help").expect(0, "Copy this one file")
	})
	t.Run("the unit", testTheUnit)
	t.Run("Docker", testSystemdDriver)
	t.Run("in a container", testPrivateCgroupNamespace)

	for _, build := range []string{of2022, of2024} {
		t.Run(build, func(t *testing.T) {
			p := liveProject(t, runtimeOf(build), "limits: {memory: 256MiB, pids: 12, hostPids: 128}")
			verified, _ := p.verify("--only", "cpu-burn,memory-hog,fork-bomb,cleanup,as-declared")
			t.Log(verified.Text(false))
			assert.Assert(t, verified.Status == verdict.Partial && verified.Host.Cgroup == "v2")
		})
	}

	// On a reload, systemd switches off the controllers that its own units do not need.
	t.Run("a reload", func(t *testing.T) {
		sleeper := testkit.Must(
			json.Marshal(probe.Request{Name: probe.Sleep, Duration: 10 * time.Minute}.Args("/guest")))
		p := liveProject(t, runtimeOf(pinned), "limits: {memory: 256MiB, wall: 10m}", "smoke: ["+string(sleeper)+"]")
		verifying := p.command(sandvet, "verify", "--only", "smoke")
		progress := bufio.NewScanner(testkit.Must(verifying.StderrPipe()))
		must(verifying.Start())
		for progress.Scan() && !strings.Contains(progress.Text(), verdict.BindingFixture) {
			t.Log(progress.Text())
		}
		limit := func(file string) string {
			text, _ := os.ReadFile(filepath.Join(append(p.cgroups(), "")[0], "task", file))
			return string(text)
		}
		p.await("the task to start", func() bool {
			return limit("cpu.max") == "100000 100000\n" && len(p.sandboxed()) > 2
		})
		p.finish(p.command("systemctl", "daemon-reload")).expect(0)
		for file, want := range map[string]string{
			"cpu.max": "100000 100000\n", "memory.max": "268435456\n", "memory.swap.max": "0\n", "pids.max": "1024\n",
		} {
			assert.Check(t, is.Equal(limit(file), want), file)
		}
		must(verifying.Process.Kill())
		assert.ErrorContains(t, verifying.Wait(), "killed")
		p.sandvet("reconcile").expect(0, "removed: 1")
	})

	t.Run("audit", func(t *testing.T) {
		b, applied := newBare(t), []string{"--oci-seccomp"}
		b.start("good", pinned, nil, nil, "")
		b.start("old", of2022, applied, nil, "")
		b.start("no-cgroup", of2022, append(applied, "--ignore-cgroups"), nil, "")
		b.expectFaults(map[string]string{"good": "", "old": "", "no-cgroup": ".*memory: .* and no cgroup.*"})
	})

	t.Run("sabotage", func(t *testing.T) {
		names := []string{
			"no swap limit", "a cgroup that already exists", "the gofer outside the cgroup", "a CPU burst",
			"more memory with the start",
		}
		trySabotages(t, liveProject(t), pinned, "image: oci:image:1",
			slices.DeleteFunc(slices.Clone(sabotages), func(s sabotageCase) bool {
				return !slices.Contains(names, s.name)
			}))
	})
}

// testTheUnit installs the server as the manual does, but for groupadd and usermod, which this machine lacks.
func testTheUnit(t *testing.T) {
	p := liveProject(t, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	sh := func(script string) result { return p.finish(p.command("sh", "-ec", script)) }
	defer func() { t.Log(sh("systemctl stop sandvet; journalctl --no-pager -u sandvet")) }()
	sh(`install /payload/bin/sandvet /payload/bin/sandvet-guest /usr/local/bin/
		install -D -m 644 -t /etc/sandvet sandvet.yaml sandvet.lock; cp -R image /etc/sandvet/
		install -m 644 /payload/sandvet.service /etc/systemd/system/
		echo sandvet:x:990:agent >>/etc/group; echo agent:x:4321:65534::/:/bin/sh >>/etc/passwd
		systemctl enable --now sandvet`).expect(0)
	// Under emulation a verification can take longer than a request may wait.
	sh(`timeout 40m sh -c 'until journalctl -u sandvet | grep "task: .*admitted"; do sleep 20; done'`).
		expect(0, "task: admitted")
	launch := func(user string, command ...string) *exec.Cmd {
		return p.command("setpriv", append([]string{
			"--reuid", user, "--regid", "nogroup", "--init-groups", "/usr/local/bin/sandvet", "run",
			"--socket", "/run/sandvet/sandvet.sock", "task", "--",
		}, command...)...)
	}
	p.finish(launch("agent", "/guest", "--help")).expect(0, "Copy this one file")
	p.finish(launch("nobody", "/guest", "--help")).expect(125, "may not use the socket")
	sh("systemctl reload sandvet").expect(0)
	p.finish(launch("agent", "/guest", "--help")).expect(0, "Copy this one file")

	// A stop lets a running task finish.
	sleeper := launch("agent", probe.Request{Name: probe.Sleep, Duration: 15 * time.Second}.Args("/guest")...)
	started := bufio.NewReader(testkit.Must(sleeper.StdoutPipe()))
	must(sleeper.Start())
	testkit.Must(started.ReadString('\n'))
	sh("systemctl stop sandvet").expect(0)
	assert.Check(t, sleeper.Wait())
	sh(`systemctl show -p Result sandvet; test -z "$(ls -A /var/lib/sandvet/runs)$(ls -A /run/sandvet)"`).
		expect(0, "Result=success")
}

func testSystemdDriver(t *testing.T) {
	d := startDaemon(t, daemonKind{bySystemd: true})
	d.docker("info", "--format={{.CgroupDriver}} {{.CgroupVersion}}").expect(0, "systemd 2")
	image := d.push("agent", v1.Config{})
	d.docker("pull", image).expect(0)
	t.Run("verify", func(t *testing.T) {
		p := d.service(t, image, "runsc", pinned)
		p.edit("compose.yaml", "cpus: 0.5", "cpus: 0.995")
		p.sandvet("lock").expect(0)
		verified, _ := p.verify("--engine", "docker")
		t.Log(verified.Text(false))
		assert.Assert(t, is.Equal(verified.Status, verdict.Waived))
		assert.Check(t, is.Contains(verified.Subjects[0].Notes, "systemd rounds the limit of 0.995 CPUs up to 1."))
	})
	// systemd removes a cgroup as soon as it is empty, and the count of its kills with it.
	t.Run("memory", func(t *testing.T) {
		for range 3 {
			verified, _ := d.service(t, image, "runsc", pinned).verify("--engine", "docker", "--only", "memory-hog")
			hog := fixture(verified, "memory-hog")
			assert.Check(t, hog.Verdict == verdict.Enforced && hog.Evidence["firstAttempt"] == nil, "%+v", hog)
		}
	})
	t.Run("audit", func(t *testing.T) {
		d := d.within(t)
		p := liveProject(t, "image: "+image, runtimeOf(pinned), "env: {MOTTO: never-print-me}", "limits: {cpu: 0.505}")
		p.env = append(p.env, d.env[0])
		p.sandvet("lock").expect(0)
		d.keepRunning("rounded", "runsc", image, append(hardenedFlags, "--cpus=0.505")...)
		d.keepRunning("more", "runsc", image, append(hardenedFlags, "--cpus=0.51")...)
		p.expectFaults(map[string]string{"rounded": "", "more": "cpu: .*"}, "--engine", "docker", "--class", "task")
	})
}

// testPrivateCgroupNamespace stands for a runner that is itself a container. It follows the advice that it is given.
func testPrivateCgroupNamespace(t *testing.T) {
	d, p := startDaemon(t, daemonKind{bySystemd: true}), liveProject(t, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	flags := []string{"--privileged", "--network=none", "--cgroupns=private", "--workdir=" + p.dir, "--env=" + p.env[0]}
	for _, folder := range []string{"/usr", "/bin", "/lib", "/lib64", "/payload", p.dir} {
		flags = append(flags, "--volume="+folder+":"+folder)
	}
	d.keepRunning("runner", "runc", d.push("runner", v1.Config{}), flags...)
	inside := func(script string) result { return d.docker("exec", "runner", "/bin/sh", "-c", script, sandvet) }
	const describeRoot = "cd /sys/fs/cgroup && cat cgroup.type cgroup.subtree_control && ls"
	before := inside(describeRoot).expect(0).stdout

	advice := inside(`"$0" doctor`).expect(3, "processes in the root of its cgroup namespace").stdout
	inside(`"$0" verify`).expect(3, "processes in the root of its cgroup namespace")
	assert.Check(t, is.Equal(inside(describeRoot).stdout, before))

	inside(regexp.MustCompile("cd /sys/[^`]+").FindString(advice)).expect(0)
	inside(`"$0" doctor`).expect(0)
	inside(`"$0" verify -q`).expect(0, "task: admitted")
	inside(`"$0" run task -- /guest --help`).expect(0, "Copy this one file")
}
