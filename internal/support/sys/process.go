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

// ParentOf returns the pid of a process's parent, or 0 if the process is gone.
func ParentOf(pid int) int {
	const ppid = 1
	return statField(fmt.Sprint("/proc/", pid), ppid)
}

// CPUOf returns the time that the process with this /proc folder has used, or 0 if it is gone.
func CPUOf(process string) time.Duration {
	const tick, utime, stime = 10 * time.Millisecond, 11, 12
	return time.Duration(statField(process, utime)+statField(process, stime)) * tick
}

// statField counts from after the process's name, which may hold anything.
func statField(process string, index int) (number int) {
	stat, _ := os.ReadFile(process + "/stat")
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > index {
		number, _ = strconv.Atoi(fields[index])
	}
	return number
}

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
