package cgroup

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Unknown stands for a limit that is not set, or a counter that cannot be read.
const Unknown = -1

// Group is the cgroups of one run that a process is really in.
type Group struct {
	hierarchy Hierarchy
	// folders lacks each controller for which the process is somewhere else.
	folders map[string]string
	// paths has the same cgroups, as /proc/PID/cgroup names them.
	paths map[string]string
	// isPod is set for the cgroup of a whole Pod, which the kubelet gives no swap limit.
	isPod bool
	// lastRead is nil until Remember. It maps a path to the fields that were last read there.
	lastRead map[string][]string
	// reading keeps an older read from replacing a newer one.
	reading sync.Mutex
}

// Limits are what the kernel holds the group to.
type Limits struct {
	Quota, Period int64
	// Burst is the CPU time that may be saved up, and spent on top of Quota.
	Burst int64
	// Swap is what may be used on top of Memory.
	Memory, Swap int64
	Pids         int64
}

// Counters are what the kernel saw the group do.
type Counters struct {
	CPU                           time.Duration
	ThrottledPeriods              int64
	PeakMemory, OOMKills          int64
	Pids, PeakPids, RefusedByPids int64
}

// GroupOf asks the kernel where a process is, given its /proc folder. Only a cgroup of this run counts: limits on
// any other are somebody else's, shared with other tasks, and can change.
func (h *Hierarchy) GroupOf(process, id string) (*Group, error) {
	return h.GroupWhere(process, func(path string) bool { return strings.HasSuffix(path, h.Path(id)) })
}

// GroupWhere is GroupOf for a sandbox whose cgroup somebody else named. It takes the nearest cgroup around the process
// that is the sandbox's own. With an error, it returns a group that has no limits.
func (h *Hierarchy) GroupWhere(process string, isOwn func(path string) bool) (*Group, error) {
	cgroups, err := h.membership(process)
	group := &Group{hierarchy: *h, folders: map[string]string{}, paths: map[string]string{}}
	for _, controller := range controllers {
		key := h.keyOf(controller)
		own := cgroups[key]
		for len(own) > 1 && !isOwn(own) {
			own = filepath.Dir(own)
		}
		if mount := h.mounts[key]; mount != nil && len(own) > 1 {
			group.folders[controller], group.paths[key] = folderOf(mount, own), own
		}
	}
	return group, err
}

// Contains reports whether a process, given its /proc folder, is within each of the group's limits.
func (g *Group) Contains(process string) bool {
	cgroups, _ := g.hierarchy.membership(process) // one that cannot be read is in none
	for key, own := range g.paths {
		if !strings.HasPrefix(cgroups[key]+"/", own+"/") {
			return false
		}
	}
	return true
}

// Name tells one group from another. It is empty for a process that has no cgroup of its own.
func (g *Group) Name() string { return g.folders["memory"] }

// Limits reads the limits back.
func (g *Group) Limits() Limits {
	limits := Limits{Pids: g.number("pids", "pids.max")}
	if g.hierarchy.V2 {
		cpu := g.fields("cpu", "cpu.max")
		limits.Quota, limits.Period = numberAt(cpu, 0), numberAt(cpu, 1)
		limits.Memory, limits.Swap = g.number("memory", "memory.max"), g.swap("memory.swap.max", 0)
		limits.Burst = max(g.number("cpu", "cpu.max.burst"), 0)
	} else {
		limits.Quota, limits.Period = g.number("cpu", "cpu.cfs_quota_us"), g.number("cpu", "cpu.cfs_period_us")
		limits.Memory = g.number("memory", "memory.limit_in_bytes")
		limits.Swap = g.swap("memory.memsw.limit_in_bytes", limits.Memory)
		limits.Burst = max(g.number("cpu", "cpu.cfs_burst_us"), 0)
	}
	return limits
}

// swap reads a swap limit that includes the given amount of memory. A kernel that does not account for swap has no
// such file, which is harmless only while the host has none.
func (g *Group) swap(file string, memory int64) int64 {
	if g.folders["memory"] == "" || memory == Unknown {
		return Unknown
	}
	fields := g.fields("memory", file)
	if (g.isPod || fields == nil) && numberAfter(readFields(g.hierarchy.proc+"/meminfo"), "SwapTotal:") == 0 {
		return 0
	}
	if limit := numberAt(fields, 0); limit != Unknown {
		return limit - memory
	}
	return Unknown
}

