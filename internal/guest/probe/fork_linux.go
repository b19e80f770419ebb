//go:build amd64 || arm64

package probe

import "golang.org/x/sys/unix"

// forkBlocked forks until it has count children or fork fails. Each child closes writeEnd and blocks on readEnd.
//
// It is in assembly so that a child uses no memory but its code, and not even a stack. gVisor copies 2 MiB on the first
// write after a fork, and one store to a Go stack in each of a thousand children would take gigabytes.
func forkBlocked(count, readEnd, writeEnd int) (children int, errno unix.Errno)
