package witness

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"
)

func TestAProcessHasOnlyTheContainersOwnCapabilities(t *testing.T) {
	for held, isFault := range map[string]bool{
		"0": false, "1": false, "10000000001": false, "20": true, "21": true, "20000000000": true,
	} {
		reader := &taskReader{Reading: &Reading{}}
		reader.Config.Process = &specs.Process{
			User:         specs.User{UID: 7},
			Capabilities: &specs.LinuxCapabilities{Bounding: []string{"CAP_CHOWN", "CAP_CHECKPOINT_RESTORE"}},
		}
		reader.checkRights("CapEff:\t" + held + "\n")
		assert.Equal(t, len(reader.found) > 0, isFault, held)
	}
}
