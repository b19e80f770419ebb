package probe

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func sleep(request Request) Facts {
	time.Sleep(request.Duration)
	return Facts{}
}

// linger is sleep that ignores the polite ways of being stopped.
func linger(request Request) Facts {
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	return sleep(request)
}

// spin keeps one CPU busy for Duration.
func spin(request Request) Facts {
	turns := 0
	for began := time.Now(); time.Since(began) < request.Duration; {
		for range 1_000_000 {
			turns++
		}
	}
	return Facts{}
}

// allocate touches every page of Bytes.
func allocate(request Request) Facts {
	if request.Inside {
		if mounted, err := fillNewTmpfs(request.Bytes); mounted {
			return Facts{"allocate": outcome(err)}
		}
	}
	memory, err := unix.Mmap(-1, 0, request.Bytes, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	for offset := 0; offset < len(memory); offset += os.Getpagesize() {
		memory[offset] = 1
	}
	return Facts{"allocate": outcome(err)}
}

// flood writes Bytes to standard error.
func flood(request Request) Facts {
	chunk := bytes.Repeat([]byte("flood\n"), 4096)
	for left := request.Bytes; left > 0; left -= len(chunk) {
		if _, err := os.Stderr.Write(chunk[:min(left, len(chunk))]); err != nil {
			break
		}
	}
	return Facts{}
}

// limits reads the task's own limits back, and the size of the file system at each of Paths.
func limits(request Request) Facts {
	facts := Facts{}
	for name, resource := range map[string]int{"processLimit": unix.RLIMIT_NPROC, "fileSizeLimit": unix.RLIMIT_FSIZE} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err == nil {
			facts[name] = int64(limit.Max) // no limit comes out as -1
		}
	}
	for _, path := range request.Paths {
		var stat unix.Statfs_t
		if err := unix.Statfs(path, &stat); err == nil {
			facts[path] = int64(stat.Blocks) * stat.Bsize
		}
	}
	return facts
}

// fork makes up to Count children, and stops at the first failure. They block rather than sleep, so the count does
// not depend on timing, and they end when the probe does.
func fork(request Request) Facts {
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return Facts{"fork": outcome(err)}
	}
	debug.SetGCPercent(-1) // collecting may need a new thread
	if err := blockSignals(); err != nil {
		return Facts{"fork": outcome(err)}
	}
	keepMemoryFromChildren()
	children, errno := forkBlocked(request.Count, pipe[0], pipe[1])
	return Facts{"fork": outcome(errno), "children": children}
}

// keepMemoryFromChildren leaves all writable memory out of later forks. Go's other threads go on writing to it, and
// gVisor would copy 2 MiB for them after each fork. If this fails, forking only costs more.
func keepMemoryFromChildren() {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x rw", &start, &end); err == nil {
			_, _, _ = unix.RawSyscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTFORK)
		}
	}
}

// blockSignals comes before a fork. The children inherit the mask, so none of Go's signal handlers ever runs in them.
func blockSignals() error {
	runtime.LockOSThread()
	var everything unix.Sigset_t
	for i := range everything.Val {
		everything.Val[i] = ^everything.Val[i]
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &everything, nil)
}
