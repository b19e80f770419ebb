package local

import (
	"errors"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Duplicate returns copies of a task's streams, for an engine that needs them after Prepare. The caller must close
// them, even after an error.
func Duplicate(streams engine.Streams) (copies engine.Streams, err error) {
	var failures [3]error
	copies.Stdin, failures[0] = sys.Duplicate(streams.Stdin)
	copies.Stdout, failures[1] = sys.Duplicate(streams.Stdout)
	copies.Stderr, failures[2] = sys.Duplicate(streams.Stderr)
	return copies, errors.Join(failures[:]...)
}
