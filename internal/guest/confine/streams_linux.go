package confine

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// checkStreams refuses a standard stream that would hand the tool what it is being denied. A file as its output is the
// caller's wish, and is let through.
func (p plan) checkStreams() error {
	if p.opening(0) != "" {
		replaceEmptyDevice()
	}
	for fd, name := range []string{"input", "output", "error"} {
		if what := p.opening(fd); what != "" {
			return verdict.BadUsage(fmt.Sprintf("standard %s is %s, which the tool could use to get round the denial",
				name, what), "pass it through a pipe")
		}
	}
	return nil
}

// replaceEmptyDevice is for a container that was given no input. That is the host's /dev/null, but gVisor does not say
// which device it is. One that has nothing to read is swapped for an empty pipe, which is safe whatever it was.
func replaceEmptyDevice() {
	var info unix.Stat_t
	if err := unix.Fstat(0, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFCHR || info.Rdev != 0 ||
		isTerminal(0) {
		return
	}
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, 0); ready != 1 {
		return
	}
	var pipe [2]int
	count, err := unix.Read(0, make([]byte, 1))
	if count != 0 || err != nil {
		return
	}
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err == nil {
		_ = unix.Dup3(pipe[0], 0, 0) // otherwise the device is refused
		unix.Close(pipe[0])
		unix.Close(pipe[1])
	}
}

func (p plan) opening(fd int) string {
	var info unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err := errors.Join(err, unix.Fstat(fd, &info)); err != nil {
		return "of no kind that can be told"
	}
	const memoryDevices = 1
	kind := info.Mode & unix.S_IFMT
	isDevice := kind == unix.S_IFBLK ||
		kind == unix.S_IFCHR && unix.Major(info.Rdev) != memoryDevices && !isTerminal(fd)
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
