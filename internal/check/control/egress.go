package control

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

var egressRules = []AnyRule{NetworkUndeclared, NetworkWildcard, NetworkPrivate, NetworkDestination, Unbounded,
	AboveClass}

// privateSuffixes never name anything on the internet.
var privateSuffixes = []string{"localhost", "local", "internal", "lan", "home", "corp", "arpa"}

// checkEgress is the network control's part for a task that has the broker.
func checkEgress(r *review) {
	egress, ceiling := r.spec.Egress, &spec.Egress{}
	if r.class != nil && r.class.Egress == nil {
		r.fail(NetworkUndeclared, "/egress", "the class has no network", "remove egress, or use a class that has it")
		return
	} else if r.class != nil {
		ceiling = r.class.Egress
	}
	allowed := slices.Sorted(slices.Values(ceiling.Allow))
	for i, entry := range egress.Allow {
		checkDestination(r, entry, item("/egress/allow", i))
		if _, isAllowed := slices.BinarySearch(allowed, entry); r.class != nil && !isAllowed {
			r.fail(NetworkUndeclared, item("/egress/allow", i), "the class does not allow "+entry,
				"remove it, or add it under network.allow in the profile")
		}
	}
	checkPrivate(r, ceiling)
	checkServices(r, ceiling)
	bounded(r, "the number of bytes through the broker", "/egress/bytes", egress.Bytes, ceiling.Bytes)
	bounded(r, "the number of open connections", "/egress/connections", egress.Connections, ceiling.Connections)
	bounded(r, "the time that a connection may stall", "/egress/idle", egress.Idle, ceiling.Idle)
}

func checkDestination(r *review, entry, field string) {
	allowed, wildcard, err := spec.ParseAllowed(entry)
	suffix, _ := publicsuffix.PublicSuffix("any." + allowed.Name)
	switch {
	case entry == "*" || strings.HasPrefix(entry, "*:"), wildcard && err == nil && len(suffix) >= len(allowed.Name):
		r.fail(NetworkWildcard, field, entry+" allows names that anyone can register",
			"name each destination, or a domain of its owner's, such as *.example.com:443")
	case errors.Is(err, spec.ErrAddressLiteral), err == nil && isPrivateName(allowed.Name):
		r.fail(NetworkPrivate, field,
			entry+" is an address or a private name, and the broker reaches only public names",
			"name a public destination, or list a private name with its addresses under network.private")
	case err != nil:
		r.fail(NetworkDestination, field, fmt.Sprintf("%q is not a destination", entry),
			"write a name and a port, such as pypi.org:443 or *.example.com:443")
	}
}

func isPrivateName(name string) bool {
	topLevel := name[strings.LastIndex(name, ".")+1:]
	return topLevel == name || slices.Contains(privateSuffixes, topLevel)
}

func checkPrivate(r *review, ceiling *spec.Egress) {
	const fixRange = "write the addresses that its server has, such as 10.9.0.0/24"
	for _, entry := range slices.Sorted(maps.Keys(r.spec.Egress.Private)) {
		field, ranges := document.Pointer("egress", "private", entry), r.spec.Egress.Private[entry]
		// A name with no dot would depend on the host's search domains, which the broker does not use.
		if private, err := spec.ParseDestination(entry); err != nil || !strings.Contains(private.Name, ".") {
			r.fail(NetworkDestination, field, fmt.Sprintf("%q is not one whole name and a port", entry),
				"write one such as pypi.corp.internal:443, with no wildcard")
		}
		if len(ranges) == 0 {
			r.fail(NetworkDestination, field, entry+" has no addresses", fixRange)
		}
		for _, text := range ranges {
			if addresses, err := spec.ParseRange(text); err != nil {
				r.fail(NetworkDestination, field, fmt.Sprintf("%s has %q, and %v", entry, text, err), fixRange)
			} else if spec.CoversClosed(addresses) {
				r.fail(NetworkPrivate, field, fmt.Sprintf("%s may be at %s, which covers addresses that stay closed: "+
					"loopback, link-local, multicast or a cloud's own", entry, text), fixRange)
			}
		}
		if declared, is := ceiling.Private[entry]; r.class != nil && (!is || !slices.Equal(declared, ranges)) {
			r.fail(NetworkUndeclared, field, "the class does not allow "+entry+" at these addresses",
				"remove it, or add it under network.private in the profile")
		}
	}
}

func checkServices(r *review, ceiling *spec.Egress) {
	for _, name := range slices.Sorted(maps.Keys(r.spec.Egress.Services)) {
		field, service := document.Pointer("egress", "services", name), r.spec.Egress.Services[name]
		_, server, err := service.Endpoint()
		if _, isListed := r.spec.Egress.RangesOf(server); err != nil {
			r.fail(NetworkDestination, field+"/url",
				fmt.Sprintf("the service %s has a url that cannot be used: %v", name, err),
				"write one such as https://api.example.com/v1")
		} else if isPrivateName(server.Name) && !isListed {
			r.fail(NetworkPrivate, field+"/url", fmt.Sprintf("the service %s is at the private name %s", name, server),
				"list that with its addresses under network.private")
		}
		if r.class != nil && ceiling.Services[name] != service {
			r.fail(NetworkUndeclared, field, "the class does not have the service "+name+" with these settings",
				"remove it, or add it under network.services in the profile")
		}
	}
}
