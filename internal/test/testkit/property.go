package testkit

import (
	"flag"

	"pgregory.net/rapid"
)

// Property checks a property with a fixed seed, unless -rapid.seed gives another, so that a run can be repeated.
func Property(t rapid.TB, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Check(flag.Set("rapid.seed", "20261225"))
	}
	Check(flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}
