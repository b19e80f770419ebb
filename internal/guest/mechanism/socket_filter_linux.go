package mechanism

import (
	"errors"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

const markedByte, unmarkedByte = 'm', 'u'

// trySocketFilter has one socket send to itself, so no datagram can go anywhere else.
func trySocketFilter(trial) verdict.Mechanism {
	socket, err := selfConnectedSocket()
	if err != nil {
		return Failed(SocketFilter, StepBaseline, err)
	}
	result := steps{
		action: "receiving a marked datagram",
		try:    func() error { return receivesFirst(socket, markedByte) },
		apply: func() error {
			const udpHeader = 8
			program, err := assemble([]bpf.Instruction{
				bpf.LoadAbsolute{Off: udpHeader, Size: 1},
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: markedByte, SkipFalse: 1},
				bpf.RetConstant{Val: 0}, bpf.RetConstant{Val: 1 << 16},
			})
			if err != nil {
				return err
			}
			return Call("setsockopt(SO_ATTACH_FILTER)",
				unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, program))
		},
		want:    unix.ENOMSG,
		allowed: func() error { return receivesFirst(socket, unmarkedByte) },
	}.run(SocketFilter)
	if result.Verdict == verdict.Enforced {
		result.Errno, result.Message = "", "the marked datagram was dropped"
	}
	return result
}

func selfConnectedSocket() (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, Call("socket", err)
	}
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, Call("binding to loopback", err)
	}
	own, err := unix.Getsockname(socket)
	if err == nil {
		err = unix.Connect(socket, own)
	}
	return socket, Call("connecting on loopback", err)
}

// receivesFirst sends a datagram and then an end marker, and gives ENOMSG if only the marker arrives. So a drop is
// seen, not waited for.
func receivesFirst(socket int, first byte) error {
	const end = 'e'
	for _, datagram := range []byte{first, end} {
		if _, err := unix.Write(socket, []byte{datagram}); err != nil {
			return err
		}
	}
	var outcome error = unix.ENOMSG
	for {
		var got [1]byte
		switch _, err := unix.Read(socket, got[:]); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case got[0] == end:
			return outcome
		default:
			outcome = nil
		}
	}
}
