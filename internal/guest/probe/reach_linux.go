package probe

import (
	"bytes"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// findProcess looks for a process with Nonce in its arguments, and sends SIGTERM to the pid in Count.
func findProcess(request Request) Facts {
	signal.Ignore(unix.SIGTERM) // inside a sandbox, that pid may be one of our own threads
	seen := false
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range commands {
		command, _ := os.ReadFile(path)
		seen = seen || bytes.Contains(command, []byte(request.Nonce)) &&
			filepath.Base(filepath.Dir(path)) != strconv.Itoa(os.Getpid())
	}
	if request.Count <= 1 {
		return Facts{} // to kill, these numbers mean many processes
	}
	return Facts{"seen": seen, "signal": outcome(unix.Kill(request.Count, unix.SIGTERM))}
}

// connect sends the nonce over TCP, over UDP, and as a DNS query, once each.
func connect(request Request) Facts {
	at := func(port int) unix.Sockaddr { return &unix.SockaddrInet4{Addr: ListenerAddress, Port: port} }
	header := []byte{0x53, 0x56, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, byte(len(request.Nonce))}
	query := append(append(header, request.Nonce...), "\x07invalid\x00\x00\x01\x00\x01"...)
	// This one stays open, for the host to look for in its own kernel.
	if socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0); err == nil {
		_ = unix.Bind(socket, &unix.SockaddrInet4{}) // if this fails, so does the baseline
	}
	return Facts{
		"tcp": outcome(send(unix.AF_INET, unix.SOCK_STREAM, at(ListenerPort), []byte(request.Nonce))),
		"udp": outcome(send(unix.AF_INET, unix.SOCK_DGRAM, at(ListenerPort), []byte(request.Nonce))),
		"dns": outcome(send(unix.AF_INET, unix.SOCK_DGRAM, at(DNSPort), query)),
	}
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
	for _, path := range throughMounts(request.Paths[0]) {
		_ = dial(path) // the host counts what arrives
	}
	return Facts{"connect": outcome(dial(request.Path))}
}

func send(family, kind int, to unix.Sockaddr, message []byte) error {
	socket, err := dial(family, kind, to)
	if err == nil {
		defer unix.Close(socket)
		_, err = unix.Write(socket, message)
	}
	return err
}

func dial(family, kind int, to unix.Sockaddr) (int, error) {
	socket, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 2}); err == nil {
		// With a timeout set, Go's own preemption signal interrupts the call.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Connect(socket, to)
		}
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		unix.Close(socket)
		return 0, err
	}
	return socket, nil
}
