//go:build live

package e2e

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// daemon is a Docker daemon of the test's own, with a registry beside it on loopback.
type daemon struct {
	*project
	daemonKind
	registry string
}

// daemonKind says which Docker it is. The zero value is 26, with the classic image store.
type daemonKind struct {
	is20, containerdStore bool
	// withShim gives it containerd 2, gVisor's shim, and runtimes that go by runtimeType.
	withShim bool
	// bySystemd has systemd make the cgroups, which only the virtual machine has.
	bySystemd bool
}

func (k daemonKind) programs() string {
	if k.is20 {
		return tool("docker-20")
	}
	return tool("docker-26")
}

// within returns the same daemon for use in a subtest.
func (d *daemon) within(t *testing.T) *daemon { return &daemon{d.in(t), d.daemonKind, d.registry} }

// runtimeEntries are what the daemon has. Scripts in the project's folder stand for the ones that misbehave.
func (d *daemon) runtimeEntries() map[string]any {
	entry := func(path string, args ...string) map[string]any {
		return map[string]any{"path": path, "runtimeArgs": args}
	}
	d.write("quiet/runsc", "#!/bin/sh\nexec "+runsc(pinned)+" --ignore-cgroups \"$@\"\n")
	d.write("edits/runsc", fmt.Sprintf(editingWrapper,
		d.path("edit"), d.path("turned"), testkit.Must(runtimes.Runc()), runsc(pinned)))
	d.write("copy/runsc", string(testkit.Must(os.ReadFile(testkit.Must(runtimes.Runc())))))
	if d.withShim {
		shim := func(name, settings string) map[string]any {
			d.write(name+".toml", fmt.Sprintf("binary_name = %q\n[runsc_config]\n%s", runsc(pinned), settings))
			return map[string]any{"runtimeType": format.GVisorShim, "options": map[string]string{
				"TypeUrl": format.GVisorShim + ".options", "ConfigPath": d.path(name + ".toml"),
			}}
		}
		return map[string]any{
			"runsc": shim("runsc", ""), "sandboxed": shim("sandboxed", ""), "raw": shim("raw", `net-raw = "true"`),
			"gvisor": map[string]any{"runtimeType": "io.containerd.runc.v2"},
		}
	}
	return map[string]any{
		"runsc": entry(runsc(pinned)), "runsc-raw": entry(runsc(pinned), "--net-raw"),
		"gvisor": entry(testkit.Must(runtimes.Runc())), "copy": entry(d.path("copy", "runsc")),
		"quiet":       entry(d.path("quiet", "runsc")),
		"edits":       entry(d.path("edits", "runsc")),
		"edits-suid":  entry(d.path("edits", "runsc"), "--allow-suid"),
		"old":         entry(runsc(of2022), "--network=none"),
		"old-seccomp": entry(runsc(of2022), "--network=none", "--oci-seccomp"),
		"2024":        entry(runsc(of2024), "--network=none", "--oci-seccomp"),
	}
}

// editingWrapper runs a script in each bundle, with the root's path in $ROOT.
// A container whose ID is in the file turned gets runc.
const editingWrapper = `#!/bin/sh
for word; do
	if [ "$last" = --bundle ]; then
		(cd "$word" && ROOT=$(sed 's/.*"root":{"path":"\([^"]*\)".*/\1/' config.json) sh -e %q) || exit
	fi
	last=$word
done
if echo "$*" | grep -qsFf %q; then exec %q "$@"; fi
exec %q "$@"
`

// The daemon gets a mount table and a /run of its own, since it and containerd keep sockets there.
const (
	privateRun = "mount -t tmpfs tmpfs /run && "
	inPrivate  = `mkdir -p /etc/docker && mount -t tmpfs tmpfs /etc/docker && exec dockerd --config-file "$@"`
)

