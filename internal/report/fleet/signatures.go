package fleet

import (
	"context"
	"slices"

	"github.com/sandvet/sandvet/internal/report/attest"
)

// requireSignatures fails each report that no envelope of the key's is about. Envelopes are matched by their content,
// so it does not matter which folder each is in.
func (f *Fleet) requireSignatures(envelopes []string, key *attest.Key) {
	signed := map[string]bool{}
	for _, file := range envelopes {
		// One that does not open vouches for nothing, which fails the report that needed it.
		if mark, err := attest.SignedMark(context.Background(), file, key); err == nil {
			signed[mark] = true
		}
	}
	for i := range f.Hosts {
		host := &f.Hosts[i]
		if host.State.Holds() && !slices.ContainsFunc(host.marks, func(mark string) bool { return signed[mark] }) {
			host.State, host.Why = Failing, "the key signed no statement about its report"
			host.Fix = "verify it with this key's private half, and keep " + attest.FileName +
				" beside the unchanged report"
		}
	}
}
