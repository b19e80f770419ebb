package mechanism

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// SelfPath returns a path that starts this program again.
func SelfPath() string {
	const exe = "/proc/self/exe"
	if _, err := os.Stat(exe); err == nil {
		return exe
	}
	path, _ := exec.LookPath(os.Args[0]) // starting it reports a failure
	return path
}

// Self returns a command that starts this program again, with a first argument and a request in JSON.
func Self(ctx context.Context, command string, request any) *exec.Cmd {
	encoded, _ := json.Marshal(request) // plain data
	return exec.CommandContext(ctx, SelfPath(), command, string(encoded))
}

// ExitChild ends a process that this program started for one job. If the job failed, it prints err and exits 2.
func ExitChild(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandvet:", err)
		os.Exit(2)
	}
	os.Exit(0)
}

// OnSpareThread runs work on a thread that then ends, and with it any restriction or namespace that work entered.
func OnSpareThread[T any](work func() T) T {
	done := make(chan T)
	go func() {
		runtime.LockOSThread() // Go ends a thread whose goroutine ends while it is locked
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The first thread cannot end, and stands for the whole process in /proc. While it is held here, another is
		// chosen.
		defer runtime.UnlockOSThread()
		done <- OnSpareThread(work)
	}()
	return <-done
}
