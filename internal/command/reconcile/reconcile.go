// Package reconcile removes what crashed runs left.
package reconcile

import (
	"context"
	"errors"

	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Result lists the IDs of the runs that were removed. Stuck says why others could not be.
type Result struct {
	Removed []string
	Stuck   error
}

// Run removes the runs of one state folder that are no longer live. It also has the named engine remove what any run
// made there and is past its deadline.
func Run(ctx context.Context, stateDir, engineName string) (*Result, error) {
	named, err := engines.New(engineName)
	if err != nil {
		return nil, err
	}
	defer named.Close()
	dir, err := engines.OpenState(stateDir)
	if err != nil {
		return nil, err
	}
	removed, stuck := dir.Reconcile()
	overdue, err := named.Sweep(ctx)
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		return nil, err
	}
	return &Result{Removed: append(append([]string{}, removed...), overdue...), Stuck: errors.Join(stuck, err)}, nil
}
