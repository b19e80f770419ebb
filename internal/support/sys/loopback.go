package sys

import "net/netip"

// IsLoopback reports whether a URL's host is this machine by its name alone. Only there is plain HTTP safe.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host) // a name is no address
	return host == "localhost" || address.IsLoopback()
}
