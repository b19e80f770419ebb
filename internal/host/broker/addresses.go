package broker

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/sandvet/sandvet/internal/spec"
)

// Host returns the real world, as this process sees it. dir is the profile's folder.
func Host(dir string) Outside {
	outside := host
	outside.Dir = dir
	return outside
}

var host = Outside{
	Resolve: func(ctx context.Context, name string) ([]netip.Addr, error) {
		// The final dot keeps the host's search domains out of it.
		return (&net.Resolver{PreferGo: true}).LookupNetIP(ctx, "ip", name+".")
	},
	Dial: func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address.String())
	},
	Own: func(among []netip.Addr) (own []netip.Addr, err error) {
		addresses, err := net.InterfaceAddrs()
		for _, address := range addresses {
			if prefix, failure := netip.ParsePrefix(address.String()); failure == nil {
				own = append(own, prefix.Addr())
			}
		}
		return append(own, slices.DeleteFunc(slices.Clone(among), func(address netip.Addr) bool {
			return spec.IsNeverReached(address.Unmap()) || !routedHere(address)
		})...), err
	},
}

// routedHere finds an address that is on no interface and has a local route. Connecting a UDP socket sends nothing: it
// only has the kernel choose a source, and for such a route that is the address itself.
func routedHere(address netip.Addr) bool {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(address.Unmap(), 9)))
	if err != nil {
		return false
	}
	defer conn.Close()
	source, isUDP := conn.LocalAddr().(*net.UDPAddr)
	return isUDP && source.IP.Equal(address.AsSlice())
}

// notPublic adds to what netip knows: "this network", carrier-grade NAT, protocol assignments, benchmarking, the
// reserved top of IPv4, the public address at which Azure's hosts answer their guests, and Teredo with its neighbours.
var notPublic = spec.Ranges(
	`0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 168.63.129.16/32 2001::/23`)

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// isPublic reports whether an address is on the internet, and is not one of our own. One that carries an IPv4 address
// inside it is judged as that.
func isPublic(address netip.Addr, own []netip.Addr) bool {
	inner := innerOf(address)
	return !isClosed(address, own) && inner.IsGlobalUnicast() && !inner.IsPrivate() &&
		(inner.Is4() || globalIPv6.Contains(inner)) && !isIn(notPublic, inner)
}

// isClosed reports whether an address is one that not even a private name may have.
func isClosed(address netip.Addr, own []netip.Addr) bool {
	return slices.ContainsFunc([]netip.Addr{address.Unmap(), innerOf(address)}, func(form netip.Addr) bool {
		return spec.IsNeverReached(form) ||
			slices.ContainsFunc(own, func(ours netip.Addr) bool { return ours.Unmap() == form })
	})
}

// innerOf returns the IPv4 address that an IPv6 one stands for, or else the address itself.
func innerOf(address netip.Addr) netip.Addr {
	switch bytes := address.As16(); {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	default:
		return address.Unmap()
	}
}

func isIn(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// judge decides on every address that a destination has resolved to.
func (b *Broker) judge(wanted spec.Destination, addresses, own []netip.Addr) Decision {
	ranges, isPrivate := b.policy.RangesOf(wanted)
	for _, address := range addresses {
		if isClosed(address, own) || !isPrivate && !isPublic(address, own) {
			return NotPublic
		} else if isPrivate && !isIn(ranges, address.Unmap()) {
			return OutOfRange
		}
	}
	return Allowed
}
