package spec

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Egress is a reviewed way out, through the broker. Its caps are for the whole task, and zero means unbounded.
type Egress struct {
	// Allow lists destinations such as "pypi.org:443" and "*.example.com:443".
	Allow []string `json:"allow"`
	// Bytes counts both directions.
	Bytes       Size  `json:"bytes"`
	Connections int64 `json:"connections"`
	// Idle is how long a connection may move nothing.
	Idle Duration `json:"idle"`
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
	for _, entry := range e.Allow {
		allowed, wildcard, err := ParseAllowed(entry)
		if err == nil && allowed.Port == wanted.Port &&
			(!wildcard && wanted.Name == allowed.Name || wildcard && strings.HasSuffix(wanted.Name, "."+allowed.Name)) {
			return true
		}
	}
	return false
}
