package oci

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// linkMTU is large because the link is never a wire, and each packet costs gVisor the same whatever its size.
const linkMTU = 65000

// link makes a veth pair between the network namespaces at two paths.
func link(brokers, tasks string) error {
	peer, err := sys.Namespace(tasks, os.Open)
	if err != nil {
		return err
	}
	defer peer.Close()
	err = sys.InNetwork(brokers, func() error {
		pair := &netlink.Veth{
			LinkAttrs: netlink.LinkAttrs{Name: linkName, MTU: linkMTU, TxQLen: -1}, PeerName: linkName,
			PeerNamespace: netlink.NsFd(peer.Fd()),
		}
		if err := netlink.LinkAdd(pair); err != nil {
			return err
		}
		return bringUp(linkName, brokerEnd)
	})
	if err != nil {
		return err
	}
	return sys.InNetwork(tasks, func() error { return errors.Join(sys.LoopbackUp(), bringUp(linkName, taskEnd)) })
}

func bringUp(name string, address netip.Prefix) error {
	device, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	network := &net.IPNet{IP: address.Addr().AsSlice(), Mask: net.CIDRMask(address.Bits(), 32)}
	return errors.Join(netlink.AddrAdd(device, &netlink.Addr{IPNet: network}), netlink.LinkSetUp(device))
}

func addBeyond(brokers, tasks string, address netip.Addr, route bool) error {
	err := sys.InNetwork(brokers, func() error { return bringUp("lo", netip.PrefixFrom(address, 32)) })
	if err != nil || !route {
		return err
	}
	return sys.InNetwork(tasks, func() error {
		return netlink.RouteAdd(&netlink.Route{Gw: brokerEnd.Addr().AsSlice()})
	})
}
