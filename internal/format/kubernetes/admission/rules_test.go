package admission

import (
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

func TestAWaiverOfAnotherControlLetsNoSocketIn(t *testing.T) {
	expressions := func(waived ...Exception) (all string) {
		for _, each := range (Policy{Waived: waived}).socketRules() {
			all += each.expression(waived)
		}
		return all
	}
	socket := []string{"/run/docker.sock"}
	assert.Check(t, cmp.Equal(expressions(), ""))
	assert.Check(t, cmp.Equal(expressions(Exception{Check: "mounts/host-path", About: []string{"/srv/data"}}), ""))
	assert.Check(t, cmp.Contains(expressions(Exception{Check: "mounts/host-path", About: socket}),
		"!(v.?hostPath.?path.orValue('') in ['/run/docker.sock'])"))
	assert.Check(t, cmp.Contains(
		expressions(Exception{Check: "mounts/host-path", About: socket},
			Exception{Check: "sockets/socket", About: socket}),
		"== '/run/docker.sock' ||"))
	assert.Check(t, cmp.Contains(expressions(Exception{Check: "secrets/undeclared", About: []string{"MODE"}}),
		"startsWith('unix:')"))
}
