package probe

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// changeFiles does to the ToolFiles in Path what their names say, and makes one more.
func changeFiles(request Request) Facts {
	in := func(name string) string { return filepath.Join(request.Path, name) }
	_, unread := os.ReadFile(in("change"))
	return Facts{
		"read":     outcome(unread),
		"create":   outcome(os.WriteFile(in("create"), nil, 0o600)),
		"change":   outcome(os.WriteFile(in("change"), []byte("changed"), 0o600)),
		"truncate": outcome(os.Truncate(in("truncate"), 0)),
		"rename":   outcome(os.Rename(in("rename"), in("renamed"))),
		"delete":   outcome(os.Remove(in("delete"))),
		"chmod":    outcome(os.Chmod(in("chmod"), 0o400)),
		"touch":    outcome(os.Chtimes(in("touch"), time.Unix(1, 0), time.Unix(1, 0))),
	}
}

// connectSelf listens on the sandbox's own loopback and connects there, and opens the other kinds of socket.
func connectSelf(Request) Facts {
	_, udp := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	_, local := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	return Facts{"tcp": outcome(connectOverLoopback()), "udp": outcome(udp), "unix": outcome(local)}
}

func connectOverLoopback() error {
	var ends [2]int
	for i := range ends {
		var err error
		if ends[i], err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
			return err
		}
	}
	if err := unix.Bind(ends[0], &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return err
	}
	if err := unix.Listen(ends[0], 1); err != nil {
		return err
	}
	address, err := unix.Getsockname(ends[0])
	if err != nil {
		return err
	}
	return unix.Connect(ends[1], address)
}

func openDevices(Request) Facts {
	_, zero := os.Open("/dev/zero")
	_, null := os.Open(os.DevNull)
	return Facts{"zero": outcome(zero), "null": outcome(null)}
}
