//go:build live

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (p *project) expectWaived() {
	p.t.Helper()
	p.sandvet("lock").expect(0)
	verified, _ := p.verify()
	assert.Assert(p.t, is.Equal(verified.Status, verdict.Waived), verified.Text(false))
}

// archived saves an image as a docker-archive, and returns the file and its pin.
func (d *daemon) archived(file string, config v1.Config) (path, pin string) {
	image := testkit.Must(mutate.Config(guestImage(), config))
	must(tarball.WriteToFile(d.path(file), testkit.Must(name.NewTag("loaded:"+file)), image))
	return d.path(file), testkit.Must(image.ConfigName()).String()
}

func TestDockerWithTheContainerdStore(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{containerdStore: true})
	archive, pin := d.archived("agent", v1.Config{})
	// This one has the same layers, and another config.
	other, _ := d.archived("other", v1.Config{Env: []string{"OTHER=1"}})
	standIn := "registry.example/task@" + pin
	loaded := func(t *testing.T) *project {
		p := d.service(t, standIn, "runsc", pinned)
		p.edit("sandvet.yaml", standIn, "docker-archive:"+archive)
		return p
	}

	t.Run("a pulled image", func(t *testing.T) {
		d.service(t, d.push("pulled", v1.Config{User: "1"}), "runsc", pinned).
			sandvet("verify", "--engine", "docker", "--only", "identity").expect(0, "partial")
	})
	t.Run("a file in the layer store", func(t *testing.T) { testLayerStore(t, d) })
	d.docker("load", "--input", other).expect(0)
	t.Run("an archive that is not loaded", func(t *testing.T) {
		loaded(t).sandvet("verify", "--engine", "docker").expect(2, "`docker load`")
	})
	d.docker("load", "--input", archive).expect(0)
	t.Run("a loaded archive", func(t *testing.T) { loaded(t).expectWaived() })
	t.Run("running containers of both", func(t *testing.T) {
		d := d.within(t)
		for image, want := range map[string]int{"agent": 0, "other": 1} {
			d.keepRunning(image, "runsc", "loaded:"+image, hardenedFlags...)
			inspected := d.docker("inspect", image).expect(0).stdout
			t.Run(image, func(t *testing.T) {
				p := loaded(t)
				p.edit("sandvet.yaml", "compose.yaml", "inspect.json")
				p.write("inspect.json", strings.Replace(inspected, "loaded:"+image, standIn, 1))
				p.sandvet("verify", "--engine", "docker", "--only", "kernel-boundary").expect(want, "was audited")
			})
		}
	})
}

func TestDocker20(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{is20: true})
	d.service(t, d.push("agent", v1.Config{}), "runsc", pinned).
		sandvet("verify", "--engine", "docker", "--only", "as-declared,blocked-syscall,write-root,memory-hog").
		expect(0, "partial")
}

func TestDoctorAsksDocker(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{})
	p := d.service(t, d.push("agent", v1.Config{}), "runsc", pinned)
	// Only the daemon knows where its runtime is.
	p.edit("sandvet.yaml", runtimeOf(pinned), "runtime: {path: runsc}")
	p.env = append(p.env, "PATH="+filepath.Dir(testkit.Must(runtimes.Runc())))
	p.sandvet("doctor", "--engine", "docker").expect(0, "it answers on this machine")
	p.env = append(p.env, "DOCKER_HOST=unix://"+p.path("no.sock"))
	p.sandvet("doctor", "--engine", "docker").expect(3, "no.sock")
}

func TestDockerWithGVisorsShim(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, daemonKind{withShim: true})
	image := d.push("agent", v1.Config{})
	d.docker("pull", image).expect(0)
	for runtime, each := range map[string]struct {
		only string
		exit int
		says string
	}{
		"runsc":           {"as-declared,blocked-syscall,cpu-burn,memory-hog", 0, "partial"},
		format.GVisorShim: {"missing-runtime", 0, "partial"},
		"sandboxed":       {"kernel-boundary", 0, "partial"},
		"raw":             {"runtime-flags", 1, "gVisor is running with --net-raw"},
		"gvisor":          {"kernel-boundary", 1, "the probe ran as a process of the host"},
	} {
		t.Run(runtime, func(t *testing.T) {
			p := d.service(t, image, runtime, pinned)
			p.edit("compose.yaml", "cpus:", "annotations: {io.kubernetes.cri.container-type: sandbox}\n    cpus:")
			p.sandvet("verify", "--engine", "docker", "--only="+each.only).expect(each.exit, each.says)
		})
	}
	t.Run("with a release of gVisor", func(t *testing.T) {
		mirror := gVisorMirror()
		defer mirror.Close()
		p := d.service(t, image, "runsc", pinned)
		p.env = append(p.env, release.MirrorVariable+"="+mirror.URL, "PATH="+p.dir)
		p.edit("sandvet.yaml", runtimeOf(pinned), "runtime: {release: "+looseRelease+"}")
		p.sandvet("verify", "--engine", "docker").expect(3, "docker names no program", "not-admitted")
		p.sandvet("doctor", "--engine", "docker").expect(3, "docker names no program")
	})
	t.Run("with no annotation", func(t *testing.T) {
		d.service(t, image, "runsc", pinned).sandvet("verify", "--engine", "docker").
			expect(1, "inconclusive", "container-type=sandbox")
	})
}

const weakService = `  weak:
    image: %s
    runtime: runc
    cap_add: [SYS_ADMIN]
    network_mode: none
    volumes: ["./quiet:/data:ro"]
    environment: {API_TOKEN: never-print-me}
    mem_limit: 64m
`

// testRealCompose holds what `check` makes of a file to what it makes of the containers that Compose created from it.
func testRealCompose(t *testing.T, d *daemon, image string) {
	d.write("compose.yaml", fmt.Sprintf(hardenedService, image, "runsc")+fmt.Sprintf(weakService, image))
	compose := func(verb string) { d.finish(d.command(d.programs()+"/docker-compose", "-p", "app", verb)).expect(0) }
	compose("create")
	defer compose("down")
	d.write("inspect.json", d.docker("inspect", "app-sandbox-1", "app-weak-1").expect(0).stdout)
	d.write("image.json", d.docker("image", "inspect", image).expect(0).stdout)

	failures := func(file string) (failed [][]string) {
		checked := d.sandvet("check", file, "--context", "image.json", "--format", "json").expect(1).report()
		for _, subject := range checked.Subjects {
			failed = append(failed, subject.FailedControls())
		}
		return failed
	}
	elsewhere := []string{"supervision", "evidence"}
	written := failures("compose.yaml")
	assert.Assert(t, len(written) == 2 && slices.Equal(written[0], elsewhere) && len(written[1]) > 8, "%v", written)
	assert.Check(t, is.DeepEqual(failures("inspect.json"), written))
}
