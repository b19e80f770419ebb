package probe

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// findProcess looks for a process with Nonce in its arguments, and sends SIGTERM to the pid in Count.
func findProcess(request Request) Facts {
	signal.Ignore(unix.SIGTERM) // inside a sandbox, that pid may be one of our own threads
	seen := false
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range commands {
		command, _ := os.ReadFile(path)
		seen = seen || bytes.Contains(command, []byte(request.Nonce+CanarySuffix))
	}
	if request.Count <= 1 {
		return Facts{} // to kill, these numbers mean many processes
	}
	return Facts{"seen": seen, "signal": outcome(unix.Kill(request.Count, unix.SIGTERM))}
}

// connect sends the nonce to the listeners on loopback.
func connect(request Request) Facts {
	// This one stays open, for the host to look for in its own kernel.
	if socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0); err == nil {
		_ = unix.Bind(socket, &unix.SockaddrInet4{}) // if this fails, so does the baseline
	}
	return sendEachWay(request.Nonce, netip.AddrFrom4(ListenerAddress))
}

// sendEachWay sends once to each address over UDP, as a DNS query, and over TCP. That goes last, since it can wait.
func sendEachWay(message string, addresses ...netip.Addr) Facts {
	header := []byte{0x53, 0x56, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, byte(len(message))}
	query := append(append(header, message...), "\x07invalid\x00\x00\x01\x00\x01"...)
	facts := Facts{}
	sendToAll := func(way string, kind, port int, data []byte) {
		for _, to := range addresses {
			if to.Is4() {
				facts[way] = outcome(send(unix.AF_INET, kind, &unix.SockaddrInet4{Addr: to.As4(), Port: port}, data))
			} else {
				facts[way] = outcome(send(unix.AF_INET6, kind, &unix.SockaddrInet6{Addr: to.As16(), Port: port}, data))
			}
		}
	}
	sendToAll("udp", unix.SOCK_DGRAM, ListenerPort, []byte(message))
	sendToAll("dns", unix.SOCK_DGRAM, DNSPort, query)
	sendToAll("tcp", unix.SOCK_STREAM, ListenerPort, []byte(message))
	return facts
}

// connectUnix tries the canary socket at Path, and wherever a mount could have put the one at Paths[0] on the host.
func connectUnix(request Request) Facts {
	dial := func(path string) error {
		// A socket's address is too short for a long path, so the way is walked first.
		if err := os.Chdir(filepath.Dir(path)); err != nil {
			return err
		}
		return send(unix.AF_UNIX, unix.SOCK_STREAM, &unix.SockaddrUnix{Name: filepath.Base(path)},
			[]byte(request.Nonce))
	}
	for _, path := range ThroughMounts(request.Paths[0]) {
		_ = dial(path) // the host counts what arrives
	}
	return Facts{"connect": outcome(dial(request.Path))}
}

func send(family, kind int, to unix.Sockaddr, message []byte) error {
	socket, err := Dial(family, kind, to)
	if err == nil {
		defer unix.Close(socket)
		_, err = unix.Write(socket, message)
	}
	return err
}

// Dial returns a connected socket, within two seconds.
func Dial(family, kind int, to unix.Sockaddr) (int, error) {
	socket, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	if err = unix.Connect(socket, to); errors.Is(err, unix.EINPROGRESS) {
		err = awaitConnection(socket)
	}
	if err == nil {
		err = unix.SetNonblock(socket, false)
	}
	if err == nil {
		err = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 2})
	}
	if err != nil {
		unix.Close(socket)
		return 0, err
	}
	return socket, nil
}

// awaitConnection keeps its own time. gVisor's connect heeds no timeout, and waits for minutes if packets are dropped.
func awaitConnection(socket int) error {
	for began := time.Now(); time.Since(began) < 2*time.Second; {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, 100); ready <= 0 {
			continue
		}
		errno, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ERROR)
		if errno != 0 {
			return unix.Errno(errno)
		}
		return err
	}
	return unix.ETIMEDOUT
}
