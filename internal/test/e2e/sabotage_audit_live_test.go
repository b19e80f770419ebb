//go:build live

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pushWithShell returns Debian with the guest in it, for the tests that look around inside a sandbox.
func (d *daemon) pushWithShell() string {
	debian := static.NewLayer(testkit.Must(os.ReadFile(tool("debian-agent", "rootfs.tar"))), types.OCIUncompressedLayer)
	image := testkit.Must(mutate.AppendLayers(guestImage(), debian))
	image = testkit.Must(mutate.Config(image, v1.Config{Env: []string{"PATH=/usr/bin"}}))
	testkit.Push(d.registry+"/shell:1", image)
	return d.registry + "/shell@" + testkit.Must(image.Digest()).String()
}

// inDaemonsMounts runs a script where the daemon's own mounts are.
func (d *daemon) inDaemonsMounts(script string) result {
	return d.finish(d.command("nsenter", "--mount=/proc/"+d.read("pid")+"/ns/mnt", "sh", "-ec", script))
}

const privateVolume = "--mount=type=volume,dst=/workspace,volume-opt=type=tmpfs,volume-opt=device=tmpfs," +
	"volume-opt=o=size=8m"

// Each case first shows its fault from inside the sandbox, or with Docker's own tools, and only then asks sandvet.
func TestSabotageOfAudit(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	outer := startDaemon(t, daemonKind{})
	image, other := outer.pushWithShell(), outer.push("other", v1.Config{Env: []string{"OTHER=1"}})
	outer.docker("pull", image).expect(0)
	outer.docker("pull", other).expect(0)
	hardened := func(more ...string) []string { return slices.Concat(hardenedFlags, more) }
	inside := func(d *daemon, name, script string) result { return d.docker("exec", name, "sh", "-c", script) }
	each := func(name string, test func(t *testing.T, d *daemon, p *project)) {
		t.Run(name, func(t *testing.T) {
			p := outer.service(t, image, "runsc", pinned)
			p.sandvet("lock").expect(0)
			// As under sudo, nothing says where the daemon is.
			p.env = append(p.env, "DOCKER_HOST=unix:///nonexistent")
			test(t, outer.within(t), p)
		})
	}

	each("what is on the host's kernel", func(t *testing.T, d *daemon, p *project) {
		d.keepRunning("good", "runsc", image, hardened(privateVolume, "--tty", "--init")...)
		d.keepRunning("database", "runc", other, "--network=none")
		d.keepRunning("unsandboxed", "runc", image, hardenedFlags...)
		d.requireOnHost("unsandboxed")
		audited := p.expectFaults(map[string]string{
			"good":        "",
			"unsandboxed": "runtime: it has the image of the class task, but it runs on the host's kernel.*",
		}, "--class", "task")
		assert.Check(t, is.Regexp(`Not audited, since .*: database\.`, audited.Text(false)))
		d.keepRunning("impostor", "gvisor", other, hardenedFlags...)
		d.requireOnHost("impostor")
		p.expectFaults(map[string]string{
			"good": "", "impostor": "runtime: its runtime is called gvisor, but .*",
			"database":    "runtime: it was named as a workload, but .*",
			"unsandboxed": "runtime: it has the image of the class task, .*",
		}, "--workload", "data*")
		p.sandvet("audit", "--workload", "databse").expect(2, `no running container is called "databse"`)
	})

	each("what is on the host's kernel between restarts", func(_ *testing.T, d *daemon, p *project) {
		d.docker("run", "--detach", "--name=crashing", "--network=none", "--restart=on-failure:20", image, "false").
			expect(0)
		defer func() { d.docker("rm", "--force", "crashing").expect(0) }()
		d.await("a long wait", func() bool { return d.inspect("crashing", "ge .RestartCount 4") == "true" })
		p.expectFaults(map[string]string{"crashing": "runtime: .*(being restarted under runc|host's kernel).*"},
			"--class", "task")
	})

	each("volumes that only look private", func(_ *testing.T, d *daemon, p *project) {
		lookalike := d.path("volumes", strings.Repeat("a", 64), "_data")
		d.inDaemonsMounts(fmt.Sprintf(`for each in %s %s; do
			mkdir -p $each; mount -t tmpfs -o size=8m tmpfs $each; echo from the host > $each/note; done`,
			d.path("host"), lookalike)).expect(0)
		d.keepRunning("bound", "runsc", image, hardened("--mount=type=volume,dst=/workspace,volume-opt=type=none,"+
			"volume-opt=o=bind,volume-opt=device="+d.path("host"))...)
		d.keepRunning("lookalike", "runsc", image, hardened("--volume="+lookalike+":/workspace")...)
		d.keepRunning("neighbour", "runc", image, "--network=none", privateVolume)
		d.keepRunning("borrower", "runsc", image, hardened("--volumes-from=neighbour")...)
		d.keepRunning("lender", "runsc", image, hardened(privateVolume)...)
		d.keepRunning("reader", "runc", image, "--network=none", "--volumes-from=lender")
		d.keepRunning("tapped", "runsc", image, hardened(privateVolume)...)
		d.inDaemonsMounts(fmt.Sprintf("mkdir %[1]s; mount --bind %s %[1]s; echo from the host > %[1]s/note",
			d.path("tap"), d.inspect("tapped", "(index .Mounts 0).Source"))).expect(0)
		defer d.inDaemonsMounts("umount " + d.path("tap"))
		for _, name := range []string{"neighbour", "reader"} {
			inside(d, name, "echo from the host > /workspace/note").expect(0)
		}
		for _, name := range []string{"bound", "lookalike", "borrower", "lender", "tapped"} {
			inside(d, name, "cat /workspace/note").expect(0, "from the host")
		}
		p.expectFaults(map[string]string{
			"bound": "mounts: the host path " + d.path("host") + " .*", "lookalike": "mounts: the host path .*",
			"borrower":  "mounts: .*the task gets every mount of neighbour.*",
			"neighbour": "runtime: .*", "reader": "runtime: .*",
			"lender": "mounts: the container reader has the volume on /workspace too",
			"tapped": "mounts: the volume on /workspace is not its own: .* on " + d.path("tap"),
		})
	})

	each("a tapped volume behind a waiver of another", func(_ *testing.T, d *daemon, p *project) {
		p.edit("sandvet.yaml", "waivers: [", "waivers: [{control: mounts, match: cache, reason: r}, ")
		d.t.Cleanup(func() { d.docker("volume", "rm", "cache").expect(0) })
		d.keepRunning("tapped", "runsc", image, hardened(privateVolume, "--volume=cache:/cache:ro")...)
		source := d.inspect("tapped", `range .Mounts}}{{if eq .Destination "/workspace"}}{{.Source}}{{end}}{{end`)
		d.inDaemonsMounts(fmt.Sprintf("mkdir %[1]s; mount --bind %s %[1]s; echo from the host > %[1]s/note",
			d.path("second-tap"), source)).expect(0)
		defer d.inDaemonsMounts("umount " + d.path("second-tap"))
		inside(d, "tapped", "cat /workspace/note").expect(0, "from the host")
		p.sandvet("audit", "--class", "task").expect(1, "the volume on /workspace is not its own")
	})

	each("what an exec left behind", func(t *testing.T, d *daemon, p *project) {
		const leave, token = "sleep 1800 >/dev/null 2>&1 &", "ghp_never-print-me-never-print-me"
		want := map[string]string{}
		for name, each := range map[string]struct{ flag, shows, fault string }{
			"plain":      {"--env=MOTTO=never-print-me", "Uid:\t4242", ""},
			"root":       {"--user=0", "Uid:\t0", "user: a process in it runs as uid 0, and not as 4242.*"},
			"group":      {"--user=4242:0", "Gid:\t0", "user: a process in it is in the group 0.*"},
			"privileged": {"--privileged", "CapBnd:\t000001ff", "capabilities: a process in it has capabilities .*"},
			"secret": {"--env=SOURCE=" + token, "SOURCE=",
				"secrets: .* the value of SOURCE holds a password or a key"},
		} {
			d.keepRunning(name, "runsc", image, hardenedFlags...)
			d.docker("exec", each.flag, name, "sh", "-c", leave+" cat /proc/$!/status; env").expect(0, each.shows)
			assert.Assert(t, is.Equal(d.inspect(name, "len .ExecIDs"), "0"), "Docker knows of none")
			want[name] = each.fault
		}
		p.expectFaults(want)

		d.docker("exec", "--detach", "--env=OPAQUE=never-print-me", "plain", "sleep", "1800").expect(0)
		want["plain"] = "secrets: an exec was given OPAQUE, which the class does not declare with this value"
		p.expectFaults(want, "--class", "task")
	})

	each("an exec under a gVisor that cannot be read", func(_ *testing.T, d *daemon, p *project) {
		d.keepRunning("old", "2024", other, hardenedFlags...)
		p.expectFaults(map[string]string{"old": ""})
		d.docker(append([]string{"exec", "--detach", "old"}, idler...)...).expect(0)
		p.expectFaults(map[string]string{"old": "secrets: an exec has a process .* does not say with which variables"})
	})

	each("a secret that a commit baked in", func(t *testing.T, d *daemon, p *project) {
		d.docker("create", "--name=session", "--env=API_TOKEN=never-print-me", other, "/guest").expect(0)
		committed := strings.TrimSpace(d.docker("commit", "session").expect(0).stdout)
		d.docker("rm", "session").expect(0)
		t.Cleanup(func() { d.docker("rmi", committed).expect(0) })
		assert.Assert(t, is.Contains(d.inspect(committed, ".Config.Env"), "API_TOKEN="))
		d.keepRunning("restored", "runsc", committed, hardenedFlags...)
		p.expectFaults(map[string]string{"restored": "secrets: in the image, API_TOKEN is named like a credential"})
	})

	each("a reviewed sandbox", func(t *testing.T, d *daemon, p *project) {
		p.edit("sandvet.yaml", "waivers: [", "waivers: [{control: capabilities, match: CHOWN, reason: r}, "+
			"{control: mounts, match: '/data/*', reason: r}, ")
		reviewed := hardened("--cap-add=CHOWN", "--volume="+d.path("quiet")+":/data/in:ro")
		d.keepRunning("reviewed", "runsc", image, reviewed...)
		p.sandvet("audit").expect(1)
		ran := p.sandvet("audit", "--class", "task", "--format", "json").expect(0)
		assert.Check(t, is.Equal(ran.report().Status, verdict.Waived))
		assert.Check(t, is.Regexp(`(?s)waived +capabilities: .*CAP_CHOWN.*waived +mounts: `, ran.report().Text(false)))

		d.keepRunning("more", "runsc", image, append(reviewed, "--cap-add=KILL", "--oom-kill-disable",
			"--volume="+d.path("copy")+":/other:ro")...)
		p.expectFaults(map[string]string{
			"reviewed": "",
			"more":     "capabilities: [^\n]*CAP_KILL\nmounts: [^\n]* on /other\nmemory: [^\n]*oom-kill-disable.*",
		}, "--class", "task")
	})

	each("what two targets' waivers allow together", func(_ *testing.T, d *daemon, p *project) {
		p.edit("sandvet.yaml", "targets: [{file: compose.yaml, waivers: [", "targets: ["+
			"{file: a.yaml, waivers: [{control: capabilities, match: CHOWN, reason: r}]}, "+
			"{file: b.yaml, waivers: [{control: capabilities, match: KILL, reason: r}, ")
		d.keepRunning("one", "runsc", image, hardened("--cap-add=KILL")...)
		d.keepRunning("both", "runsc", image, hardened("--cap-add=KILL", "--cap-add=CHOWN")...)
		inside(d, "both", "grep CapBnd /proc/1/status").expect(0, "0000000000000021")
		p.expectFaults(map[string]string{"one": "", "both": "(?s)capabilities: .*CAP_KILL.*"}, "--class", "task")
	})

	each("a secret in a variable that every container has", func(_ *testing.T, d *daemon, p *project) {
		d.keepRunning("named", "runsc", image, hardened("--env=HOSTNAME=ghp_never-print-me-never-print-me")...)
		inside(d, "named", "cat /proc/1/environ").expect(0, "HOSTNAME=ghp_")
		p.expectFaults(map[string]string{"named": "secrets: the value of HOSTNAME holds a password or a key"})
	})

	each("a file in the layer store", func(_ *testing.T, d *daemon, p *project) {
		planted := d.layerFolder(image) + "/planted"
		must(os.WriteFile(planted, []byte("not in any layer"), 0o644))
		defer os.Remove(planted)
		d.keepRunning("changed", "runsc", image, hardenedFlags...)
		inside(d, "changed", "cat /planted").expect(0, "not in any layer")
		p.expectFaults(map[string]string{"changed": "image: .* is not what its digest says, at /planted"})
	})
}

