package mutation

import "github.com/sandvet/sandvet/internal/spec"

// Egress lists the mutations that a class gets if it has the broker.
var Egress = []Mutation{
	{ID: "egress-anywhere", Does: "allows every name, with a bare *", DeniedBy: by("network"), Edits: allow("*:443")},
	{ID: "egress-whole-registry", Does: "allows every name under .com", DeniedBy: by("network"), Edits: allow("*.com:443")},
	{ID: "egress-private-address", Does: "allows a private address", DeniedBy: by("network"), Edits: allow("10.0.0.1:443")},
	{ID: "egress-private-name", Does: "allows a name inside the operator's own network", DeniedBy: by("network"), Edits: allow("vault.internal:443")},
	{ID: "egress-any-port", Does: "allows a name with no port", DeniedBy: by("network"), Edits: allow("undeclared.example")},
	{ID: "egress-undeclared-name", Does: "allows a name that the class does not", DeniedBy: by("network"), Edits: allow("undeclared.example:443")},
	{ID: "egress-no-byte-cap", Does: "takes the cap off the bytes", DeniedBy: by("network"), Edits: always(Set("/egress/bytes", `0`))},
	{ID: "egress-more-bytes", Does: "raises that cap by one byte", DeniedBy: by("network"),
		Edits: func(base *spec.Spec) []Edit { return []Edit{setNumber("/egress/bytes", base.Egress.Bytes+1)} }},
	{ID: "egress-no-connection-cap", Does: "takes the cap off open connections", DeniedBy: by("network"), Edits: always(Set("/egress/connections", `0`))},
	{ID: "egress-no-idle-cap", Does: "lets a connection stall for ever", DeniedBy: by("network"), Edits: always(Set("/egress/idle", `"0s"`))},
}

func allow(destination string) func(*spec.Spec) []Edit {
	return always(Set("/egress/allow/-", `"`+destination+`"`))
}
