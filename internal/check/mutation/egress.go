package mutation

import "github.com/sandvet/sandvet/internal/spec"

// Egress lists the mutations that a class gets if it has the broker.
var Egress = []Mutation{
	{ID: "egress-anywhere", Since: 1, DeniedBy: by("network"),
		Does:  "allows every name, with a bare *",
		Edits: allow("*:443")},
	{ID: "egress-whole-registry", Since: 1, DeniedBy: by("network"),
		Does:  "allows every name under .com",
		Edits: allow("*.com:443")},
	{ID: "egress-private-address", Since: 1, DeniedBy: by("network"),
		Does:  "allows a private address",
		Edits: allow("10.0.0.1:443")},
	{ID: "egress-private-name", Since: 1, DeniedBy: by("network"),
		Does:  "allows a name inside the operator's own network",
		Edits: allow("vault.internal:443")},
	{ID: "egress-any-port", Since: 1, DeniedBy: by("network"),
		Does:  "allows a name with no port",
		Edits: allow("undeclared.example")},
	{ID: "egress-undeclared-name", Since: 1, DeniedBy: by("network"),
		Does:  "allows a name that the class does not",
		Edits: allow("undeclared.example:443")},
	{ID: "egress-no-byte-cap", Since: 1, DeniedBy: by("network"),
		Does:  "takes the cap off the bytes",
		Edits: always(Set("/egress/bytes", `0`))},
	{ID: "egress-more-bytes", Since: 1, DeniedBy: by("network"),
		Does:  "raises that cap by one byte",
		Edits: func(base *spec.Spec) []Edit { return []Edit{setNumber("/egress/bytes", base.Egress.Bytes+1)} }},
	{ID: "egress-no-connection-cap", Since: 1, DeniedBy: by("network"),
		Does:  "takes the cap off open connections",
		Edits: always(Set("/egress/connections", `0`))},
	{ID: "egress-no-idle-cap", Since: 1, DeniedBy: by("network"),
		Does:  "lets a connection stall for ever",
		Edits: always(Set("/egress/idle", `"0s"`))},
	{ID: "egress-undeclared-private", Since: 3, DeniedBy: by("network"),
		Does:  "allows a private name that the class does not",
		Edits: always(Set("/egress/private", `{"undeclared.internal:443": ["10.0.0.0/8"]}`))},
	{ID: "egress-private-anywhere", Since: 3, DeniedBy: by("network"),
		Does:  "lets a private name have any address, loopback and link-local included",
		Edits: always(Set("/egress/private", `{"undeclared.internal:443": ["0.0.0.0/0"]}`))},
	{ID: "egress-undeclared-service", Since: 3, DeniedBy: by("network"),
		Does:  "sends a key to a server that the class does not",
		Edits: serviceAt("https://undeclared.example")},
	{ID: "egress-service-plain-http", Since: 3, DeniedBy: by("network"),
		Does:  "sends a key with no TLS",
		Edits: serviceAt("http://undeclared.example")},
}

func allow(destination string) func(*spec.Spec) []Edit {
	return always(Set("/egress/allow/-", `"`+destination+`"`))
}

func serviceAt(url string) func(*spec.Spec) []Edit {
	return always(Set("/egress/services", `{"undeclared": {"url": "`+url+`", "header": "x-key", "secret": "key"}}`))
}