// gVisor 2024 restores a snapshot under any spec, and the snapshot's processes keep their rights.
func TestSabotageByRestore(t *testing.T) {
	t.Parallel()
	if !isAlone(t) {
		return
	}
	b := newBare(t)
	runtime := func(script string) *exec.Cmd {
		return b.command("sh", "-ec",
			fmt.Sprintf(`runsc() { %s --root /run/%s --network=none --oci-seccomp "$@"; }; %s`,
				runsc(of2024), b.parent, script))
	}
	stop := b.start("session", of2024, []string{"--oci-seccomp"}, func(c *specs.Spec) { c.Process.User.UID = 0 }, "")
	b.finish(runtime("mkdir snapshot; runsc checkpoint --image-path snapshot session")).expect(0)
	stop()
	b.edit("session/config.json", `"uid":0`, `"uid":10001`)
	defer func() { b.finish(runtime("runsc delete --force session")).expect(0) }()
	b.finish(runtime(`
		runsc restore --detach --image-path snapshot --bundle "$PWD/session" session </dev/null >log 2>&1 ||
		! cat log`)).expect(0)
	assert.Assert(t, is.Regexp(`(?m)^0 +1 `, b.finish(runtime("runsc ps session")).expect(0).stdout))
	b.expectFaults(map[string]string{"session": "user: a process in it runs as uid 0, and not as 10001"})
}
