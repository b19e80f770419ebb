package wrapper

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
)

// Go's scheduler sends these signals by itself on a busy host. Where the kernel has no ring, nothing may be reported.
func TestARingReportsWhatHappenedThoughSignalsCome(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, dir := unix.Gettid(), t.TempDir()
	go func() {
		for t.Context().Err() == nil {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // the thread may have gone
		}
	}()
	for i := range 200 {
		for _, parent := range []string{dir, filepath.Join(dir, "missing")} {
			path := filepath.Join(parent, strconv.Itoa(i))
			reported := mkdirByRing(path)
			_, seen := os.Stat(path)
			assert.Assert(t, (reported == nil) == (seen == nil), "the ring gave %v, and stat %v", reported, seen)
		}
	}
}
