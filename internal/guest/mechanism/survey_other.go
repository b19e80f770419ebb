//go:build !linux

package mechanism

import (
	"context"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Here always refuses outside Linux.
func Here(context.Context, []verdict.Mechanism) ([]verdict.Subject, error) {
	return nil, verdict.HostCannot("these mechanisms belong to Linux", "run this inside the sandbox")
}
