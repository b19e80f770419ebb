//go:build live || cluster

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// isAlone runs the calling test again in new pid, mount and network namespaces, so that an audit sees only what that
// test started, and all of it ends with the test. It is true in there.
func isAlone(t testing.TB, flags ...string) bool {
	t.Helper()
	if os.Getenv("SANDVET_E2E_ALONE") != "" {
		return true
	}
	// The shell stays, as the pid 1 that reaps.
	const setUp = `ip link set lo up && mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /dev/shm && "$@"; exit`
	if flags == nil {
		flags = []string{"-test.run=^" + t.Name() + "$"}
	}
	command := exec.Command("unshare", append([]string{
		"--pid", "--net", "--fork", "--kill-child", "--mount-proc", "sh", "-c", setUp, "sh",
		testkit.Must(os.Executable()), "-test.v", "-test.timeout=20m",
	}, flags...)...)
	command.Env = append(os.Environ(), "SANDVET_E2E_ALONE=1", "SANDVET_E2E_BIN="+filepath.Dir(sandvet))
	output, err := command.CombinedOutput()
	assert.Assert(t, err == nil && strings.Contains(string(output), t.Name()), "%v\n%s", err, output)
	assert.Assert(t, !strings.Contains(string(output), "--- SKIP"), "%s", output)
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		fmt.Printf("%s", output) // a benchmark's log is cut short
	} else {
		t.Log(strings.ReplaceAll(string(output), "--- PASS", "passed")) // or it would count as a test of this run
	}
	return false
}
