package oci

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// The two ends of the link between a sandbox and its broker.
var (
	brokerEnd = netip.PrefixFrom(spec.BrokerAddress.Addr(), 30)
	taskEnd   = netip.PrefixFrom(brokerEnd.Addr().Next(), 30)
)

const linkName = witness.BrokerLink

// LinkToBroker joins the sandbox's network namespace to the launcher's with a veth pair. Neither namespace has another
// interface, so the host's own network is untouched.
func (s *sandbox) LinkToBroker() (listener net.Listener, err error) {
	if err := s.Seen.NetworkMismatch(); err != nil {
		return nil, err
	}
	if err := link(s.LauncherNetwork(), s.Seen.Network()); err != nil {
		return nil, fmt.Errorf("linking the sandbox to its broker: %w", err)
	}
	s.Seen.Link = linkName
	err = sys.InNetwork(s.LauncherNetwork(), func() (err error) {
		listener, err = net.Listen("tcp4", spec.BrokerAddress.String())
		return err
	})
	return listener, err
}

func (s *sandbox) Beyond(address netip.Addr, route bool) error {
	if s.Seen.Link == "" {
		return errors.New("the sandbox has no link to a broker")
	}
	return addBeyond(s.LauncherNetwork(), s.Seen.Network(), address, route)
}
