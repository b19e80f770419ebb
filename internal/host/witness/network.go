package witness

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Network returns the path of the sandbox's network namespace.
func (s *Sandbox) Network() string { return filepath.Join(s.Proc, "ns", "net") }

var errNetworkUnread = errors.New("the sandbox's network namespace cannot be read")

// NetworkMismatch says why that is not an empty one of its own, or returns nil. It sends nothing.
func (s *Sandbox) NetworkMismatch() error {
	namespace, err := os.Readlink(s.Network())
	if err != nil {
		return fmt.Errorf("%w: %w", errNetworkUnread, err)
	}
	if err := s.CheckOwnNetwork(namespace); err != nil {
		return err
	}
	if s.container != "" {
		return s.secondInterface()
	}
	return s.strayInterface(s.Network())
}

func (s *Sandbox) strayInterface(namespace string) error {
	var interfaces []net.Interface
	err := sys.InNetwork(namespace, func() (err error) {
		interfaces, err = net.Interfaces()
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errNetworkUnread, err)
	}
	var stray strayInterfaces
	for _, device := range interfaces {
		// Tunnel drivers put a device that is down in every namespace.
		if device.Flags&net.FlagLoopback == 0 && device.Flags&net.FlagUp != 0 && device.Name != s.Link {
			stray = append(stray, device.Name)
		}
	}
	if stray == nil {
		return nil
	}
	return stray
}

// strayInterfaces names those that are up, and should not be there.
type strayInterfaces []string

func (s strayInterfaces) Error() string {
	return "the sandbox's network namespace has the interface " + strings.Join(s, ", and ")
}

func (r *Reading) noteNetwork(mismatch error) {
	if errors.Is(mismatch, errNetworkUnread) {
		r.Unread = errors.Join(r.Unread, mismatch)
	} else {
		r.Network = mismatch
	}
}

// CheckNotHostNetwork is CheckOwnNetwork for a sandbox whose parent, such as an engine's shim, is in the host's network.
func (s *Sandbox) CheckNotHostNetwork(string) error {
	for _, outside := range []string{"/proc/thread-self", processAt(s.Proc).parentFolder()} {
		if SameNamespace(outside+"/ns/net", s.Network()) {
			return errors.New("the sandbox is in the host's network namespace")
		}
	}
	return nil
}

// UDPSockets counts those that the host's kernel has in the sandbox's network namespace, or returns -1.
func (s *Sandbox) UDPSockets() int {
	table, _ := os.ReadFile(filepath.Join(s.Proc, "net", "udp")) // one that can be read has a heading
	return bytes.Count(table, []byte("\n")) - 1
}

// SameNamespace reports whether two paths lead to one namespace.
func SameNamespace(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
