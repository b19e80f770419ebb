// Package e2e holds only tests: the built commands, run as a user would run them. Those tagged "live" need root and
// the runtimes that the Makefile gets, and fail without them. A test whose tasks have a tight deadline, or that fills
// the machine by itself, does not call t.Parallel.
package e2e
