package confine

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// checkStreams refuses a standard stream that would hand the tool what it is being denied. A file as its output is the
// caller's wish, and is let through.
func (p plan) checkStreams() error {
	for fd, name := range []string{"input", "output", "error"} {
		if what := p.opening(fd); what != "" {
			return verdict.BadUsage(fmt.Sprintf("standard %s is %s, which the tool could use to get round the denial", name, what), "pass it through a pipe")
		}
	}
	return nil
}

func (p plan) opening(fd int) string {
	var info unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || unix.Fstat(fd, &info) != nil {
		return "of no kind that can be told"
	}
	const memoryDevices = 1
	kind := info.Mode & unix.S_IFMT
	isDevice := kind == unix.S_IFBLK || kind == unix.S_IFCHR && unix.Major(info.Rdev) != memoryDevices && !isTerminal(fd)
	switch {
	case kind == unix.S_IFDIR:
		return "a folder"
	case isDevice && (p.denies(Devices) || p.denies(Write)):
		return "a device"
	case kind == unix.S_IFREG && fd == 0 && flags&unix.O_ACCMODE != unix.O_RDONLY && p.denies(Write):
		return "a file that is open for writing"
	case kind == unix.S_IFSOCK && p.denies(Network) && !isPipeLike(fd):
		return "a network socket"
	default:
		return ""
	}
}

// isPipeLike reports whether a socket is a connected Unix stream, which is what Node.js and systemd give as a pipe.
func isPipeLike(fd int) bool {
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	peer, _ := unix.Getpeername(fd)
	_, isUnix := peer.(*unix.SockaddrUnix)
	return err == nil && isUnix && kind == unix.SOCK_STREAM
}
