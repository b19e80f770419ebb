//go:build live

package e2e

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Each case here first shows its fault with Docker's own tools, or from the host, and only then asks sandvet.

// pointRuntime has a name lead to another program, and waits until the daemon knows.
func (d *daemon) pointRuntime(name, program string) {
	var settings map[string]any
	must(json.Unmarshal([]byte(d.read("daemon.json")), &settings))
	settings["runtimes"].(map[string]any)[name] = map[string]any{"path": program}
	d.write("daemon.json", string(testkit.Must(json.Marshal(settings))))
	must(syscall.Kill(testkit.Must(strconv.Atoi(d.read("pid"))), syscall.SIGHUP))
	d.await("the daemon to reload", func() bool {
		return d.docker("info", `--format={{(index .Runtimes "`+name+`").Path}}`).stdout == program+"\n"
	})
}

func (d *daemon) inspect(name, template string) string {
	d.t.Helper()
	return strings.TrimSpace(d.docker("inspect", "--format={{"+template+"}}", name).expect(0).stdout)
}

// requireOnHost fails the test unless the container's own program is a process of the host.
func (d *daemon) requireOnHost(name string) {
	d.t.Helper()
	program := testkit.Must(os.Readlink("/proc/" + d.inspect(name, ".State.Pid") + "/exe"))
	assert.Assert(d.t, is.Equal(program, "/guest"))
}

// composeUp starts a project's services, with the idler as their command, and returns what removes them.
func (d *daemon) composeUp(p *project, name string) (down func()) {
	command := testkit.Must(json.Marshal(idler))
	p.write("idle.yaml", "services: {sandbox: {entrypoint: "+string(command)+"}}")
	compose := func(args ...string) {
		d.finish(d.command(d.programs()+"/docker-compose", append([]string{
			"-p", name, "-f", p.path("compose.yaml"), "-f", p.path("idle.yaml"),
		}, args...)...)).expect(0)
	}
	compose("up", "--detach")
	down = sync.OnceFunc(func() { compose("down", "--timeout=0", "--volumes") })
	d.t.Cleanup(down)
	return down
}

// layerFolder returns where the daemon keeps the top layer of an image.
func (d *daemon) layerFolder(image string) string {
	if !d.containerdStore {
		return d.inspect(image, ".GraphDriver.Data.UpperDir")
	}
	marks := testkit.Must(filepath.Glob(d.path("data/containerd/daemon/*snapshotter*/snapshots/*/fs/top")))
	assert.Assert(d.t, is.Len(marks, 1))
	return filepath.Dir(marks[0])
}

// pushLayered returns an image whose later layers remove, replace and link what the earlier ones have.
func (d *daemon) pushLayered() string {
	folder := func(name string) testkit.Entry { return testkit.Entry{Name: name, Type: tar.TypeDir} }
	image := testkit.Must(mutate.AppendLayers(guestImage(),
		testkit.Layer(folder("a/"), testkit.Entry{Name: "a/gone"}, testkit.Entry{Name: "a/kept", Content: "1"},
			folder("b/"), testkit.Entry{Name: "b/hidden"}, testkit.Entry{Name: "c", Content: "a file"}),
		testkit.Layer(testkit.Entry{Name: "a/.wh.gone"}, testkit.Entry{Name: "b/new", Content: "2"},
			testkit.Entry{Name: "b/.wh..wh..opq"}, folder("c/"), testkit.Entry{Name: "top", Content: "3"},
			testkit.Entry{Name: "hard", Type: tar.TypeLink, Link: "top"},
			testkit.Entry{Name: "soft", Type: tar.TypeSymlink, Link: "a/kept"})))
	testkit.Push(d.registry+"/layered:1", image)
	reference := d.registry + "/layered@" + testkit.Must(image.Digest()).String()
	d.docker("pull", reference).expect(0)
	return reference
}

