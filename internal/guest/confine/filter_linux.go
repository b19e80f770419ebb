package confine

import (
	"math"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/syscalls"
)

const (
	metadataCalls = `chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat
		setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr`
	// bind is here because it makes a file for a Unix socket, and a filter cannot see the address.
	pathCalls = `creat truncate mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat unlink unlinkat
		rename renameat renameat2 bind`
	// A message queue is a file that is named by no path.
	queueCalls   = `mq_open mq_unlink`
	networkCalls = `socket connect bind listen accept accept4`
)

// harmlessIoctls is what programs ask of terminals and pipes. Others can change a file through a read-only descriptor.
var harmlessIoctls = []uint32{
	unix.TCGETS, unix.TCSETS, unix.TCSETSW, unix.TCSETSF, unix.TCGETS2, unix.TCSETS2, unix.TCSETSW2, unix.TCSETSF2,
	unix.TCFLSH, unix.TCSBRK, unix.TCXONC, unix.TIOCGWINSZ, unix.TIOCSWINSZ, unix.TIOCGPGRP, unix.TIOCSPGRP,
	unix.TIOCGSID,
	unix.TIOCINQ, unix.TIOCOUTQ, unix.FS_IOC_GETFLAGS,
	0x5421, 0x5450, 0x5451, 0x5452, // FIONBIO, FIONCLEX, FIOCLEX and FIOASYNC
}

type rules []mechanism.Rule

func (r *rules) always(calls string, action mechanism.Action) {
	for call := range strings.FieldsSeq(calls) {
		*r = append(*r, mechanism.Rule{Call: call, Action: action})
	}
}

func (r *rules) when(call string, arg, mask, equals uint32, action mechanism.Action) {
	*r = append(*r, mechanism.Rule{Call: call, Arg: arg, Mask: mask, Equals: equals, Action: action})
}

// openFlags adds a rule for each call that takes an open's flags. openat2 keeps them where a filter cannot look.
func (r *rules) openFlags(mask, equals uint32, action mechanism.Action) {
	r.when("open", 1, mask, equals, action)
	r.when("openat", 2, mask, equals, action)
	r.always("openat2", mechanism.Refuse(unix.ENOSYS))
}

var refused = mechanism.Refuse(unix.EPERM)

// filter is part of every plan. It allows only what it knows, so that a tool cannot mount, trace, load BPF or use
// io_uring, and a call that a later kernel adds looks absent.
func (p plan) filter(landlockABI int) mechanism.Filter {
	var r rules
	if p.denies(Write) {
		r.denyWrite(p.Ways[Write], landlockABI)
	}
	if p.denies(Network) {
		r.always(networkCalls, refused)
		// A pair of stream sockets is only a pipe. A datagram socket can send to any address.
		const typeBits = 0xf
		r.when("socketpair", 0, math.MaxUint32, unix.AF_TIPC, refused)
		r.when("socketpair", 1, typeBits, unix.SOCK_STREAM, mechanism.Allow)
		r.when("socketpair", 1, typeBits, unix.SOCK_SEQPACKET, mechanism.Allow)
		r.always("socketpair", refused)
	}
	// These two type into the terminal, and so into the shell that is waiting behind the tool.
	r.when("ioctl", 1, math.MaxUint32, unix.TIOCSTI, refused)
	r.when("ioctl", 1, math.MaxUint32, unix.TIOCLINUX, refused)
	r.when("clone", 0, syscalls.NamespaceCloneFlags, 0, mechanism.Allow)
	r.always("clone unshare setns mount umount2 ptrace", refused)
	r.always("socket "+strings.Join(syscalls.Ordinary(), " "), mechanism.Allow)
	return mechanism.Filter{Rules: r, Otherwise: mechanism.Refuse(unix.ENOSYS)}
}

func (r *rules) denyWrite(way way, landlockABI int) {
	switch {
	case way.First == mechanism.Seccomp:
		r.openFlags(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC, unix.O_RDONLY, mechanism.Allow)
		r.always("open openat "+pathCalls+" "+metadataCalls, refused)
	case way.Second == mechanism.Seccomp:
		r.always(metadataCalls, refused)
		if landlockABI < mechanism.LandlockTruncateABI {
			// O_TRUNC truncates even a file that is not opened for writing.
			r.openFlags(unix.O_ACCMODE|unix.O_TRUNC, unix.O_RDONLY|unix.O_TRUNC, refused)
			r.openFlags(unix.O_ACCMODE|unix.O_TRUNC, unix.O_ACCMODE|unix.O_TRUNC, refused)
			r.always("truncate", refused)
		}
	}
	r.always(queueCalls, refused)
	for _, request := range harmlessIoctls {
		r.when("ioctl", 1, math.MaxUint32, request, mechanism.Allow)
	}
	r.always("ioctl", mechanism.Refuse(unix.ENOTTY))
}
