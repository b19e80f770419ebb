//go:build live

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/release"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestAReleaseOfGVisor(t *testing.T) {
	t.Parallel()
	mirror := gVisorMirror()
	defer mirror.Close()
	p := liveProject(t, "runtime: {release: "+looseRelease+"}")
	p.env = append(p.env, release.MirrorVariable+"="+mirror.URL)
	p.sandvet("check").expect(1, "no build of the runtime is approved")
	p.sandvet("verify", "--only", "write-root").expect(0, "the release of gVisor is not pinned")

	p.sandvet("lock").expect(0, "the build for ")
	locked := p.read("sandvet.lock")
	p.sandvet("doctor").expect(0, "gVisor "+looseRelease)
	report, ran := p.verify()
	ran.expect(0)
	p.write("report.json", ran.stdout)
	p.sandvet("lock", "--add-runtime", "report.json").expect(2, "no report can add a build")
	p.sandvet("report", "merge", "--expect", report.Host.Name, "--profile", "sandvet.yaml", "report.json").expect(0)
	launch := []string{"run", "task", "--", "/guest", "fingerprint"}
	p.sandvet(launch...).expect(0)

	// A copy that has changed is never started, and whatever needs it next mends it.
	stored := testkit.Must(filepath.Glob(p.path("state", "runtimes", "*", "runsc")))[0]
	must(os.Remove(stored))
	must(os.WriteFile(stored, []byte("#!/bin/sh\n"), 0o755))
	p.sandvet(launch...).expect(125, "no intact copy of gVisor")
	p.sandvet("survey", "--profile", "sandvet.yaml").expect(0, "seccomp")
	p.sandvet(launch...).expect(0)

	// The lock outranks the mirror, and its checksums.
	other := strings.Replace(locked, report.Subjects[0].Runtime.Files["runsc"], "sha256:"+strings.Repeat("5", 64), 1)
	p.write("sandvet.lock", other)
	p.sandvet("lock").expect(0, "not downloaded again")
	p.sandvet("verify").expect(3, "is not a build that the lock approves", "not-admitted")
	p.sandvet(launch...).expect(125)
	assert.Check(t, p.read("sandvet.lock") == other)
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(p.path("state", "runtimes"))), 1))

	// The usual advice for a runtime with no build is to lock, which must not undo a withdrawal.
	for _, builds := range testkit.Must(lockfile.Load(p.path("sandvet.lock"))).Runtimes {
		for _, build := range builds {
			p.sandvet("lock", "--withdraw", build.ID()).expect(0)
		}
	}
	p.sandvet("lock").expect(2, "was withdrawn")
	p.write("sandvet.lock", other)

	p.edit("sandvet.yaml", looseRelease, "20200101.0")
	p.sandvet("lock").expect(2, "sandvet.yaml:5:", "has no release 20200101.0")
	assert.Check(t, p.read("sandvet.lock") == other)
}

// Without directfs, the sandbox runs gVisor's files as nobody.
func TestAReleaseThatNobodyMustReach(t *testing.T) {
	t.Parallel()
	mirror := gVisorMirror()
	defer mirror.Close()
	p := liveProject(t, "runtime: {release: "+packedRelease+", flags: [--directfs=false]}")
	p.env = append(p.env, release.MirrorVariable+"="+mirror.URL)
	p.sandvet("lock").expect(0)
	verify := []string{"verify", "--only", "kernel-boundary", "--state", p.path("new", "state")}
	p.finish(p.command("sh", append([]string{"-c", `umask 077 && exec "$0" "$@"`, sandvet}, verify...)...)).
		expect(0, "partial")
	must(os.Chmod(p.path("new"), 0o700))
	p.sandvet(verify...).expect(1, "permission denied", "every user can")
}

// The daemon's runsc is the pinned build. The one on PATH is 2024, and must count for nothing.
func testReleaseUnderDocker(t *testing.T, d *daemon, image string) {
	mirror := gVisorMirror()
	defer mirror.Close()
	p := d.service(t, image, "runsc", pinned)
	p.env = append(p.env, release.MirrorVariable+"="+mirror.URL, "PATH="+tool("gvisor-2024")+":"+os.Getenv("PATH"))
	verify := []string{"verify", "--engine", "docker", "--only", "kernel-boundary"}
	p.edit("sandvet.yaml", runtimeOf(pinned), "runtime: {release: "+packedRelease+"}")
	p.sandvet(verify...).expect(0, "partial")
	p.edit("sandvet.yaml", packedRelease, looseRelease)
	p.sandvet(verify...).expect(1, "is not approved")
	assert.Check(t, is.Len(testkit.Must(os.ReadDir(p.path("state", "runtimes"))), 0))

	// A bump by search and replace leaves the old builds under the new name, and the daemon still has those.
	p.edit("sandvet.yaml", looseRelease, packedRelease)
	p.sandvet("lock").expect(0)
	lock := testkit.Must(lockfile.Load(p.path("sandvet.lock")))
	p.edit("sandvet.yaml", packedRelease, looseRelease)
	p.write("sandvet.lock", strings.ReplaceAll(p.read("sandvet.lock"), packedRelease, looseRelease))
	const renamed = "the lock has builds that were not"
	for _, command := range [][]string{verify, {"check"}, {"lock"}, {"lock", "--check"}} {
		p.sandvet(command...).expect(1, renamed)
	}
	// The lock of an earlier release does not say, and is held to a download.
	lock.Releases = nil
	must(lock.Save(p.path("sandvet.lock")))
	earlier := p.read("sandvet.lock")
	p.write("sandvet.lock", strings.ReplaceAll(earlier, packedRelease, looseRelease))
	p.sandvet(verify...).expect(1, renamed)
	p.write("sandvet.lock", earlier)
	p.edit("sandvet.yaml", looseRelease, packedRelease)
	p.sandvet("lock", "--check").expect(0)
	p.sandvet("lock").expect(0, "the published ones")
	mirror.Close()
	p.sandvet(verify...).expect(0, "partial")
}
