//go:build linux

package guest

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// One import of net or os/user anywhere below the guest would make a plain `go install` link it dynamically.
func TestTheGuestIsStaticEvenWithCgoOn(t *testing.T) {
	output := filepath.Join(t.TempDir(), Name)
	assert.NilError(t, module.Go(t.Context(), module.Source(), []string{"CGO_ENABLED=1", "GOPROXY=off"}, "build", "-o",
		output, importPath))
	assert.NilError(t, requireStaticGuest(testkit.Must(os.ReadFile(output))))
}

func TestAMissingGuestIsNamed(t *testing.T) {
	t.Setenv(Variable, "")
	_, err := Install(t.Context(), nil)
	assert.ErrorContains(t, err, "sandvet-guest is not beside this program")
}
