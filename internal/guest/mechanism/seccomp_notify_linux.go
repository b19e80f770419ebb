package mechanism

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// These are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id     uint64
		_      [2]uint32 // pid and flags
		_      [2]uint64 // the call's number, its ABI and its address
		values [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

const refusedMode, allowedMode = 0o700, 0o500

func trySeccompNotify(t trial) verdict.Mechanism {
	return steps{
		action: "making a folder", try: func() error { return t.makeFolder(refusedMode) },
		apply: func() error {
			listeners := make(chan int, 1)
			go supervise(listeners) // it gets another thread, which has no filter
			filter := Filter{Rules: []Rule{{Call: "mkdirat", Action: unix.SECCOMP_RET_USER_NOTIF}}, Otherwise: Allow}
			listener, err := filter.load(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
			if err == nil {
				listeners <- listener
			}
			return err
		},
		// No folder is refused with this errno but by our supervisor.
		want:    unix.EDOM,
		allowed: func() error { return t.makeFolder(allowedMode) },
	}.run(SeccompNotify)
}

// supervise answers until the process ends. If it fails, closing the listener fails the waiting call too.
func supervise(listeners <-chan int) {
	listener := <-listeners
	defer unix.Close(listener)
	for {
		var call notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV,
			uintptr(unsafe.Pointer(&call)))
		if errno == 0 {
			answer := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			if call.values[2] == refusedMode {
				answer = response{id: call.id, errno: -int32(unix.EDOM)}
			}
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND,
				uintptr(unsafe.Pointer(&answer)))
		}
		// ENOENT means that a signal interrupted the call, which then comes again.
		if errno != 0 && errno != unix.EINTR && errno != unix.ENOENT {
			return
		}
	}
}