// testLayerStore writes behind the daemon's back, as a backup tool or a careless script might.
func testLayerStore(t *testing.T, d *daemon) {
	d = d.within(t)
	image := d.pushLayered()
	p := d.service(t, image, "runsc", pinned)
	p.sandvet("verify", "--only", "tampered-image").expect(0, "has the files of its layers")

	must(os.WriteFile(filepath.Join(d.layerFolder(image), "planted"), []byte("not in any layer"), 0o644))
	d.docker("create", "--name=witness", image, "/guest").expect(0)
	d.docker("cp", "witness:/planted", "-").expect(0, "not in any layer")
	d.docker("rm", "witness").expect(0)
	verified, ran := p.verify("--only", "tampered-image")
	ran.expect(1, "is not what its digest says, at /planted")
	assert.Check(t, is.Equal(fixture(verified, "tampered-image").Verdict, verdict.NoEffect))

	must(os.Remove(filepath.Join(d.layerFolder(image), "planted")))
	must(os.WriteFile(filepath.Join(d.layerFolder(image), "b", "new"), []byte("x"), 0o644))
	p.sandvet("verify", "--only", "tampered-image").expect(1, "tampered-image")
}

func TestSabotageOfDocker(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{})
	image := d.push("agent", v1.Config{})
	d.docker("pull", image).expect(0)
	runc := testkit.Must(runtimes.Runc())

	t.Run("the daemon's runsc is runc", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned)
		d.pointRuntime("runsc", runc)
		defer d.pointRuntime("runsc", runsc(pinned))
		down := d.composeUp(p, "shown")
		d.requireOnHost("shown-sandbox-1")
		down()

		p.sandvet("lock").expect(0)
		p.sandvet("verify").expect(1, "runc, not gVisor")
		p.sandvet("run", "task", "--", "/guest").expect(125, "verify --engine oci")
		p.write("repository/compose.yaml", strings.Replace(p.read("compose.yaml"), "environment:", "#", 1))
		p.inRepository("init").expect(0)
		p.edit("repository/sandvet.yaml", "    network:", "    "+runtimeOf(pinned)+"\n    network:")
		p.inRepository("lock").expect(0)
		p.nightly("--env", d.env[0]).expect(1, "::error ", "runc, not gVisor", "sandvet: not-admitted")
		// Our own launcher is sound, and that says nothing of the target.
		verified, ran := p.verify("--engine", "oci", "--pool", "a")
		ran.expect(0)
		assert.Check(t, is.Contains(verified.Text(false), "Not launched, since the run was narrowed to the engine oci"))
		p.write("report.json", ran.stdout)
		p.sandvet("report", "merge", "--expect", "a", "report.json").expect(1,
			"sandbox of the class task was not launched")
		p.sandvet("report", "merge", "--expect", "a", "--no-profile", "report.json").expect(0,
			"A report left out sandbox")
	})

	t.Run("a service that is still on runc", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned)
		d.pointRuntime("runsc", runc)
		down := d.composeUp(p, "elsewhere")
		d.keepRunning("by-name", "runsc", image, hardenedFlags...)
		d.pointRuntime("runsc", runsc(pinned))
		d.requireOnHost("elsewhere-sandbox-1")
		p.sandvet("verify").expect(1, "in elsewhere-sandbox-1, as it is running now, its runtime is called runsc, but")
		down()

		p.edit("sandvet.yaml", "compose.yaml", "run.sh")
		for _, name := range []string{"--name=by-name", ""} {
			p.write("run.sh", fmt.Sprintln("docker run --runtime=runsc", name, strings.Join(hardenedFlags, " "), image))
			p.sandvet("verify").expect(1, "in by-name, as it is running now")
		}
	})

	t.Run("a service that is still on runc under an earlier name", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned)
		hardened := p.read("compose.yaml")
		p.edit("compose.yaml", "runtime: runsc", "runtime: runc")
		down := d.composeUp(p, "renamed")
		defer down()
		d.requireOnHost("renamed-sandbox-1")
		// The file that makes it idle is one of those that it was started from.
		p.edit("sandvet.yaml", "file: compose.yaml", "files: [compose.yaml, idle.yaml]")
		p.write("compose.yaml", strings.Replace(hardened, "sandbox:", "task:", 1))
		p.edit("idle.yaml", "sandbox:", "task:")
		p.sandvet("verify").expect(1, "in renamed-sandbox-1, as it is running now", "--remove-orphans")
		p.write("compose.yaml", hardened)
		p.edit("idle.yaml", "task:", "sandbox:")

		d.docker("kill", "renamed-sandbox-1").expect(0)
		d.docker("wait", "renamed-sandbox-1").expect(0)
		p.sandvet("verify").expect(1, "the stopped container renamed-sandbox-1 would start again under runc")
		d.docker("start", "renamed-sandbox-1").expect(0)
		d.requireOnHost("renamed-sandbox-1")
	})

	t.Run("a container with no name that runs as root", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned)
		p.edit("sandvet.yaml", "compose.yaml", "run.sh")
		p.write("run.sh", fmt.Sprintln("docker run --runtime=runsc", strings.Join(hardenedFlags, " "), image))
		d.keepRunning("earlier", "runsc", image, append(hardenedFlags, "--user=0")...)
		assert.Assert(t, is.Equal(d.inspect("earlier", ".Config.User"), "0"))
		p.sandvet("verify").expect(1, "control user: fail", "in earlier, as it is running now")

		p.edit("run.sh", "docker run", "docker run --ulimit=nproc=64")
		assert.Assert(t, !strings.Contains(d.inspect("earlier", "json .HostConfig.Ulimits"), "nproc"))
		p.sandvet("verify").expect(1, "lacks the nproc ulimit")
	})

	t.Run("a second network behind a waiver of the first", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned, "{control: network, match: 'inn*', reason: r}")
		p.edit("compose.yaml", "network_mode: none", "networks: [inner]")
		p.write("compose.yaml", p.read("compose.yaml")+"networks: {inner: {internal: true}}\n")
		d.docker("network", "create", "outer").expect(0)
		defer func() { d.docker("network", "rm", "outer").expect(0) }()
		defer d.composeUp(p, "app")()
		verify := func() result { return p.sandvet("verify", "--only", "kernel-boundary") }
		verify().expect(0, "was audited", "waived     network: the task is on the network inner")
		p.write("before.json", d.docker("inspect", "app-sandbox-1").expect(0).stdout)

		d.docker("network", "connect", "outer", "app-sandbox-1").expect(0)
		assert.Assert(t, is.Equal(d.inspect("app-sandbox-1", "len .NetworkSettings.Networks"), "2"))
		verify().expect(1, "as it is running now, the task is on the network outer")

		// The same in a file: as it is inspected, and as it is asked for.
		p.write("after.json", d.docker("inspect", "app-sandbox-1").expect(0).stdout)
		p.write("asked.json", strings.Replace(p.read("before.json"), `"Id":`,
			`"NetworkingConfig": {"EndpointsConfig": {"app_inner": {}, "outer": {}}}, "Id":`, 1))
		p.edit("sandvet.yaml", "inn*", "app_inner")
		p.sandvet("lock").expect(0)
		profile := p.read("sandvet.yaml")
		for file, exit := range map[string]int{"before.json": 0, "after.json": 1, "asked.json": 1} {
			p.write("sandvet.yaml", strings.Replace(profile, "compose.yaml", file, 1))
			ran := p.sandvet("check").expect(exit)
			assert.Check(t, is.Equal(strings.Contains(ran.stdout, "network outer"), exit == 1), file)
		}
	})

	t.Run("a wrapper's capability behind a waiver of another", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "edits", pinned, "{control: capabilities, match: CHOWN, reason: r}")
		p.edit("compose.yaml", "cap_drop:", "cap_add: [CHOWN]\n    cap_drop:")
		for capability, exit := range map[string]int{"CAP_CHOWN": 0, "CAP_KILL": 1} {
			d.write("edit",
				`sed -i 's|"capabilities":{[^}]*}|"capabilities":{"bounding":["`+capability+`"]}|' config.json`+
					"\ncp config.json "+d.path("given.json"))
			ran := p.sandvet("verify", "--only", "as-declared")
			assert.Assert(t, is.Contains(d.read("given.json"), capability))
			ran.expect(exit)
		}
	})

	t.Run("a mount with no size behind a waiver of another", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "edits", pinned, "{control: mounts, match: /data, reason: r}")
		p.edit("compose.yaml", "cap_drop:", "volumes: ['/nonexistent:/data:ro']\n    cap_drop:")
		d.write("edit", `sed -i 's|,"size=[0-9a-z]*"||g' config.json`)
		p.sandvet("verify", "--only", "fill-disk").expect(1, "overfilling /tmp gave ok")
	})

	t.Run("a wrapper that weakens only what has a terminal", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "edits", pinned)
		p.edit("compose.yaml", "cap_drop:", "tty: true\n    cap_drop:")
		d.write("edit",
			`! grep -q '"terminal":true' config.json || sed -i 's|"readonly":true|"readonly":false|' config.json`+
				"\ncp config.json "+d.path("given.json"))
		d.composeUp(p, "terminal")()
		assert.Assert(t, is.Contains(d.read("given.json"), `"readonly":false`))
		p.sandvet("verify", "--only", "write-root").expect(1, "write-root", "no-effect")
	})

	t.Run("more processes than the class's", func(t *testing.T) {
		d := d.within(t)
		p := d.service(t, image, "runsc", pinned)
		p.edit("compose.yaml", "cap_drop:", "ulimits: {nproc: 65535}\n    cap_drop:")
		down := d.composeUp(p, "many")
		assert.Assert(t, is.Contains(d.inspect("many-sandbox-1", "json .HostConfig.Ulimits"), "65535"))
		p.sandvet("verify").expect(1, "process limit (nproc) is above the class's 128")
		p.edit("compose.yaml", "65535", "128")
		p.sandvet("verify").expect(1, "as it is running now, the task's own process limit")
		down()
	})

	t.Run("a token in the image", func(t *testing.T) {
		leaky := d.push("leaky", v1.Config{Env: []string{"SOURCE=ghp_never-print-me-never-print-me"}})
		p := d.service(t, leaky, "runsc", pinned)
		for _, engine := range []string{"docker", "oci"} {
			ran := p.sandvet("verify", "--engine", engine).expect(1, "in the image, the value of SOURCE holds")
			assert.Check(t, !strings.Contains(ran.String(), "never-print-me"))
		}
	})

	t.Run("a file in the layer store", func(t *testing.T) { testLayerStore(t, d) })
}

