//go:build live && bench

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sandvet/sandvet/gen"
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

// BenchmarkSuite compares the CPU time of `go test` from a cold build cache with that of a module with an empty test.
func BenchmarkSuite(b *testing.B) {
	generated, empty := staticProject(b), newProject(b)
	generated.sandvet("gen").expect(0)
	empty.write("sandvet-suite/go.mod", "module empty\n\ngo "+gen.GoVersion+"\n")
	empty.write("sandvet-suite/empty_test.go", "package empty\n\nimport \"testing\"\n\nfunc TestEmpty(*testing.T) {}\n")
	cold := func(name string, p *project) side {
		return side{name, func() float64 {
			command := p.suiteCommand("go", "test")
			command.Env = append(command.Env, "GOCACHE="+b.TempDir(), "CGO_ENABLED=", "GOFLAGS=")
			p.finish(command).expect(0, "PASS")
			return (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
		}}
	}
	compare(b, 3, cold("suite-cpu", generated), cold("empty-cpu", empty))
}

func BenchmarkAction(b *testing.B) {
	for name, isCold := range map[string]bool{"after a change to the profile": false, "first compilation": true} {
		b.Run(name, func(b *testing.B) {
			p := liveProject(b, debian(), "runtime: {path: runsc}", threads)
			p.copyOfGVisor()
			p.env = append(p.env, "RUNNER_TOOL_CACHE="+p.path("temp", "tools"),
				"PATH="+p.path("gvisor")+":"+os.Getenv("PATH"))
			memory, step := 700, []string{"bash", "-eo", "pipefail", "-c", actionScript()}
			change := func() {
				memory++
				start, _, _ := strings.Cut(p.read("workspace/sandvet.yaml"), "    limits:")
				p.write("workspace/sandvet.yaml", fmt.Sprintf("%s    limits: {memory: %dMiB}\n", start, memory))
				if isCold {
					must(os.RemoveAll(p.path("temp", "tools", "sandvet", runtime.GOOS+"-"+runtime.GOARCH, "go")))
				}
			}
			verify := p.inWorkspace()
			p.finish(p.asRunnersUser(mayUseSudo, step...)).expect(0) // this builds the programs
			// As on a hosted runner, Go then has no build cache but the one that the tool cache carries.
			compare(b, 5, stepAfter(change, func(...string) result {
				return p.finish(p.asRunnersUser(mayUseSudo, append([]string{"env", "-u", "GOCACHE"}, step...)...))
			}), verify)
		})
	}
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
