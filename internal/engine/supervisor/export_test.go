package supervisor

import (
	"testing"
	"time"
)

// Hurry shortens the supervisor's own deadlines until the test ends.
func Hurry(t *testing.T, step time.Duration) {
	oldStep, oldGrace := stepTimeout, overdueGrace
	t.Cleanup(func() { stepTimeout, overdueGrace = oldStep, oldGrace })
	stepTimeout, overdueGrace = step, time.Millisecond
}
