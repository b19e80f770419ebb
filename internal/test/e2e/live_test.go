//go:build live

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The two builds of gVisor: the one that we pin, and the distribution's much older one.
const pinned, packaged = "pinned", "packaged"

var builds = []string{pinned, packaged}

const threads = `smoke: [[python3, -c, "import threading; t = threading.Thread(target=print); t.start(); t.join()"]]`

func tool(names ...string) string {
	path := filepath.Join(append([]string{os.Getenv("SANDVET_TOOLS")}, names...)...)
	if _, err := os.Stat(path); err != nil || os.Geteuid() != 0 {
		panic("live tests need root and " + path + "; run them with `make test`")
	}
	return path
}

func runsc(build string) string { return tool("gvisor-"+build, "runsc") }

var debian = sync.OnceValue(func() string {
	dir := filepath.Join(shared, "debian")
	root := testkit.Must(os.ReadFile(tool("debian-python-pip", "rootfs.tar")))
	testkit.WriteLayout(dir, "1", testkit.Image(static.NewLayer(root, types.OCIUncompressedLayer)))
	return "image: oci:" + dir + ":1"
})

// liveProject is locked, has a state folder of its own, and fails its test if anything is left behind.
func liveProject(t testing.TB, settings ...string) *project {
	t.Helper()
	p := newProject(t)
	p.env = []string{"SANDVET_STATE=" + p.path("state")}
	if !slices.ContainsFunc(settings, func(setting string) bool { return strings.HasPrefix(setting, "image:") }) {
		// Probes need nothing from an image, and a small one unpacks at once.
		testkit.WriteLayout(p.path("image"), "1", testkit.Image(testkit.Layer(testkit.Entry{Name: "guest", Content: string(testkit.Must(os.ReadFile(sandvet + "-guest")))})))
		settings = append(settings, "image: oci:image:1")
	}
	p.profile(settings...)
	t.Cleanup(p.requireNothingLeft)
	return p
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

// processes lists those that mention this project's runs, in their arguments or their mount table. The second finds
// watchdogs, and so also every mount and namespace.
func (p *project) processes() (found []string) {
	for _, file := range append(testkit.Must(filepath.Glob("/proc/[0-9]*/cmdline")), testkit.Must(filepath.Glob("/proc/[0-9]*/mountinfo"))...) {
		if text, _ := os.ReadFile(file); bytes.Contains(text, []byte(p.path("state", "runs"))) {
			found = append(found, file)
		}
	}
	return found
}

func cgroups() (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "sandvet-") {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// earlierCgroups were there before the tests began, so they are somebody else's.
var earlierCgroups = cgroups()

func (p *project) requireNothingLeft() {
	p.t.Helper()
	assert.Check(p.t, len(p.processes()) == 0, "left: %v", p.processes())
	runs, _ := os.ReadDir(p.path("state", "runs"))
	assert.Check(p.t, len(runs) == 0, "left: %v", runs)
	_, err := os.Stat(p.path("state", "images", "partial"))
	assert.Check(p.t, os.IsNotExist(err), "half an image is left")
	// A cgroup does not say whose it is, but one of another live run soon goes.
	for _, cgroup := range slices.DeleteFunc(cgroups(), func(path string) bool { return slices.Contains(earlierCgroups, path) }) {
		p.await("the cgroup "+cgroup+" to go", func() bool {
			_, err := os.Stat(cgroup)
			return os.IsNotExist(err)
		})
	}
}

// await has a deadline only so that a broken test ends.
func (p *project) await(what string, done func() bool) {
	p.t.Helper()
	poll.WaitOn(p.t, func(poll.LogT) poll.Result {
		if done() {
			return poll.Success()
		}
		return poll.Continue("waiting for %s", what)
	}, poll.WithTimeout(3*time.Minute), poll.WithDelay(5*time.Millisecond))
}
