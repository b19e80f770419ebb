package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
)

// Exit is a process exit status.
type Exit int

// The exit statuses.
const (
	ExitHeld       Exit = 0
	ExitFailed     Exit = 1 // something failed or was not shown
	ExitBadInput   Exit = 2
	ExitHostCannot Exit = 3 // no runtime, no root, not Linux
)

// Worst returns the status that wins where several apply.
func Worst(exits ...Exit) Exit {
	for _, candidate := range []Exit{ExitBadInput, ExitFailed, ExitHostCannot} {
		if slices.Contains(exits, candidate) {
			return candidate
		}
	}
	return ExitHeld
}

// Position is a place in a user's file. Lines and columns count from 1, and 0 means unknown.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Error is a problem that stops a command, with the way out of it.
type Error struct {
	Exit     Exit
	Position Position
	Problem  string
	Fix      string
}

// BadInput reports something that the user must change.
func BadInput(at Position, problem, fix string) *Error {
	return &Error{Exit: ExitBadInput, Position: at, Problem: problem, Fix: fix}
}

// BadUsage reports bad input that is in no file.
func BadUsage(problem, fix string) *Error { return BadInput(Position{}, problem, fix) }

// HostCannot reports something that this machine lacks. The fix gives way to that of FixForShortage.
func HostCannot(problem, fix string) *Error {
	return &Error{Exit: ExitHostCannot, Problem: problem, Fix: cmp.Or(FixForShortage(problem), fix)}
}

// FixDescriptors is for a process that has too many files open.
const FixDescriptors = "raise the limit on open files (`ulimit -n`, or LimitNOFILE= in a unit), or run fewer tasks"

// FixForShortage returns the next step if a problem is a full disk or a lack of descriptors, or else "". Any step can
// meet those. It goes by the kernel's words, since the error may have come from another process.
func FixForShortage(problem string) string {
	says := func(errno syscall.Errno) bool { return strings.Contains(problem, errno.Error()) }
	switch {
	case says(syscall.EMFILE):
		return FixDescriptors
	// A new process or cgroup gets the same error at the kernel's limit on namespaces or on cgroups.
	case strings.Contains(problem, "fork/exec"), strings.Contains(problem, "/sys/fs/cgroup"):
		return ""
	case says(syscall.ENOSPC), says(syscall.EDQUOT):
		return "the disk is full: free some space, or choose another --state folder"
	default:
		return ""
	}
}

// Error puts the position first, where editors and terminals look for it.
func (e *Error) Error() string {
	if e.Position.File == "" {
		return e.Problem + "; " + e.Fix
	}
	return fmt.Sprintf("%s: %s; %s", e.Position, e.Problem, e.Fix)
}

// At gives err a position if it is an Error that has none.
func At(position Position, err error) error {
	if known, ok := errors.AsType[*Error](err); ok && known.Position.File == "" {
		return &Error{Exit: known.Exit, Position: position, Problem: known.Problem, Fix: known.Fix}
	}
	return err
}

// FixUnknown is for an error that has no fix of its own.
const FixUnknown = "run `sandvet doctor`"

// FindingOf splits an error into its problem and its fix.
func FindingOf(err error) *Finding {
	if known, ok := errors.AsType[*Error](err); ok {
		return &Finding{Message: known.Problem, Fix: known.Fix, Position: known.Position}
	}
	return &Finding{Message: err.Error(), Fix: cmp.Or(FixForShortage(err.Error()), FixUnknown)}
}

// ExitOf returns the status for err. One that nobody classified means that something was not shown.
func ExitOf(err error) Exit {
	if err == nil {
		return ExitHeld
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Exit
	}
	return ExitFailed
}
