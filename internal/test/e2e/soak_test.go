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
	for range runtime.NumCPU() {
		spinner := p.command("sh", "-c", `while kill -0 "$PPID" && [ "$((n += 1))" -lt 2000000000 ]; do :; done`)
		must(spinner.Start())
		t.Cleanup(func() {
			must(spinner.Process.Kill())
			assert.ErrorContains(t, spinner.Wait(), "killed", "the host was not busy to the end")
		})
	}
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
