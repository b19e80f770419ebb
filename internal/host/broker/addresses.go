package broker

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Host is the real world, as this process sees it.
var Host = Outside{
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
			return !IsPublic(address, own) || !routedHere(address)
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

func prefixes(text string) (parsed []netip.Prefix) {
	for prefix := range strings.FieldsSeq(text) {
		parsed = append(parsed, netip.MustParsePrefix(prefix))
	}
	return parsed
}

// notPublic adds to what netip knows: "this network", carrier-grade NAT, protocol assignments, benchmarking, the
// reserved top of IPv4, the public address at which Azure's hosts answer their guests, and Teredo with its neighbours.
var notPublic = prefixes(`0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 168.63.129.16/32 2001::/23`)

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// IsPublic reports whether an address is on the internet, and is not one of our own. One that carries an IPv4 address
// inside it is judged as that.
func IsPublic(address netip.Addr, own []netip.Addr) bool {
	address = address.Unmap()
	if address.Zone() != "" || slices.ContainsFunc(own, func(ours netip.Addr) bool { return ours.Unmap() == address }) {
		return false
	}
	switch bytes := address.As16(); {
	case nat64.Contains(address):
		return IsPublic(netip.AddrFrom4([4]byte(bytes[12:])), own)
	case sixToFour.Contains(address):
		return IsPublic(netip.AddrFrom4([4]byte(bytes[2:6])), own)
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && (address.Is4() || globalIPv6.Contains(address)) &&
		!slices.ContainsFunc(notPublic, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}
