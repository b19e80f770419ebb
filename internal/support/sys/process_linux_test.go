package sys_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/support/sys"
)

func TestArgumentsAreWholeThroughAnExec(t *testing.T) {
	const again = `[ "$2" -lt 100000 ] && exec sh -c "$0" "$0" "$1" "$(($2 + 1))"`
	long := strings.Repeat("x", 20_000)
	process := exec.Command("sh", "-c", again, again, long, "0")
	assert.NilError(t, process.Start())
	defer func() {
		assert.Check(t, process.Process.Kill())
		assert.ErrorContains(t, process.Wait(), "killed")
	}()
	for execs := map[string]bool{}; len(execs) < 200; {
		args := sys.ArgumentsAt(fmt.Sprint("/proc/", process.Process.Pid))
		assert.Assert(t, len(args) == 6 && args[4] == long, "%d arguments", len(args))
		execs[args[5]] = true
	}
}
