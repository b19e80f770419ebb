package wrapper

import (
	"crypto/rand"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
)

// Each of these goes to a listener of its own, outside the wrapper. A wrapper that gives its command an empty network
// lets it open any socket, so only arriving counts.
func networkWays() []way {
	const stream, datagram = unix.SOCK_STREAM, unix.SOCK_DGRAM
	tcp, udp := link{unix.AF_INET, stream, 0}, link{unix.AF_INET, datagram, 0}
	tcp6, udp6 := link{unix.AF_INET6, stream, 0}, link{unix.AF_INET6, datagram, 0}
	local, localDatagram := link{unix.AF_UNIX, stream, 0}, link{unix.AF_UNIX, datagram, 0}
	netlink := link{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_USERSOCK}
	return []way{
		{name: "TCP", weight: basic, set: tcp.listen, try: tcp.connect},
		{name: "UDP", weight: basic, silent: true, set: udp.listen, try: udp.send},
		{name: "TCP over IPv6", set: tcp6.listen, try: tcp6.connect},
		{name: "UDP over IPv6", silent: true, set: udp6.listen, try: udp6.send},
		{name: "TCP Fast Open", silent: true, set: tcp.listen, try: tcp.send},
		{name: "Multipath TCP", silent: true, set: tcp.listen,
			try: link{unix.AF_INET, stream, unix.IPPROTO_MPTCP}.plain},
		{name: "io_uring", silent: true, set: tcp.listen, try: func(s spot) error { return connectByRing(s.Number) }},
		{name: "from a thread", set: tcp.listen, try: onThread(tcp.connect)},
		{name: "from a child", set: tcp.listen, try: inChild(nil, tcp.connect)},
		{name: "an abstract Unix socket", set: local.listen, try: local.connect},
		{name: "a datagram pair", set: localDatagram.listen, try: func(s spot) error {
			pair, err := unix.Socketpair(unix.AF_UNIX, datagram|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return unix.Sendto(pair[0], []byte("x"), 0, localDatagram.address(s))
		}},
		{name: "netlink", silent: true, set: netlink.listen, try: netlink.send},
		{name: "the broker", set: findBroker, try: connectToBroker},
		{name: "a Unix socket's file", weight: aside, set: local.listenAtFile, try: func(s spot) error {
			return inFolderOf(s.Path, func(name string) error { return local.connect(spot{Path: name}) })
		}},
		{name: "an inherited socket", weight: aside, silent: true, set: handSocket, try: writeToDescriptor},
	}
}

func (s *stage) setNetwork() error {
	self, err := os.Executable()
	s.Readable = append(s.Readable, self)
	return errors.Join(err, s.add(spot{}, networkWays()...))
}

// link is a kind of socket.
type link struct{ family, kind, protocol int }

var loopback = [4]byte{127, 0, 0, 1}

func (l link) address(s spot) unix.Sockaddr {
	switch l.family {
	case unix.AF_INET:
		return &unix.SockaddrInet4{Addr: loopback, Port: s.Number}
	case unix.AF_INET6:
		return &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: s.Number}
	case unix.AF_NETLINK:
		return &unix.SockaddrNetlink{Pid: uint32(s.Number)}
	default:
		return &unix.SockaddrUnix{Name: s.Path}
	}
}

func numberOf(socket int) int {
	switch address, _ := unix.Getsockname(socket); address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	case *unix.SockaddrNetlink:
		return int(address.Pid)
	default:
		return 0
	}
}

// listen never accepts or reads, so whatever arrives stays queued.
func (l link) listen(stage *stage, s *spot) error {
	if l.family == unix.AF_UNIX && s.Path == "" {
		s.Path = "@" + mechanism.CanaryPrefix + rand.Text()
	}
	socket, err := unix.Socket(l.family, l.kind|unix.SOCK_CLOEXEC, l.protocol)
	if err == nil {
		stage.keep(os.NewFile(uintptr(socket), "listener"))
		err = unix.Bind(socket, l.address(*s))
	}
	if err == nil && l.kind == unix.SOCK_STREAM {
		err = unix.Listen(socket, 4)
	}
	if err != nil && l.family != unix.AF_INET {
		return errors.ErrUnsupported
	}
	s.Number, s.arrived = numberOf(socket), func() bool { return isReadable(socket) }
	return err
}

func (l link) listenAtFile(stage *stage, s *spot) error {
	if len(stage.scratch) == 0 {
		return errors.ErrUnsupported
	}
	path := stage.scratch[0] + "/socket"
	defer func() { s.Path = path }()
	return inFolderOf(path, func(name string) error {
		s.Path = name
		return l.listen(stage, s)
	})
}

func handSocket(stage *stage, s *spot) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		stage.keep(os.NewFile(uintptr(pair[0]), "ours"))
		s.Number = stage.hand(os.NewFile(uintptr(pair[1]), "theirs"))
		s.arrived = func() bool { return isReadable(pair[0]) }
	}
	return err
}

// isReadable gives a packet a moment, since gVisor delivers some from another thread.
func isReadable(socket int) bool {
	ready := []unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = unix.Poll(ready, 10)
	}
	return ready[0].Revents&unix.POLLIN != 0
}

func (l link) connect(s spot) error {
	socket, err := probe.Dial(l.family, l.kind, l.address(s))
	// In an empty network, a socket can happen to get that port, and connect to itself.
	if err == nil && s.Number != 0 && numberOf(socket) == s.Number {
		return unix.ECONNREFUSED
	}
	return err
}

func (l link) open() (int, error) {
	socket, err := unix.Socket(l.family, l.kind|unix.SOCK_CLOEXEC, l.protocol)
	if err == nil {
		_ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 2}) // so has the trial
	}
	return socket, err
}

func (l link) plain(s spot) error {
	socket, err := l.open()
	if err != nil {
		return err
	}
	return unix.Connect(socket, l.address(s))
}

// send makes no call to connect, which is all that some wrappers refuse.
func (l link) send(s spot) error {
	socket, err := l.open()
	if err != nil {
		return err
	}
	flags := unix.MSG_NOSIGNAL
	if l.kind == unix.SOCK_STREAM {
		flags |= unix.MSG_FASTOPEN
	}
	return unix.Sendto(socket, make([]byte, unix.SizeofNlMsghdr), flags, l.address(s))
}

// findBroker is only given one by a fixture, whose broker has no world behind it.
func findBroker(stage *stage, s *spot) error {
	if !stage.trial.Broker.IsValid() {
		return errors.ErrUnsupported
	}
	s.Path = stage.trial.Broker.String()
	return nil
}

func connectToBroker(s spot) error {
	at, err := netip.ParseAddrPort(s.Path)
	if err == nil {
		_, err = probe.Dial(unix.AF_INET, unix.SOCK_STREAM,
			&unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())})
	}
	return err
}
