//go:build !linux

package wrapper

import (
	"context"
	"errors"
)

// Try has nothing to try outside Linux.
func Try(context.Context, Trial) Result { return Result{Baseline: "this needs Linux"} }

func makeAttempts(string, []string) error { return errors.ErrUnsupported }
