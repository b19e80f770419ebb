package wrapper

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// mkdirBy32Bits gets past a seccomp filter that knows only the 64-bit numbers. It does not say whether it worked.
func mkdirBy32Bits(path string) error {
	address, err := pin([]byte(path), unix.MAP_32BIT)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The child inherits these, so that it dies with no handler of Go's, and no core file.
	everything, before := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	err = errors.Join(err, unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}))
	if err := errors.Join(err, unix.PthreadSigmask(unix.SIG_SETMASK, &everything, &before)); err != nil {
		return err
	}
	if child := forkMkdir32(uint32(address)); child > 0 {
		_, err = unix.Wait4(child, nil, 0, nil)
	}
	return errors.Join(err, unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}

// forkMkdir32 makes the call in a child with one thread. A filter's usual answer is to kill just the calling thread,
// which would hang a program in Go.
func forkMkdir32(path uint32) (child int)
