package sys

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is what the kernel says of one.
type Process struct {
	Parent int
	CPU    time.Duration
	// Gone is also true of one that has begun to exit, since it is losing its cgroups, namespaces and files.
	Gone bool
	// RealTime says that it is scheduled outside any CPU quota.
	RealTime bool
}

// ProcessAt reads the process that has this /proc folder.
func ProcessAt(folder string) Process {
	// These count from after the process's name, which may hold anything.
	const parent, flags, userTime, systemTime, policy = 1, 6, 11, 12, 38
	const tick, exiting, fifo, roundRobin, deadline = 10 * time.Millisecond, 0x4, 1, 2, 6
	stat, _ := os.ReadFile(folder + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= policy {
		return Process{Gone: true}
	}
	number := func(index int) int {
		value, _ := strconv.Atoi(fields[index])
		return value
	}
	return Process{
		Parent: number(parent), CPU: time.Duration(number(userTime)+number(systemTime)) * tick,
		Gone: number(flags)&exiting != 0, RealTime: slices.Contains([]int{fifo, roundRobin, deadline}, number(policy)),
	}
}

// ParentOf returns the pid of a process's parent, or 0 if the process is gone.
func ParentOf(pid int) int { return ProcessAt(fmt.Sprint("/proc/", pid)).Parent }

// Descendants lists every process below one.
func Descendants(pid int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // with no /proc, there are none to be seen
	for _, entry := range entries {
		if child, err := strconv.Atoi(entry.Name()); err == nil {
			parent := ParentOf(child)
			children[parent] = append(children[parent], child)
		}
	}
	found := children[pid]
	for i := 0; i < len(found) && i < len(entries); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// Duplicate returns a second descriptor for an open file.
func Duplicate(file *os.File) (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Dup(int(file.Fd()))
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// NotIgnored leaves out the signals that this process was started with ignored, as by nohup. Catching one would undo
// that.
func NotIgnored(signals ...os.Signal) []os.Signal { return slices.DeleteFunc(signals, signal.Ignored) }