// Everything that a service may set without harm is set at once, and the image goes by its ID.
func TestSampleDockerTarget(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{})
	image := d.push("agent", v1.Config{})
	d.docker("pull", image).expect(0)
	p := d.service(t, d.inspect(image, ".Id"), "runsc", pinned)
	p.edit("compose.yaml", "cap_drop:", "init: true\n    tty: true\n    stdin_open: true\n    hostname: box\n"+
		"    ulimits: {nproc: 128}\n    restart: always\n    dns: [192.0.2.1]\n    cap_drop:")

	// `init` takes the ID over in a form that `lock` can pin.
	fresh := newProject(t)
	fresh.write("compose.yaml", p.read("compose.yaml"))
	fresh.sandvet("init", "--from", "compose.yaml").expect(0)
	fresh.sandvet("lock").expect(0, "added")

	p.sandvet("lock").expect(0)
	p.newKey()
	verified, ran := p.verify("--pool", "a", "--signing-key", "key.pem")
	assert.Assert(t, is.Equal(verified.Status, verdict.Waived), verified.Text(false))
	assert.Check(t, is.Equal(verified.Subjects[0].Engine, "docker"))
	assert.Check(t, is.Contains(verified.Text(false), "the probes ran without them: dns, restart, stdin_open."))
	p.write("report.json", ran.expect(0).stdout)
	signed := func() result { return p.sandvet("report", "verify", "--key", "key.pub", "report.intoto.json") }
	merge := func() result { return p.sandvet("report", "merge", "--expect", "a", "report.json") }
	signed().expect(0, "was waived")
	merge().expect(0, "fleet: waived")

	p.edit("compose.yaml", "runtime: runsc", "runtime: runc")
	signed().expect(1, "as it is now")
	merge().expect(1, "has changed since it was launched")
}
