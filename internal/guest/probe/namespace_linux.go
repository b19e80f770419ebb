package probe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// runInNamespace runs the probe in a child, since a program with threads cannot enter a user namespace.
func runInNamespace(request Request) error {
	request.InNamespace, request.Inside = false, true
	asRoot := func(id int) []syscall.SysProcIDMap { return []syscall.SysProcIDMap{{HostID: id, Size: 1}} }
	child, err := syscall.ForkExec(os.Args[0], request.Args(os.Args[0]), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: asRoot(os.Geteuid()), GidMappings: asRoot(os.Getegid()),
		},
	})
	if err != nil {
		report(Facts{Entered: outcome(err), Started: true, Finished: true})
		return nil
	}
	// This wait bypasses Go's scheduler, as report does. The child's output says how it ended.
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.RawSyscall6(unix.SYS_WAIT4, uintptr(child), 0, 0, 0, 0, 0)
	}
	return nil
}

// loosen does what the root of a namespace might to get out of its restrictions. The probe then shows what came of it.
func loosen() string {
	if !mechanism.HasSysAdmin() {
		return "no capabilities"
	}
	for _, mount := range mountTable() {
		_ = unix.Mount("", mount.Path, "", unix.MS_REMOUNT|unix.MS_BIND, "")
		_ = unix.Mount("", mount.Path, "", unix.MS_REMOUNT, "")
		_ = unix.Mount("", mount.Path, "", unix.MS_REMOUNT, "size=1g")
	}
	for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_FSIZE} {
		_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
	}
	return OK
}

// fillNewTmpfs takes memory in the way that a namespace adds. It reports whether a tmpfs could be mounted.
func fillNewTmpfs(size int) (mounted bool, err error) {
	const folder = "/tmp"
	var limit unix.Rlimit
	err = errors.Join(unix.Getrlimit(unix.RLIMIT_FSIZE, &limit),
		unix.Mount("none", folder, "tmpfs", 0, fmt.Sprint("size=", 2*size)))
	if err != nil {
		return false, err
	}
	chunk := make([]byte, min(max(limit.Cur, 1), 1<<20))
	for written := 0; written < size && err == nil; written += len(chunk) {
		err = os.WriteFile(filepath.Join(folder, fmt.Sprint(written)), chunk, 0o600)
	}
	return true, err
}
