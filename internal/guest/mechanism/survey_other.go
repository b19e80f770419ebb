//go:build !linux

package mechanism

import (
	"context"
	"errors"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Survey has nothing to try outside Linux.
func Survey(context.Context) []verdict.Mechanism { return nil }

// RunTrial has nothing to try outside Linux.
func RunTrial(string) error { return errors.ErrUnsupported }
