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

func enterAsChild(string, []string) int { return RefusedStatus }

func startTool(string, string, []string) int { return RefusedStatus }

func announce(string, []string) error { return errors.ErrUnsupported }

func makeAttempts(string) error { return errors.ErrUnsupported }
