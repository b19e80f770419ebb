package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/spec"
)

var (
	// ErrCannotExpress means that the engine has no way to do something that was asked for, and started nothing.
	ErrCannotExpress = errors.New("the engine cannot express")
	// ErrUnbound means that the engine has no such runtime or image, and started nothing.
	ErrUnbound = errors.New("the engine refused")
	// ErrUnknownFlag means that the runtime cannot be had with a flag that was asked for. The words are those of runsc.
	ErrUnknownFlag = errors.New("flag provided but not defined")
	// ErrSetUpExpired means that Start came after SetUpTimeout, and started nothing.
	ErrSetUpExpired = errors.New("the time for setting the sandbox up has run out")
	// ErrGone means that the sandbox ended with its supervisor.
	ErrGone = watchdog.ErrGone
)

// CannotExpress returns ErrCannotExpress, with what was asked for.
func CannotExpress(what string) error { return fmt.Errorf("%w %s", ErrCannotExpress, what) }

// RequireExpressed compares the spec that an engine is about to launch with the one that it was asked for. The
// comparison is whole, so an edit that the engine never thought of counts too.
func RequireExpressed(launched, asked *spec.Spec) error {
	if fields := launched.Differences(asked); len(fields) > 0 {
		return CannotExpress("the edit to " + strings.Join(fields, ", "))
	}
	return nil
}

// RuntimeError means that a command of the runtime failed.
type RuntimeError struct {
	Command string
	Code    int
	// HostKernel is true for a baseline under runc.
	HostKernel bool
	// Output may repeat the task's arguments, so it is not part of Error.
	Output string
}

func (e *RuntimeError) Error() string {
	return fmt.Sprintf("the runtime's %s command failed with status %d", e.Command, e.Code)
}
