//go:build !linux

package confine

import (
	"context"
	"errors"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Run always refuses outside Linux.
func Run(_ context.Context, request Request) int {
	_, err := request.denials()
	return Refuse(request.Format,
		errors.Join(err, verdict.HostCannot("these mechanisms belong to Linux", "run this inside the sandbox")))
}

// ServeChild does nothing outside Linux, where confine starts no child.
func ServeChild([]string) {}
