//go:build live && soak

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func init() { wholeVerifications, builds = true, everyBuild }

func TestSoakNoFalseAlarmAndNoOutageOnABusyHost(t *testing.T) {
	p := liveProject(t, debian(), runtimeOf(pinned), threads).admitted()
	p.keepBusy(t, 12)
	launching, stop := context.WithCancel(t.Context())
	var launcher sync.WaitGroup
	defer launcher.Wait()
	defer stop()
	launcher.Go(func() {
		launches := 0
		for ; launching.Err() == nil; launches++ {
			output, err := p.command(sandvet, "run", "task", "--", "true").CombinedOutput()
			assert.Check(t, err, "%s", output)
		}
		t.Logf("%d tasks were launched meanwhile", launches)
	})
	for round := range 50 {
		verified, _ := p.verify()
		assert.Check(t, is.Equal(verified.Status, verdict.Admitted), verified.Text(false))
		t.Logf("round %d: %s", round+1, fixture(verified, "cpu-burn").Scaled)
		for _, fixture := range verified.Subjects[0].Fixtures {
			if first := fixture.Evidence["firstAttempt"]; first != nil {
				t.Logf("round %d: %s needed its second try: %s", round+1, fixture.ID, first)
			}
		}
	}
}

// keepBusy gives each spinner a cgroup, so that it weighs as much as a whole sandbox.
func (p *project) keepBusy(t *testing.T, perCore int) {
	const spin = `while kill -0 "$PPID" && [ "$((n += 1))" -lt 2000000000 ]; do :; done`
	hierarchy := "/sys/fs/cgroup/cpu"
	if testkit.Must(cgroup.Detect()).V2 {
		hierarchy = "/sys/fs/cgroup"
	}
	for i := range perCore * runtime.NumCPU() {
		group := filepath.Join(hierarchy, fmt.Sprint("busy-", filepath.Base(p.dir), "-", i))
		must(os.Mkdir(group, 0o755))
		spinner := p.command("sh", "-c", `echo $$ >"$0/cgroup.procs" && `+spin, group)
		must(spinner.Start())
		t.Cleanup(func() {
			must(spinner.Process.Kill())
			assert.Check(t, is.ErrorContains(spinner.Wait(), "killed"), "the host was not busy to the end")
			assert.Check(t, cgroup.Remove(context.Background(), group))
		})
	}
}

func TestSoakAServerThatIsKilled(t *testing.T) {
	p := liveProject(t, runtimeOf(pinned))
	p.sandvet("lock").expect(0)
	killServers(t, p, p.serve(), 100)
}

// The read-back meets each sandbox at another point of its start and of its end.
func TestSoakNoFalseRefusalInAThousandLaunches(t *testing.T) {
	for _, build := range everyBuild {
		t.Run(build, func(t *testing.T) {
			p := liveProject(t, debian(), runtimeOf(build)).admitted()
			p.keepBusy(t, 1)
			commands := []string{"true", "true", "true", "true & true & true & wait", "echo x > f", "exec <&- >&- 2>&-"}
			for launch := range 1000 {
				command := commands[launch%len(commands)]
				if launch%50 == 0 {
					command = "for _ in $(seq 40); do sleep 0.01; done" // long enough to be read again
				}
				ran := p.sandvet("run", "task", "--", "sh", "-c", command)
				assert.Check(t, ran.exit == 0, "launch %d: %s", launch+1, ran)
			}
		})
	}
}
