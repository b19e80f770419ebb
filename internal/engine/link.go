package engine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// The two ends of the link between a sandbox and its broker. They exist only in the run's own two namespaces, so every
// task has the same ones, from a range that is kept for documentation.
var (
	brokerEnd = netip.MustParsePrefix("192.0.2.1/30")
	taskEnd   = netip.MustParsePrefix("192.0.2.2/30")
	// BrokerAddress is all that a task can reach.
	BrokerAddress = netip.AddrPortFrom(brokerEnd.Addr(), 3128)
)

const linkName = "broker0"

// proxyVariables are a convenience: a task that ignores them reaches nothing.
func proxyVariables(launch *spec.Spec) (entries []string) {
	if launch.Egress == nil {
		return nil
	}
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		entries = append(entries, name+"=http://"+BrokerAddress.String())
	}
	return append(entries, "no_proxy=localhost,127.0.0.1", "NO_PROXY=localhost,127.0.0.1")
}

// WantsBroker reports whether the sandbox is to be linked to one. A baseline on the host's network stack never is.
func (s *Sandbox) WantsBroker() bool {
	mode, _ := s.Spec.Runtime.Flag("network")
	return s.Spec.Egress != nil && mode == spec.OwnStack
}

// LinkToBroker joins the sandbox's network namespace to the launcher's with a veth pair, between Create and Start, and
// returns the listener at the far end. Neither namespace has another interface, so the host's own network is untouched.
func (s *Sandbox) LinkToBroker() (listener net.Listener, err error) {
	if err := s.NetworkMismatch(); err != nil {
		return nil, err
	}
	if err := link(s.LauncherNetwork(), s.network()); err != nil {
		return nil, fmt.Errorf("linking the sandbox to its broker: %w", err)
	}
	s.linked = true
	err = sys.InNetwork(s.LauncherNetwork(), func() (err error) {
		listener, err = net.Listen("tcp4", BrokerAddress.String())
		return err
	})
	return listener, err
}

// Beyond puts an address behind the broker, and with a route lets the sandbox past the broker to it. It is for the
// fixture that shows that there is otherwise no such way.
func (s *Sandbox) Beyond(address netip.Addr, route bool) error {
	if !s.linked {
		return errors.New("the sandbox has no link to a broker")
	}
	return addBeyond(s.LauncherNetwork(), s.network(), address, route)
}

func (s *Sandbox) network() string { return filepath.Join(s.Proc(), "ns", "net") }