// CPU reads the time that the group has used. It is negative if that cannot be read.
func (g *Group) CPU() time.Duration {
	if g.hierarchy.V2 {
		return time.Duration(g.keyed("cpu", "cpu.stat", "usage_usec")) * time.Microsecond
	}
	return time.Duration(g.number("cpuacct", "cpuacct.usage"))
}

// Counters reads the counters. They outlive the processes, until the cgroup is removed.
func (g *Group) Counters() Counters {
	counters := Counters{
		CPU:              g.CPU(),
		ThrottledPeriods: g.keyed("cpu", "cpu.stat", "nr_throttled"),
		Pids:             g.number("pids", "pids.current"),
		PeakPids:         g.number("pids", "pids.peak"),
		RefusedByPids:    g.keyed("pids", "pids.events", "max"),
	}
	if g.hierarchy.V2 {
		counters.PeakMemory = g.number("memory", "memory.peak")
		counters.OOMKills = g.keyed("memory", "memory.events", "oom_kill")
		// Before Linux 5.19 there is no memory.peak, but a group that ran out of memory was at its limit.
		if counters.PeakMemory == Unknown && g.keyed("memory", "memory.events", "oom") > 0 {
			counters.PeakMemory = g.Limits().Memory
		}
	} else {
		counters.PeakMemory = g.number("memory", "memory.max_usage_in_bytes")
		counters.OOMKills = g.keyed("memory", "memory.oom_control", "oom_kill")
	}
	return counters
}

// fields returns the words in one of a controller's files, or nil.
func (g *Group) fields(controller, file string) []string {
	if g.folders[controller] == "" {
		return nil
	}
	path := filepath.Join(g.folders[controller], file)
	if g.lastRead == nil {
		return readFields(path)
	}
	g.reading.Lock()
	defer g.reading.Unlock()
	if fields := readFields(path); len(fields) > 0 {
		g.lastRead[path] = fields
	}
	return g.lastRead[path]
}

// Remembers reports whether Remember was called, so that the engine may be taking the group apart.
func (g *Group) Remembers() bool { return g.lastRead != nil }

// Remember has later reads fall back on the last one, once the cgroup is gone. An engine removes that as soon as the
// process with this pid has died, so it is read now, at that death, and as soon as a limit is met, which is earlier
// still. An old counter is too low, which can cost a fixture its evidence and never gives it any.
func (g *Group) Remember(pid int) error {
	g.lastRead = map[string][]string{}
	g.Limits()
	g.Counters()
	var err error
	for controller, files := range map[string][]string{
		"memory": {"memory.events", "memory.peak"}, "pids": {"pids.events", "pids.peak"},
	} {
		if g.hierarchy.V2 && g.fields(controller, files[0]) != nil {
			err = errors.Join(err, sys.OnChange(filepath.Join(g.folders[controller], files[0]), func() {
				g.fields(controller, files[0])
				g.fields(controller, files[1])
			}))
		}
	}
	return errors.Join(err, sys.OnExit(pid, func() { g.Counters() }))
}

func (g *Group) number(controller, file string) int64 { return numberAt(g.fields(controller, file), 0) }

func (g *Group) keyed(controller, file, key string) int64 {
	return numberAfter(g.fields(controller, file), key)
}

// MemInfo returns a line of /proc/meminfo in bytes, or Unknown.
func MemInfo(key string) int64 {
	if kibibytes := numberAfter(readFields("/proc/meminfo"), key+":"); kibibytes != Unknown {
		return kibibytes << 10
	}
	return Unknown
}

// MostTasks returns how many processes and threads this host can have in all, or Unknown.
func MostTasks() int64 {
	return min(numberAt(readFields("/proc/sys/kernel/pid_max"), 0),
		numberAt(readFields("/proc/sys/kernel/threads-max"), 0))
}

func readFields(path string) []string {
	data, err := sys.ReadFile(path)
	if err != nil {
		return nil
	}
	return strings.Fields(string(data))
}

func numberAfter(fields []string, key string) int64 {
	for i, field := range fields {
		if field == key {
			return numberAt(fields, i+1)
		}
	}
	return Unknown
}

// numberAt returns one field as a number. It returns Unknown for all three ways to write "no limit": max, -1, and a
// number near the top of int64.
func numberAt(fields []string, index int) int64 {
	if index >= len(fields) {
		return Unknown
	}
	number, err := strconv.ParseInt(fields[index], 10, 64)
	if err != nil || number < 0 || number >= 1<<62 {
		return Unknown
	}
	return number
}
