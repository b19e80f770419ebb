package witness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

var errNetworkUnread = errors.New("the sandbox's network namespace cannot be read")

// Network returns the path of the sandbox's network namespace.
func (s *Sandbox) Network() string { return s.Proc + "/ns/net" }

// NetworkMismatch returns an error unless the sandbox has an empty network namespace of its own. It sends nothing.
func (s *Sandbox) NetworkMismatch() error {
	namespace, err := sys.Namespace(s.Network(), os.Readlink)
	if err != nil {
		return fmt.Errorf("%w: %w", errNetworkUnread, err)
	}
	if err := s.CheckOwnNetwork(namespace); err != nil {
		return err
	}
	if s.fromAgent {
		return s.checkOnePodInterface()
	}
	return s.checkInterfaces(s.Network())
}

// CheckNotHostNetwork is CheckOwnNetwork for a sandbox whose parent, such as a shim, is in the host's network.
func (s *Sandbox) CheckNotHostNetwork(string) error {
	for _, outside := range []string{s.host.proc("thread-self"), processWithoutArgs(s.Proc).parentFolder()} {
		if SameNamespace(outside+"/ns/net", s.Network()) {
			return errors.New("the sandbox is in the host's network namespace")
		}
	}
	return nil
}

// checkInterfaces returns an error if a namespace has an interface that is up, other than loopback and the Link.
func (s *Sandbox) checkInterfaces(namespace string) error {
	interfaces, err := s.host.calls().interfacesIn(namespace)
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

// strayInterfaces names the interfaces that are up, and should not be there.
type strayInterfaces []string

func (s strayInterfaces) Error() string {
	return "the sandbox's network namespace has the interface " + strings.Join(s, ", and ")
}

// checkOnePodInterface returns an error if a Pod uses more than one interface. It counts packet sockets, since gVisor
// has one on each interface that it uses.
func (s *Sandbox) checkOnePodInterface() error {
	const interfaceColumn = 4
	rows, used := rowsOf(s.Proc+"/net/packet"), map[string]bool{}
	if len(rows) == 0 {
		return fmt.Errorf("%w: it has no table of packet sockets", errNetworkUnread)
	}
	for _, row := range rows[1:] {
		used[row[min(interfaceColumn, len(row)-1)]] = true
	}
	if len(used) > 1 {
		return errors.New("the Pod has more than one network interface, and a NetworkPolicy covers only the first")
	}
	return nil
}

// noteNetwork keeps what NetworkMismatch found. If that is only a failure to read, it returns the failure.
func (r *Reading) noteNetwork(mismatch error) (unread error) {
	if errors.Is(mismatch, errNetworkUnread) {
		return mismatch
	}
	r.network = mismatch
	return nil
}

// UDPSockets counts the host kernel's UDP sockets in the sandbox's network namespace, or returns -1.
func (s *Sandbox) UDPSockets() int { return len(rowsOf(s.Proc+"/net/udp")) - 1 }
