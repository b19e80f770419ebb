//go:build live && soak

package e2e

import (
	"runtime"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/verdict"
)

func init() { wholeVerifications = true }

func TestSoakNoFalseAlarmOnABusyHost(t *testing.T) {
	p := liveProject(t, debian(), runtimeOf(pinned), threads)
	p.sandvet("lock").expect(0)
	p.keepBusy(t)
	for round := range 20 {
		verified, _ := p.verify()
		assert.Check(t, is.Equal(verified.Status, verdict.Admitted), verified.Text(false))
		for _, fixture := range verified.Subjects[0].Fixtures {
			if first := fixture.Evidence["firstAttempt"]; first != nil {
				t.Logf("round %d: %s needed its second try: %s", round+1, fixture.ID, first)
			}
		}
	}
}

func (p *project) keepBusy(t *testing.T) {
	for range runtime.NumCPU() {
		spinner := p.command("sh", "-c", `while kill -0 "$PPID" && [ "$((n += 1))" -lt 2000000000 ]; do :; done`)
		must(spinner.Start())
		t.Cleanup(func() {
			must(spinner.Process.Kill())
			assert.ErrorContains(t, spinner.Wait(), "killed", "the host was not busy to the end")
		})
	}
}

// The read-back meets each sandbox at another point of its start and of its end.
func TestSoakNoFalseRefusalInAThousandLaunches(t *testing.T) {
	for _, build := range builds {
		t.Run(build, func(t *testing.T) {
			p := liveProject(t, debian(), runtimeOf(build)).admitted()
			p.keepBusy(t)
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
