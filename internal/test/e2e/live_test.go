//go:build live

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The builds of gVisor: the one that we pin, and those of Debian 12 and 13.
const pinned, of2022, of2024 = "pinned", "2022", "2024"

var (
	everyBuild = []string{pinned, of2022, of2024}
	// builds are the newest and the oldest, for what takes too long to run on each.
	builds = []string{pinned, of2022}
)

const threads = `smoke: [[python3, -c, "import threading; t = threading.Thread(target=print); t.start(); t.join()"]]`

func runsc(build string) string { return tool("gvisor-"+build, "runsc") }

func pythonLayer() v1.Layer {
	// Every project unpacks it, and no test reads a manual or runs Perl.
	trim := exec.Command("sh", "-c", `tar --delete ./usr/share/doc ./usr/share/man ./usr/share/locale \
		./usr/share/perl ./var/lib/dpkg < "$0"`, tool("debian-python-venv", "rootfs.tar"))
	return static.NewLayer(testkit.Must(trim.Output()), types.OCIUncompressedLayer)
}

var debian = sync.OnceValue(func() string {
	dir := filepath.Join(shared, "debian")
	testkit.WriteLayout(dir, "1", testkit.Image(pythonLayer()))
	return "image: oci:" + dir + ":1"
})

// liveProject is locked, has a state folder of its own, and fails its test if anything is left behind.
func liveProject(t testing.TB, settings ...string) *project {
	t.Helper()
	p := newProject(t)
	p.env = []string{"SANDVET_STATE=" + p.path("state")}
	if !slices.ContainsFunc(settings, func(setting string) bool { return strings.HasPrefix(setting, "image:") }) {
		// Probes need nothing from an image, and a small one unpacks at once.
		testkit.WriteLayout(p.path("image"), "1",
			testkit.Image(testkit.Layer(testkit.Entry{
				Name: "guest", Content: string(testkit.Must(os.ReadFile(sandvet + "-guest"))),
			})))
		settings = append(settings, "image: oci:image:1")
	}
	p.profile(settings...)
	p.watchRuns()
	t.Cleanup(p.requireNothingLeft)
	return p
}

// copyOfGVisor returns the runsc of a copy of the pinned build, which any user can read and the test can edit. A child
// process makes it, so that no fork of ours holds it open for writing.
func (p *project) copyOfGVisor() string {
	p.finish(p.command("cp", "-rL", tool("gvisor-pinned")+"/.", "gvisor")).expect(0)
	return p.path("gvisor", "runsc")
}

func runtimeOf(build string) string { return fmt.Sprintf("runtime: {path: %q}", runsc(build)) }

// admitted locks and verifies.
func (p *project) admitted() *project {
	p.t.Helper()
	p.sandvet("lock").expect(0)
	p.sandvet("verify", "-q").expect(0, "task: admitted")
	return p
}

func (p *project) verify(args ...string) (*report.Report, result) {
	p.t.Helper()
	ran := p.sandvet(append([]string{"verify", "-q", "--format", "json"}, args...)...)
	return ran.report(), ran
}

func fixture(r *report.Report, id string) verdict.Fixture {
	fixtures := r.Subjects[0].Fixtures
	return fixtures[slices.IndexFunc(fixtures, func(f verdict.Fixture) bool { return f.ID == id })]
}

func (p *project) record(name string) (record run.Record) {
	p.t.Helper()
	assert.NilError(p.t, json.Unmarshal([]byte(p.read(name)), &record))
	return record
}
