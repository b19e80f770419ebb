package control

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sandvet/sandvet/internal/spec"
)

var egressRules = []string{"undeclared", "wildcard", "private", "destination", ruleUnbounded, ruleTooHigh}

// privateSuffixes never name anything on the internet.
var privateSuffixes = []string{"localhost", "local", "internal", "lan", "home", "corp", "arpa"}

// checkEgress is the network control's part for a task that has the broker.
func checkEgress(r *review) {
	egress, ceiling := r.spec.Egress, &spec.Egress{}
	if r.class != nil && r.class.Egress == nil {
		r.fail("undeclared", "/egress", "the class has no network", "remove egress, or use a class that has it")
		return
	} else if r.class != nil {
		ceiling = r.class.Egress
	}
	for i, entry := range egress.Allow {
		checkDestination(r, entry, item("/egress/allow", i))
		if r.class != nil && !slices.Contains(ceiling.Allow, entry) {
			r.fail("undeclared", item("/egress/allow", i), "the class does not allow "+entry,
				"remove it, or add it under network.allow in the profile")
		}
	}
	bounded(r, "the number of bytes through the broker", "/egress/bytes", egress.Bytes, ceiling.Bytes)
	bounded(r, "the number of open connections", "/egress/connections", egress.Connections, ceiling.Connections)
	bounded(r, "the time that a connection may stall", "/egress/idle", egress.Idle, ceiling.Idle)
}

func checkDestination(r *review, entry, field string) {
	allowed, wildcard, err := spec.ParseAllowed(entry)
	suffix, _ := publicsuffix.PublicSuffix("any." + allowed.Name)
	topLevel := allowed.Name[strings.LastIndex(allowed.Name, ".")+1:]
	switch {
	case entry == "*" || strings.HasPrefix(entry, "*:"), wildcard && err == nil && len(suffix) >= len(allowed.Name):
		r.fail("wildcard", field, entry+" allows names that anyone can register",
			"name each destination, or a domain of its owner's, such as *.example.com:443")
	case errors.Is(err, spec.ErrAddressLiteral),
		err == nil && (topLevel == allowed.Name || slices.Contains(privateSuffixes, topLevel)):
		r.fail("private", field, entry+" is an address or a private name, and the broker reaches only public names",
			"name a public destination")
	case err != nil:
		r.fail("destination", field, fmt.Sprintf("%q is not a destination", entry),
			"write a name and a port, such as pypi.org:443 or *.example.com:443")
	}
}