func startDaemon(t testing.TB, kind daemonKind, flags ...string) *daemon {
	t.Helper()
	assert.Assert(t, beganWithOnlyLoopback,
		"a test daemon runs only in a network namespace that has nothing but loopback; use `make test`")
	registry := httptest.NewServer(testkit.RegistryHandler())
	t.Cleanup(registry.Close)
	d := &daemon{project: newProject(t), daemonKind: kind, registry: registry.Listener.Addr().String()}
	path := kind.programs() + ":" + os.Getenv("PATH")
	if kind.withShim {
		path = tool("shim") + ":" + tool("gvisor-pinned") + ":" + path
	}
	d.env = []string{"DOCKER_HOST=unix://" + d.path("sock"), "PATH=" + path}
	cgroupParent := d.cgroupParent()
	script, settings := privateRun+inPrivate, map[string]any{
		"hosts": []string{"unix://" + d.path("sock")}, "data-root": d.path("data"), "exec-root": d.path("x"),
		"pidfile":  d.path("pid"),
		"features": map[string]bool{"containerd-snapshotter": kind.containerdStore}, "ip6tables": false,
		"iptables": false, "ip-forward": false, "ip-masq": false, "bridge": "none", "runtimes": d.runtimeEntries(),
		"exec-opts": []string{"native.cgroupdriver=cgroupfs"}, "cgroup-parent": "/" + cgroupParent,
	}
	if kind.bySystemd {
		script, settings["exec-opts"] = inPrivate, []string{"native.cgroupdriver=systemd"} // its bus is in /run
		delete(settings, "cgroup-parent")
	}
	d.write("daemon.json", string(testkit.Must(json.Marshal(settings))))
	process := d.command("unshare",
		append([]string{"--mount", "sh", "-c", script, "sh", d.path("daemon.json")}, flags...)...)
	log := testkit.Must(os.Create(d.path("log")))
	defer log.Close()
	process.Stdout, process.Stderr, process.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	must(process.Start())
	stopped := make(chan error, 1)
	go func() { stopped <- process.Wait() }()
	t.Cleanup(func() {
		assert.Check(t, process.Process.Signal(syscall.SIGTERM))
		assert.Check(t, <-stopped)
		for _, folder := range append(testkit.Must(filepath.Glob("/sys/fs/cgroup/*/"+cgroupParent)),
			"/sys/fs/cgroup/"+cgroupParent) {
			assert.Check(t, cgroup.Remove(context.Background(), folder))
		}
	})
	d.await("the daemon", func() bool {
		assert.Assert(t, len(stopped) == 0, "the daemon ended:\n%s", d.read("log"))
		return d.docker("version").exit == 0
	})
	return d
}

func (d *daemon) cgroupParent() string { return "docker-test-" + filepath.Base(d.dir) }

func (d *daemon) docker(args ...string) result {
	return d.finish(d.command(d.programs()+"/docker", args...))
}

// guestImage has the guest and an empty /tmp.
var guestImage = sync.OnceValue(func() v1.Image {
	guest := testkit.Entry{Name: "guest", Content: string(testkit.Must(os.ReadFile(sandvet + "-guest")))}
	return testkit.Image(testkit.Layer(guest, testkit.Entry{Name: "tmp/", Type: tar.TypeDir}))
})

// push returns a reference to guestImage with this config, by digest.
func (d *daemon) push(name string, config v1.Config) string {
	image := testkit.Must(mutate.Config(guestImage(), config))
	testkit.Push(d.registry+"/"+name+":1", image)
	return d.registry + "/" + name + "@" + testkit.Must(image.Digest()).String()
}

// contents lists the daemon's containers, images, volumes and networks.
func (d *daemon) contents() []string {
	var all string
	for _, list := range [][]string{
		{"ps", "-a", "--format=container {{.ID}} {{.Command}}"},
		{"images", "-a", "--format=image {{.ID}} {{.Repository}}"},
		{"volume", "ls", "--format=volume {{.Name}}"}, {"network", "ls", "--format=network {{.Name}}"},
	} {
		all += d.docker(list...).expect(0).stdout
	}
	return slices.Sorted(strings.Lines(all))
}
