//go:build live && bench

package e2e

import (
	"os"
	"testing"
	"time"
)

// inWorkspace has a runner's user own the project, and returns a side that verifies it as root.
func (p *project) inWorkspace() side {
	p.sandvet("lock").expect(0)
	p.finish(p.command("sh", "-c", `mkdir workspace && mv sandvet.* workspace && chmod -R a+rX "$0"`,
		shared+"/debian")).expect(0)
	p.giveToRunnersUser()
	return p.timed("verify", sandvet, "verify", "--profile", "workspace/sandvet.yaml")
}

// stepAfter is a side that prepares off the clock.
func stepAfter(prepare func(), step func(inputs ...string) result) side {
	return side{"step", func() float64 {
		prepare()
		began := time.Now()
		step().expect(0)
		return time.Since(began).Seconds()
	}}
}

func BenchmarkAction(b *testing.B) {
	b.Run("repeated", func(b *testing.B) {
		p := liveProject(b, debian(), "runtime: {path: runsc}", threads)
		p.copyOfGVisor()
		p.env = append(p.env, "RUNNER_TOOL_CACHE="+p.path("temp", "tools"),
			"PATH="+p.path("gvisor")+":"+os.Getenv("PATH"))
		compare(b, 5, stepAfter(func() {}, func(...string) result {
			return p.finish(p.asRunnersUser(mayUseSudo, "bash", "-eo", "pipefail", "-c", actionScript()))
		}), p.inWorkspace())
	})
	// A new runner has nothing in its tool cache, and nothing in its state folder.
	for _, each := range [][2]string{
		{"new runner", runtimeOf(pinned)},
		{"new runner that fetches gVisor", "runtime: {release: " + packedRelease + "}"},
	} {
		b.Run(each[0], func(b *testing.B) {
			p := liveProject(b, debian(), each[1], threads)
			forget := func() {
				for _, folder := range []string{"temp/tools", "state/images", "state/guests", "state/runtimes"} {
					must(os.RemoveAll(p.path(folder)))
				}
			}
			compare(b, 5, stepAfter(forget, p.withReleasedAction()), p.inWorkspace())
		})
	}
}
