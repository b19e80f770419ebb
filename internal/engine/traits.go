package engine

import (
	"slices"

	"github.com/sandvet/sandvet/internal/spec"
)

// Traits are all that fixtures and verdicts know of a launcher. They choose how something is shown, and whether it can
// be. No trait is ever evidence that it holds. A fixture whose lift or ability is left out is not shown.
//
// Four of them must be true of the launcher, since they say what there is to test: Paths, HostFile, TakeFiles and
// FixedMounts. An engine that has an exec and does not list it would be proven only by its start path.
type Traits struct {
	// Paths starts with StartPath.
	Paths     []Path
	Abilities Ability
	Quirks    Quirk
	// Lifts are the restrictions that it can take away from a probe, for a baseline. CommandLifts are those that it can
	// safely take away from the image's own code.
	Lifts, CommandLifts []spec.Lift

	// OwnMounts are the paths on which it mounts something of its own in every sandbox. OwnVariables are those that it
	// sets where the image does not.
	OwnMounts, OwnVariables []string
	// HostFile is a file on the host's disk that it mounts with no bound, if there is one.
	HostFile string
	// Overhead is what it adds to every limit, so that none can be that low.
	Overhead Overhead
	// AtOnce is how many fixtures to run side by side, where a launch is mostly waiting. Zero leaves it to the caller.
	AtOnce int
	// Blind, if set, is why nobody can look at its sandboxes from the host.
	Blind string

	Words Words
}

// Can reports whether the launcher has all of these abilities.
func (t Traits) Can(abilities Ability) bool { return t.Abilities&abilities == abilities }

// Has reports whether the launcher has a quirk.
func (t Traits) Has(quirk Quirk) bool { return t.Quirks&quirk != 0 }

// CanLift reports whether the launcher can take a restriction away from a probe.
func (t Traits) CanLift(lift spec.Lift) bool { return slices.Contains(t.Lifts, lift) }

// Ability is a set of things that a launcher does, which must be known before any sandbox exists.
type Ability uint

// The abilities.
const (
	// Supervise is keeping a deadline, budgets and a record. Its sandboxes are Supervised.
	Supervise Ability = 1 << iota
	// Broker is giving a task the broker. Its sandboxes are Brokered.
	Broker
	// Restore is saving a sandbox, and bringing it up again. Its sandboxes are Restorable.
	Restore
	// EarnReceipt is launching in just the way that `sandvet run` does.
	EarnReceipt
	// TakeFiles is starting the runtime and the image that it is handed. Any other launcher finds its own, by the names
	// in the spec.
	TakeFiles
	// Share is taking the files, volumes and canaries of several probes in one sandbox.
	Share
)

// Quirk is a set of ways in which a launcher differs from sandvet's own, and that fixtures must allow for.
type Quirk uint

// The quirks.
const (
	// UserSettings means that the seccomp profile and the limits are the user's. A call may be refused with another
	// errno, and there may be no limit on the task's own processes, or on a volume's number of files.
	UserSettings Quirk = 1 << iota
	// OwnProcesses means that something of the launcher's runs in a sandbox before the task.
	OwnProcesses
	// FixedFlags means that its runtime comes with only some sets of flags. It answers ErrUnknownFlag for any other.
	FixedFlags
	// FixedMounts means that a sandbox with one more mount cannot be launched where the workload itself is.
	FixedMounts
	// HostTmpfs means that a tmpfs is one of the host's, and looks like a volume from inside.
	HostTmpfs
	// OwnBaseline means that it picks the runtime that stands for the host's kernel, and does not say which.
	OwnBaseline
)

// These lifts are for probes alone. Package spec has those that a user's denial may name too.
const (
	LiftKernel      spec.Lift = "kernel"      // the probe runs on the host's kernel
	LiftFlags       spec.Lift = "flags"       // the runtime gets one more flag
	LiftMounts      spec.Lift = "mounts"      // a mount is added, or is larger
	LiftEnvironment spec.Lift = "environment" // the task gets one more variable
	LiftCPU         spec.Lift = "cpu"         // the quota is larger
	LiftBudgets     spec.Lift = "budgets"     // the supervisor or the broker allows more

	// LiftUserCapabilities gives a capability to the task's own user. spec.LiftCapabilities need only give it to root.
	LiftUserCapabilities spec.Lift = "user-capabilities"

	// LiftNetworkStack has the sandbox use the host kernel's network stack, in its own empty network namespace.
	LiftNetworkStack spec.Lift = "network-stack"
	// LiftNetworkNamespace puts the sandbox in its runtime's network namespace, which must be the run's own.
	LiftNetworkNamespace spec.Lift = "network-namespace"
	// LiftNetworkFilter takes away the filter in front of the sandbox's address. Its sandboxes are Filtered.
	LiftNetworkFilter spec.Lift = "network-filter"
)

// UsualLifts returns the lifts that every launcher needs for its mandatory fixtures, and then more.
func UsualLifts(more ...spec.Lift) []spec.Lift {
	return slices.Concat(spec.Lifts, []spec.Lift{LiftKernel, LiftFlags, LiftMounts, LiftEnvironment, LiftCPU}, more)
}

// Overhead is in the units of a spec.
type Overhead struct {
	Quota  int64
	Memory spec.Size
}

// Words are how messages speak of an engine.
type Words struct {
	// Title is its name in a sentence.
	Title string
	// Exec names the command that takes ExecPath.
	Exec string
	// GoodSeccomp names a profile that refuses every dangerous call.
	GoodSeccomp string
	// Fixes replaces the next step for a fixture that has no effect. It goes by the fixture's ID, and then by "".
	Fixes map[string]string
}

// Complete returns the traits of a launcher that does everything that a class asks for.
func Complete() Traits {
	return Traits{
		Paths:        []Path{StartPath},
		Abilities:    Supervise | Broker | Restore | EarnReceipt | TakeFiles | Share,
		Lifts:        UsualLifts(LiftBudgets, LiftUserCapabilities, LiftNetworkStack, LiftNetworkNamespace),
		CommandLifts: spec.Lifts,
	}
}
