//go:build !linux

package wrapper

import "context"

// Try has nothing to try outside Linux.
func Try(context.Context, Trial) Result { return Result{Baseline: "this needs Linux"} }

// ServeChild does nothing outside Linux, where a trial starts no child.
func ServeChild([]string) {}
