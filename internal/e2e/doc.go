// Package e2e holds only tests: the built commands, run as a user would run them. Those tagged "live" need root and
// the runtimes that `make test` gets, and fail without them.
package e2e
