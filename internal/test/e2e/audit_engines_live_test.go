//go:build live

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

var hardenedFlags = strings.Fields(`--user=4242:4343 --cap-drop=ALL --security-opt=no-new-privileges --network=none
	--read-only --tmpfs=/tmp:size=32m --cpus=0.5 --memory=512m --memory-swap=512m --pids-limit=512
	--env=MOTTO=never-print-me`)

func (d *daemon) keepRunning(name, runtime, image string, flags ...string) {
	d.t.Helper()
	d.docker(slices.Concat([]string{"run", "--detach", "--name", name, "--runtime", runtime}, flags, []string{image},
		idler)...).expect(0)
	d.t.Cleanup(func() { d.docker("rm", "--force", "--volumes", name).expect(0) })
}

func TestAuditOfDocker(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	d := startDaemon(t, daemonKind{})
	image := d.push("agent", v1.Config{Env: []string{"FROM_IMAGE=never-print-me"}})
	d.keepRunning("good", "runsc", image, append(hardenedFlags,
		"--mount=type=volume,dst=/workspace,volume-opt=type=tmpfs,volume-opt=device=tmpfs,volume-opt=o=size=8m")...)
	d.keepRunning("weak", "runsc", image, "--network=none", "--env=API_TOKEN=never-print-me",
		"--volume="+d.path("quiet")+":/data:ro")
	d.keepRunning("impostor", "gvisor", image, hardenedFlags...)
	d.keepRunning("database", "runc", image, "--network=none")
	p := d.service(t, image, "runsc", pinned)
	p.sandvet("lock").expect(0)

	const impostor = "runtime: its runtime is called gvisor, but it runs on the host's kernel, as the process \\d+"
	want := map[string]string{
		"good": "",
		"weak": "capabilities: .*mounts: the host path .* on /data.*secrets: .*API_TOKEN .*" +
			"user: the task runs as root.*memory: memory has no limit.*",
	}
	p.expectFaults(want, "--engine", "oci")
	want["impostor"], want["database"] = impostor, "runtime: it has the image of the class task, .*"
	p.expectFaults(want)
	p.expectFaults(want, "--engine", "docker")

	// The name now leads to gVisor, and the container that was started under it has not moved.
	d.pointRuntime("gvisor", runsc(pinned))
	audited := p.expectFaults(want, "--engine", "docker", "--class", "task")
	assert.Check(t, is.Equal(audited.Subjects[1].Control("image").Result, verdict.Pass))

	p.edit("sandvet.yaml", "compose.yaml", "inspect.json")
	p.write("inspect.json", d.docker("inspect", "impostor").expect(0).stdout)
	verified, ran := p.verify("--engine", "docker")
	ran.expect(1, "as it is running now, its runtime is called gvisor")
	assert.Check(t, is.Equal(fixture(verified, verdict.BindingFixture).Verdict, verdict.NotRun))
	p.write("inspect.json", d.docker("inspect", "good").expect(0).stdout)
	p.sandvet("verify", "--engine", "docker", "--only", "as-declared").expect(0, "The running container was audited")

	// Another process in the container changes nothing, unless it has more rights.
	d.docker(append([]string{"exec", "--detach", "good"}, idler...)...).expect(0)
	p.expectFaults(want, "--engine", "docker")
	d.docker(append([]string{"exec", "--detach", "--privileged", "--user=0", "good"}, idler...)...).expect(0)
	must(os.Link(strings.TrimSpace(d.docker("inspect", "--format={{.HostnamePath}}", "good").stdout), d.path("link")))
	want["good"] = "capabilities: `docker exec --privileged` .*mounts: .* on /etc/hostname.*user: .* another user, 0"
	p.expectFaults(want, "--engine", "docker")

	p.env = append(p.env, "DOCKER_HOST=unix:///nonexistent")
	p.sandvet("audit", "--engine", "docker").expect(3, "does not answer")

	t.Run("containerd", func(t *testing.T) {
		// Its client reads the root, so that has to be in the daemon's own mount table.
		ctr := func(args ...string) result {
			return d.in(t).finish(d.command("nsenter", slices.Concat([]string{
				"--mount=/proc/" + d.read("pid") + "/ns/mnt", d.programs() + "/ctr",
				"--address", d.path("x", "containerd", "containerd.sock"),
			}, args)...))
		}
		d.write("root/guest", string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
		ctr(slices.Concat([]string{
			"run", "--detach", "--null-io", "--runc-binary", runsc(pinned), "--read-only", "--seccomp",
			"--cgroup", "/" + d.cgroupParent() + "/by-ctr", "--cpus", "1", "--rootfs", d.path("root"), "by-ctr",
		}, idler)...).expect(0)
		defer func() { ctr("task", "delete", "--force", "by-ctr").expect(0) }()
		ctr(slices.Concat([]string{
			"run", "--detach", "--null-io", "--runc-binary", d.path("copy", "runsc"),
			"--cgroup", "/" + d.cgroupParent() + "/on-runc", "--rootfs", d.path("root"), "on-runc",
		}, idler)...).expect(0)
		defer func() { ctr("task", "delete", "--force", "on-runc").expect(0) }()
		faults, _ := p.in(t).audit()
		assert.Check(t,
			is.Regexp("runtime is called .*/copy/runsc, but it runs on the host's kernel", faults["on-runc"]))
		assert.Check(t, is.DeepEqual(controlsIn(faults["by-ctr"]),
			[]string{"capabilities", "memory", "mounts", "pids", "user"}), faults["by-ctr"])
	})
}

func controlsIn(faults string) (controls []string) {
	for line := range strings.Lines(faults) {
		control, _, _ := strings.Cut(line, ":")
		controls = append(controls, control)
	}
	return slices.Compact(slices.Sorted(slices.Values(controls)))
}

func TestAuditOfPodman(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	b := newBare(t)
	b.write("containers.conf", "")
	b.write("root/guest", string(testkit.Must(os.ReadFile(sandvet+"-guest"))))
	// Podman keeps a cache under /var/lib whatever it is told.
	must(syscall.Mount("tmpfs", "/var/lib", "tmpfs", 0, ""))
	b.env = append(b.env, "CONTAINERS_CONF="+b.path("containers.conf"), "DOCKER_CONFIG=")
	command := func(args ...string) *exec.Cmd {
		return b.command(tool("podman", "podman"), slices.Concat([]string{
			"--root=/var/lib/storage", "--runroot=/run/storage", "--storage-driver=vfs", "--cgroup-manager=cgroupfs",
			"--events-backend=none", "--network-config-dir=/run/networks", "--conmon=" + tool("podman", "conmon"),
			"--runtime=" + runsc(pinned),
		}, args)...)
	}
	podman := func(args ...string) result { return b.finish(command(args...)) }
	podman(slices.Concat([]string{
		"run", "--detach", "--name=by-podman", "--cgroup-parent=/" + b.parent, "--read-only-tmpfs=false",
		"--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024",
	}, hardenedFlags, []string{"--rootfs", b.path("root")}, idler)...).expect(0)
	defer func() { podman("rm", "--force", "--time=0", "by-podman").expect(0) }()
	// Its default profile allows new namespaces and mounts.
	b.expectFaults(map[string]string{"by-podman": "(seccomp: the profile allows [^\n]*\n?)+"})

	// A runtime that only has the name, and an image that is a class's.
	b.write("copy/runsc", string(testkit.Must(os.ReadFile(testkit.Must(runtimes.Runc())))))
	must(tarball.WriteToFile(b.path("image.tar"), testkit.Must(name.NewTag("loaded:1")), guestImage()))
	b.write("policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	podman("load", "--signature-policy", b.path("policy.json"), "--input", b.path("image.tar")).expect(0)
	for container, runtime := range map[string]string{"impostor": b.path("copy", "runsc"), "plain": "runc"} {
		podman(slices.Concat([]string{
			"--runtime=" + runtime, "run", "--detach", "--name=" + container, "--cgroup-parent=/" + b.parent,
			"--signature-policy", b.path("policy.json"), "--network=none", "--ulimit=nofile=1024:1024",
			"--ulimit=nproc=1024:1024", "loaded:1",
		}, idler)...).expect(0)
		defer func() { podman("rm", "--force", "--time=0", container).expect(0) }()
	}
	b.edit("sandvet.yaml", "oci:image:1", "docker-archive:image.tar")
	b.sandvet("lock").expect(0)
	faults, _ := b.audit("--class", "task")
	assert.Check(t, is.Regexp("runtime is called .*/copy/runsc, but it runs on the host's kernel", faults["impostor"]))
	assert.Check(t, is.Contains(faults["plain"], "it has the image of the class task"))

	service := command("system", "service", "--time=600", "unix://"+b.path("sock"))
	must(service.Start())
	defer func() { assert.ErrorContains(t, errors.Join(service.Process.Kill(), service.Wait()), "killed") }()
	b.await("Podman's socket", func() bool {
		_, err := os.Stat(b.path("sock"))
		return err == nil
	})
	p := liveProject(t, runtimeOf(pinned), "targets: [{file: compose.yaml, waivers: ["+bothWaivers+"]}]")
	p.env = append(p.env, "DOCKER_HOST=unix://"+b.path("sock"))
	p.sandvet("lock").expect(0)
	p.write("compose.yaml", p.sandvet("render", "--as", "compose").expect(0).stdout)
	for _, command := range []string{"verify", "audit"} {
		p.sandvet(command, "--engine", "docker").expect(3, "is Podman", "`runtime: runsc`", "sudo sandvet audit")
	}
}
