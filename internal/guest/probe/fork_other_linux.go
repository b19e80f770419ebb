//go:build !amd64 && !arm64

package probe

import "golang.org/x/sys/unix"

// gVisor runs on no other architecture. This only lets the static checks build there.
func forkBlocked(int, int, int) (int, unix.Errno) { return 0, unix.ENOSYS }
