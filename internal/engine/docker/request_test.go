package docker

import (
	"errors"
	"fmt"
	"testing"

	"github.com/containerd/errdefs"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestOnlyTheLackOfWhatWasAskedForIsARefusal(t *testing.T) {
	var asked request
	asked.host.Runtime = "runsc-gone"
	for err, want := range map[error]bool{
		errors.New("Error response from daemon: unknown or invalid runtime name: runsc-gone"): true,
		errors.New("Error response from daemon: Unknown runtime specified runsc-gone"):        true,
		fmt.Errorf("%w: No such image: agent", errdefs.ErrNotFound):                           true,
		errors.New("Error response from daemon: unknown or invalid runtime name: another"):    false,
		errors.New("Error response from daemon: runtime error: index out of range"):           false,
		fmt.Errorf("%w: plugin not found", errdefs.ErrNotFound):                               false,
	} {
		assert.Check(t, is.Equal(asked.isUnbound(err), want), err)
	}
}
