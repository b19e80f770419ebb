package mechanism

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// callError is a system call that failed.
type callError struct {
	Call string
	Err  error
}

func (e *callError) Error() string { return e.Call + " gave " + ErrnoName(e.Err) }
func (e *callError) Unwrap() error { return e.Err }

// Call names the system call that err came from. It returns nil for no error, and for an errno of zero.
func Call(name string, err error) error {
	if err == nil || errors.Is(err, unix.Errno(0)) {
		return nil
	}
	return &callError{name, err}
}

// ErrnoName returns a name such as EPERM, or the text of an error that is no errno.
func ErrnoName(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno)
	}
	return err.Error()
}

var (
	// errIgnored is for a call that succeeded, and that was then seen to have done nothing.
	errIgnored     = errors.New("success, and changed nothing")
	errUnknownCall = errors.New("as does a call that does not exist")
)

// Failed returns the result of a step that ended in err. Only a refusal to apply says anything about the mechanism.
func Failed(id, step string, err error) verdict.Mechanism {
	result := verdict.Mechanism{ID: id, Verdict: verdict.Inconclusive, Step: step, Message: err.Error()}
	if call, ok := errors.AsType[*callError](err); ok {
		result.Call = call.Call
	}
	errno, isErrno := errors.AsType[unix.Errno](err)
	if isErrno {
		result.Errno = unix.ErrnoName(errno)
	}
	switch {
	case step != StepApplied:
	case errors.Is(err, errIgnored):
		result.Verdict = verdict.NoEffect
	case errors.Is(err, errUnknownCall),
		slices.Contains([]unix.Errno{unix.ENOSYS, unix.EOPNOTSUPP, unix.EINVAL, unix.ENODEV, unix.ENOPROTOOPT}, errno):
		result.Verdict = verdict.Absent
	// ENOSPC is how an administrator's limit of zero namespaces shows.
	case slices.Contains([]unix.Errno{unix.EPERM, unix.EACCES, unix.EROFS, unix.ENOSPC}, errno):
		result.Verdict = verdict.NoPrivilege
	}
	return result
}

// Denial judges an action that was tried under a restriction, and that should have given one of these errnos.
func Denial(id, action string, err error, want ...unix.Errno) verdict.Mechanism {
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		return verdict.Mechanism{
			ID: id, Verdict: verdict.NoEffect, Step: StepDenied, Call: action,
			Message: "it was accepted, and " + action + " still works",
		}
	case !slices.Contains(want, errno):
		return Failed(id, StepDenied, fmt.Errorf("%w, not %s", Call(action, err), unix.ErrnoName(want[0])))
	default:
		return verdict.Mechanism{
			ID: id, Verdict: verdict.Enforced, Errno: unix.ErrnoName(errno), Message: Call(action, err).Error(),
		}
	}
}

// steps is one trial. The action is the same function before and after, so the two cannot differ in anything else.
type steps struct {
	action  string
	try     func() error
	apply   func() error
	want    unix.Errno
	allowed func() error
}

func (s steps) run(id string) verdict.Mechanism {
	if err := s.try(); err != nil {
		return Failed(id, StepBaseline, Call(s.action, err))
	}
	if err := s.apply(); err != nil {
		return Failed(id, StepApplied, err)
	}
	result := Denial(id, s.action, s.try(), s.want)
	if result.Verdict != verdict.Enforced {
		return result
	}
	if err := s.allowed(); err != nil {
		return Failed(id, StepAllowed, Call("an action that should stay allowed", err))
	}
	return result
}
