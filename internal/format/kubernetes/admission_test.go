package kubernetes

import (
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
)

func TestAWaiverOfAnotherControlLetsNoSocketIn(t *testing.T) {
	expressions := func(waived ...Exception) (all string) {
		for _, each := range (Admission{Waived: waived}).socketRules() {
			all += each.expression(waived)
		}
		return all
	}
	socket := []string{"/run/docker.sock"}
	assert.Check(t, cmp.Equal(expressions(), ""))
	assert.Check(t, cmp.Equal(expressions(Exception{Check: control.MountsHostPath, About: []string{"/srv/data"}}), ""))
	assert.Check(t, cmp.Contains(expressions(Exception{Check: control.MountsHostPath, About: socket}),
		"!(v.?hostPath.?path.orValue('') in ['/run/docker.sock'])"))
	assert.Check(t, cmp.Contains(
		expressions(Exception{Check: control.MountsHostPath, About: socket},
			Exception{Check: control.SocketsSocket, About: socket}),
		"== '/run/docker.sock' ||"))
	assert.Check(t, cmp.Contains(expressions(Exception{Check: control.SecretsUndeclared, About: []string{"MODE"}}),
		"startsWith('unix:')"))
}

func TestAPolicysHeaderListsWhatIsWaived(t *testing.T) {
	waived := []Exception{{Check: control.MountsHostPath, About: []string{"/srv/data"}}}
	printed := Admission{Class: control.Suggested(), Namespace: "a", Waived: waived}.YAML()
	assert.Check(t, cmp.Regexp("#.*mounts/host-path.*/srv/data", string(printed)))
}
