//go:build live

package e2e

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// daemon is a Docker daemon of the test's own, with a registry beside it on loopback.
type daemon struct {
	*project
	registry string
}

// runtimeEntries are what the daemon has. Scripts in the project's folder stand for the ones that misbehave.
func (d *daemon) runtimeEntries() map[string]any {
	entry := func(path string, args ...string) map[string]any {
		return map[string]any{"path": path, "runtimeArgs": args}
	}
	d.write("quiet/runsc", "#!/bin/sh\nexec "+runsc(pinned)+" --ignore-cgroups \"$@\"\n")
	d.write("edits/runsc", fmt.Sprintf(editingWrapper, d.path("edit"), runsc(pinned)))
	d.write("copy/runsc", string(testkit.Must(os.ReadFile(testkit.Must(runtimes.Runc())))))
	return map[string]any{
		"runsc": entry(runsc(pinned)), "runsc-raw": entry(runsc(pinned), "--net-raw"),
		"gvisor": entry(testkit.Must(runtimes.Runc())), "copy": entry(d.path("copy", "runsc")),
		"quiet":       entry(d.path("quiet", "runsc")),
		"edits":       entry(d.path("edits", "runsc")),
		"old":         entry(runsc(packaged), "--network=none"),
		"old-seccomp": entry(runsc(packaged), "--network=none", "--oci-seccomp"),
	}
}

// editingWrapper runs a script in each bundle, with the root's path in $ROOT.
const editingWrapper = `#!/bin/sh
for word; do
	if [ "$last" = --bundle ]; then
		(cd "$word" && ROOT=$(sed 's/.*"root":{"path":"\([^"]*\)".*/\1/' config.json) sh -e %q) || exit
	fi
	last=$word
done
exec %q "$@"
`

// The daemon gets a mount table and a /run of its own, since it and containerd keep sockets there.
const inPrivate = `mount -t tmpfs tmpfs /run && mkdir -p /etc/docker && mount -t tmpfs tmpfs /etc/docker &&
	exec dockerd --config-file "$@"`

func startDaemon(t testing.TB, flags ...string) *daemon {
	t.Helper()
	interfaces := testkit.Must(net.Interfaces())
	assert.Assert(t, !slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0
	}),
		"a test daemon runs only in a network namespace that has nothing but loopback; use `make test`")
	registry := httptest.NewServer(testkit.RegistryHandler())
	t.Cleanup(registry.Close)
	d := &daemon{project: newProject(t), registry: registry.Listener.Addr().String()}
	d.env = []string{"DOCKER_HOST=unix://" + d.path("sock"), "PATH=" + tool("docker") + ":" + os.Getenv("PATH")}
	cgroupParent := d.cgroupParent()
	d.write("daemon.json", string(testkit.Must(json.Marshal(map[string]any{
		"hosts": []string{"unix://" + d.path("sock")}, "data-root": d.path("data"), "exec-root": d.path("x"),
		"pidfile":  d.path("pid"),
		"iptables": false, "ip-forward": false, "ip-masq": false, "bridge": "none", "runtimes": d.runtimeEntries(),
		"exec-opts": []string{"native.cgroupdriver=cgroupfs"}, "cgroup-parent": "/" + cgroupParent,
	}))))
	process := d.command("unshare",
		append([]string{"--mount", "sh", "-c", inPrivate, "sh", d.path("daemon.json")}, flags...)...)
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
	return d.finish(d.command(tool("docker", "docker"), args...))
}

// push returns a reference, by digest, to an image that has the guest and an empty /tmp.
func (d *daemon) push(name string, config v1.Config) string {
	guest := testkit.Entry{Name: "guest", Content: string(testkit.Must(os.ReadFile(sandvet + "-guest")))}
	image := testkit.Must(
		mutate.Config(testkit.Image(testkit.Layer(guest, testkit.Entry{Name: "tmp/", Type: tar.TypeDir})), config))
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
