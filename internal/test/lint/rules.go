//go:build ruleguard

// Package lint holds the project's own rules for golangci-lint. They keep what a line does out of what it asks.
package lint

import "github.com/quasilyte/go-ruleguard/dsl"

// An if or a switch may open by declaring names of its own, or by getting the error that it tests.
func effectInHead(m dsl.Matcher) {
	m.Match(
		`if $first; $_ { $*_ }`,
		`if $first; $_ { $*_ } else { $*_ }`,
		`if $first; $_ { $*_ } else if $*_ { $*_ }`,
		`switch $first; { $*_ }`,
		`switch $first; $_ { $*_ }`,
	).
		Where(!m["first"].Text.Matches(`^[\w, ]+ :=|^([^=]+, )?err = `)).
		At(m["first"]).
		Report(`put this on a line of its own, before the condition`)
}

// A call that can fail usually does something. The exceptions only report an error that is there already.
func callInCondition(m dsl.Matcher) {
	m.Match(`$call == nil`, `$call != nil`).
		Where(m["call"].Node.Is("CallExpr") && m["call"].Type.Is("error") && !m["call"].Text.Matches(`\.Err\(\)$`)).
		Report(`give the error a name, and then test it`)
}
