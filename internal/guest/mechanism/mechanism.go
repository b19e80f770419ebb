// Package mechanism holds the kernel mechanisms that a wrapper can apply from inside a sandbox, one to a file, each
// with a trial that shows whether it works here. Start with Here.
//
// The package is linked into the guest, so it must not import net or os/user.
package mechanism

import "embed"

// Source is part of the guest's fingerprint.
//
//go:embed mechanism.go paths.go print.go *_linux.go
var Source embed.FS

// The mechanisms' IDs.
const (
	Landlock       = "landlock"
	SocketFilter   = "socket-filter"
	CgroupDevice   = "cgroup-device"
	Seccomp        = "seccomp"
	SeccompNotify  = "seccomp-notify"
	MountNamespace = "mount-namespace"
)

// About describes one mechanism.
type About struct{ ID, Is, Trial string }

// All lists the mechanisms, in report order.
var All = []About{
	{
		Landlock, "limits which paths a process may write",
		"a file outside one folder cannot be written, and one inside it can",
	},
	{
		SocketFilter, "drops packets on one socket (SO_ATTACH_FILTER)",
		"a marked datagram on loopback is dropped, and an unmarked one arrives",
	},
	{
		CgroupDevice, "limits which devices a cgroup may open (a BPF program)",
		"/dev/zero cannot be opened, and /dev/null can",
	},
	{
		Seccomp, "refuses system calls by number and argument",
		"a folder cannot be made, and a file can still be written",
	},
	{
		SeccompNotify, "hands system calls to a supervisor to decide",
		"the supervisor refuses one folder, and lets another be made",
	},
	{
		MountNamespace, "gives a process read-only mounts of its own",
		"a file outside one folder cannot be written, and one inside it can",
	},
}

// IDs lists the mechanisms' IDs.
func IDs() (ids []string) {
	for _, about := range All {
		ids = append(ids, about.ID)
	}
	return ids
}

// The steps of a trial, in order.
const (
	StepBaseline = "baseline" // unrestricted, the action succeeds
	StepApplied  = "applied"  // the restriction is accepted
	StepDenied   = "denied"   // the same action now fails, in the expected way
	StepAllowed  = "allowed"  // an action that should stay allowed still works
)

// TrialCommand is the first argument of the child process that runs one trial.
const TrialCommand = "mechanism-trial"
