package suites

import "embed"

// Source is for `sandvet gen`, which copies this package into a suite. The copy does not have this file.
//
//go:embed class.go flags.go launches.go messages.go program.go results.go suites.go target.go tests.go
var Source embed.FS
