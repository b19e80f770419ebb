package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"gotest.tools/v3/assert"
)

// A host has only one of the two versions, so the other's files are written here. `make test-vm` reads real v2 ones.
func groupWith(t *testing.T, v2 bool, memberOf string, files map[string]string) *Group {
	dir := t.TempDir()
	h := &Hierarchy{V2: v2, mounts: map[string]*mountinfo.Info{}}
	for _, controller := range []string{unified, "cpu", "cpuacct", "memory", "pids"} {
		h.mounts[controller] = &mountinfo.Info{Mountpoint: dir, Root: "/"}
	}
	assert.NilError(t, os.MkdirAll(filepath.Join(dir, memberOf), 0o755))
	assert.NilError(t, os.WriteFile(filepath.Join(dir, "cgroup"),
		[]byte("2:cpu,cpuacct,memory,pids:"+memberOf+"\n0::"+memberOf+"\n"), 0o600))
	for name, text := range files {
		assert.NilError(t, os.WriteFile(filepath.Join(dir, memberOf, name), []byte(text+"\n"), 0o600))
	}
	group, err := h.GroupOf(dir, "run")
	assert.NilError(t, err)
	return group
}

var none = Limits{Quota: Unknown, Period: Unknown, Memory: Unknown, Swap: Unknown, Pids: Unknown}

func TestV2(t *testing.T) {
	files := map[string]string{
		"cpu.max": "50000 100000", "memory.max": "4096", "memory.swap.max": "0", "pids.max": "9", "pids.current": "3",
		"pids.events": "max 2", "cpu.max.burst": "7",
		"cpu.stat": "usage_usec 7\nnr_throttled 5", "memory.events": "max 9\noom 1\noom_kill 4",
	}
	group := groupWith(t, true, "/run/task", files)
	assert.Equal(t, group.Limits(), Limits{Quota: 50000, Period: 100000, Burst: 7, Memory: 4096, Swap: 0, Pids: 9})
	assert.Equal(t, group.Counters(), Counters{
		CPU: 7 * time.Microsecond, ThrottledPeriods: 5, PeakMemory: 4096, OOMKills: 4, Pids: 3, PeakPids: Unknown,
		RefusedByPids: 2,
	})

	assert.Equal(t, groupWith(t, true, "/system.slice/runner.service", files).Limits(), none,
		"another cgroup's limits earn nothing")
	unlimited := groupWith(t, true, "/run/task", map[string]string{
		"cpu.max": "max max", "memory.max": "max", "memory.swap.max": "max", "pids.max": "max",
	})
	assert.Equal(t, unlimited.Limits(), none)
}

func TestV1(t *testing.T) {
	files := map[string]string{
		"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000", "memory.limit_in_bytes": "4096",
		"memory.memsw.limit_in_bytes": "8192", "pids.max": "9",
	}
	assert.Equal(t, groupWith(t, false, "/caller/run/task", files).Limits(), Limits{
		Quota: Unknown, Period: 100000, Memory: 4096, Swap: 4096, Pids: 9,
	})
	files["memory.memsw.limit_in_bytes"] = "9223372036854771712"
	assert.Equal(t, groupWith(t, false, "/run/task", files).Limits().Swap, int64(Unknown))
}

func TestAnExecIsWaitedOut(t *testing.T) {
	// Its first thread has the flag for exiting, and it has two threads.
	process := t.TempDir()
	stat := "1 (sentry) Z 0 0 0 0 0 4" + strings.Repeat(" 0", 10) + " 2" + strings.Repeat(" 0", 32)
	assert.NilError(t, os.WriteFile(filepath.Join(process, "stat"), []byte(stat), 0o600))
	file, next := filepath.Join(process, "cgroup"), filepath.Join(process, "next")
	assert.NilError(t, os.WriteFile(file, []byte("8:pids:/\n"), 0o600))
	assert.NilError(t, os.WriteFile(next, []byte("8:pids:/run\n"), 0o600))
	time.AfterFunc(10*time.Millisecond, func() { assert.Check(t, os.Rename(next, file)) })
	cgroups, err := new(Hierarchy).membership(process)
	assert.NilError(t, err)
	assert.Equal(t, cgroups["pids"], "/run")
}
