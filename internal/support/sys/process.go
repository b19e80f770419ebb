package sys

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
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
	// InExec says that it has let go of its old arguments, and has no new ones yet.
	InExec bool
	// ChangingThreads says that its first thread is exiting, and is not its last, as when another one calls exec.
	ChangingThreads bool
	// layout is an address that the kernel picks at random in each exec.
	layout int
}

// ProcessAt reads the process that has this /proc folder.
func ProcessAt(folder string) Process {
	// These count from after the process's name, which may hold anything.
	const parent, flags, userTime, systemTime, threads = 1, 6, 11, 12, 17
	const codeStart, policy, environmentEnd = 23, 38, 48
	const tick, fifo, roundRobin, deadline = 10 * time.Millisecond, 1, 2, 6
	// hidden is what the kernel gives for the code of a process that we may not look into.
	const exiting, kernelThread, hidden = 0x4, 0x200000, 1
	stat, _ := ReadFile(folder + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= environmentEnd {
		return Process{Gone: true}
	}
	number := func(index int) int {
		value, _ := strconv.Atoi(fields[index])
		return value
	}
	return Process{
		Parent: number(parent), CPU: time.Duration(number(userTime)+number(systemTime)) * tick,
		Gone: number(flags)&exiting != 0, RealTime: slices.Contains([]int{fifo, roundRobin, deadline}, number(policy)),
		InExec: number(environmentEnd) == 0 && number(flags)&(exiting|kernelThread) == 0 && number(codeStart) != hidden,
		layout: number(environmentEnd), ChangingThreads: number(flags)&exiting != 0 && number(threads) != 1,
	}
}

// ArgumentsAt returns the command line of the process that has this /proc folder, and waits out an exec. It is empty
// for a process that has gone, or that has wiped it.
func ArgumentsAt(folder string) []string {
	const execTimeout = 2 * time.Second
	command := readAtOnce(folder + "/cmdline")
	for began := time.Now(); command == "" && time.Since(began) < execTimeout; time.Sleep(time.Millisecond) {
		// It is really empty only if no exec was under way at either look, and none came and went between them.
		before := ProcessAt(folder)
		command = readAtOnce(folder + "/cmdline")
		after := ProcessAt(folder)
		if command != "" || !before.InExec && !after.InExec && before.layout == after.layout {
			break
		}
	}
	if command == "" || command[0] == 0 {
		return nil
	}
	return strings.Split(strings.TrimRight(command, "\x00"), "\x00")
}

// Namespace calls read, such as os.Open, on a path such as /proc/PID/ns/net, and waits out an exec. The kernel gives a
// process's namespaces by its first thread, which ends when another one calls exec. gVisor's do that while they start,
// which may be after `runsc create` has returned.
func Namespace[T any](path string, read func(string) (T, error)) (T, error) {
	const execTimeout, spareTries = time.Second, 3 // those are for an exec that ends between two looks
	folder, isNamespace := strings.CutSuffix(filepath.Dir(path), "/ns")
	for began, tries := time.Now(), 0; ; {
		found, err := read(path)
		if !isNamespace || !errors.Is(err, fs.ErrNotExist) || tries == spareTries || time.Since(began) > execTimeout {
			return found, err
		}
		if ProcessAt(folder).ChangingThreads {
			time.Sleep(time.Millisecond)
		} else {
			tries++
		}
	}
}

// readAtOnce gets a file in one call. With several, an exec in between would cut a command line short, or join two.
func readAtOnce(path string) string {
	file, err := Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	for size := 8 << 10; ; size *= 4 {
		buffer := make([]byte, size)
		if n, _ := syscall.Pread(int(file.Fd()), buffer, 0); n < size {
			return string(buffer[:max(n, 0)])
		}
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

// HasUser reports whether a uid exists in this process's user namespace.
func HasUser(id uint32) bool {
	ranges, err := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(ranges)) {
		var first, outside, count uint64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && uint64(id)-first < count {
			return true
		}
	}
	return err != nil // a kernel with no user namespaces has them all
}
