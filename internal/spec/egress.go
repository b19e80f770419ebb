package spec

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Egress is a reviewed way out, through the broker. Its caps are for the whole task, and zero means unbounded.
type Egress struct {
	// Allow lists destinations such as "pypi.org:443" and "*.example.com:443".
	Allow []string `json:"allow"`
	// Private maps a reviewed destination to the only addresses that it may have, such as "10.9.0.0/24".
	Private map[string][]string `json:"private,omitempty"`
	// Services are the APIs that the task calls with a key that it never sees, by their names.
	Services map[string]Service `json:"services,omitempty"`
	// Bytes counts both directions.
	Bytes       Size  `json:"bytes"`
	Connections int64 `json:"connections"`
	// Idle is how long a connection may move nothing.
	Idle Duration `json:"idle"`
}

// ExampleEgress returns one that has something of each kind, and so has every check of the broker.
func ExampleEgress() *Egress {
	return &Egress{
		Allow: []string{"pypi.org:443"}, Bytes: 200 * MiB,
		Private:  map[string][]string{"pypi.corp.internal:443": {"10.9.0.0/24"}},
		Services: map[string]Service{"model": {URL: "https://api.example.com/v1", Header: "x-api-key", Secret: "key"}},
	}
}

// Destination is a name and a port. In an allowlist, the name may start with "*.".
type Destination struct {
	Name string
	Port uint16
}

func (d Destination) String() string { return d.Name + ":" + strconv.Itoa(int(d.Port)) }

// The ways in which text is not a destination.
var (
	ErrAddressLiteral = errors.New("it is an address, not a name")
	ErrNoDestination  = errors.New("it is not a name and a port")
)

var (
	hostName = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	// Resolvers take 2130706433 and 0x7f.1 for addresses too, and no top-level domain is a number.
	endsInNumber = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// ParseDestination reads NAME:PORT, in any case and with or without a final dot.
func ParseDestination(text string) (Destination, error) {
	const longestName = 253
	colon := strings.LastIndex(text, ":")
	// Only ASCII is lowered: Unicode would make a "k" of the Kelvin sign.
	name := strings.TrimSuffix(strings.Map(lowerASCII, text[:max(colon, 0)]), ".")
	port, err := strconv.ParseUint(text[colon+1:], 10, 16)
	switch {
	case strings.HasPrefix(text, "[") || endsInNumber.MatchString(name):
		return Destination{}, ErrAddressLiteral
	case err != nil || port == 0 || len(name) > longestName || !hostName.MatchString(name):
		return Destination{}, ErrNoDestination
	}
	return Destination{name, uint16(port)}, nil
}

func lowerASCII(char rune) rune {
	if 'A' <= char && char <= 'Z' {
		return char + 'a' - 'A'
	}
	return char
}

// ParseAllowed is ParseDestination for an entry of an allowlist.
func ParseAllowed(text string) (allowed Destination, wildcard bool, err error) {
	text, wildcard = strings.CutPrefix(text, "*.")
	allowed, err = ParseDestination(text)
	return allowed, wildcard, err
}

// Allows reports whether a destination is on the list. A wildcard covers every name below its own, and not that name.
func (e *Egress) Allows(wanted Destination) bool {
	if _, isPrivate := e.RangesOf(wanted); isPrivate {
		return true
	}
	for _, entry := range e.Allow {
		allowed, wildcard, err := ParseAllowed(entry)
		if err == nil && allowed.Port == wanted.Port &&
			(!wildcard && wanted.Name == allowed.Name || wildcard && strings.HasSuffix(wanted.Name, "."+allowed.Name)) {
			return true
		}
	}
	return false
}

// RangesOf returns the only addresses that a destination may have, if it is a private one.
func (e *Egress) RangesOf(wanted Destination) (ranges []netip.Prefix, isPrivate bool) {
	for entry, texts := range e.Private {
		if private, err := ParseDestination(entry); err != nil || private != wanted {
			continue
		}
		isPrivate = true
		for _, text := range texts {
			if addresses, err := ParseRange(text); err == nil {
				ranges = append(ranges, addresses)
			}
		}
	}
	return ranges, isPrivate
}

// ParseRange reads a range such as 10.9.0.0/24, or one address. It refuses 10.9.0.5/16, which could be meant as either.
func ParseRange(text string) (netip.Prefix, error) {
	addresses, err := netip.ParsePrefix(text)
	if one, failure := netip.ParseAddr(text); failure == nil && one.Zone() == "" {
		addresses, err = netip.PrefixFrom(one, one.BitLen()), nil
	}
	if err != nil || addresses != addresses.Masked() || addresses.Addr().Is4In6() {
		return netip.Prefix{}, errors.New("it is not an address, or a range that starts at its first address")
	}
	return addresses, nil
}

// No review opens these.
var (
	// local has loopback, link-local, multicast and reserved addresses.
	local = Ranges(`0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/64 fe80::/10 ff00::/8`)
	// cloudHosts has the addresses outside those at which Alibaba, Azure, AWS and Google answer their guests.
	cloudHosts   = Ranges(`100.100.100.200/32 168.63.129.16/32 fd00:ec2::/32 fd20:ce::254/128`)
	neverReached = slices.Concat(local, cloudHosts)
)

// IsNeverReached reports whether an address stays closed even for a private name.
func IsNeverReached(address netip.Addr) bool {
	return address.Zone() != "" ||
		slices.ContainsFunc(neverReached, func(closed netip.Prefix) bool { return closed.Contains(address) })
}

// CoversClosed reports whether a range has loopback, link-local or multicast addresses in it, or only closed ones.
func CoversClosed(addresses netip.Prefix) bool {
	return slices.ContainsFunc(local, addresses.Overlaps) || addresses.IsSingleIP() && IsNeverReached(addresses.Addr())
}

// Ranges reads a constant list of them.
func Ranges(text string) (parsed []netip.Prefix) {
	for prefix := range strings.FieldsSeq(text) {
		parsed = append(parsed, netip.MustParsePrefix(prefix))
	}
	return parsed
}
