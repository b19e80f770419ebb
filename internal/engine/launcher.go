package engine

import (
	"context"
	"os"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
)

// Launcher starts one workload on one host.
type Launcher interface {
	Traits() Traits
	Host() *Host
	// Spec returns what it launches when nothing is edited. Callers edit a copy.
	Spec() *spec.Spec
	// Prepare makes everything that a sandbox needs short of starting the runtime. The caller must call Destroy.
	Prepare(ctx context.Context, request Request) (Sandbox, error)
}

// KeepsImages is a Launcher that unpacks images into a store of its own, which it does not check again.
type KeepsImages interface {
	// ImageChanges lists the paths at which a container's root differs from the layers of its image.
	ImageChanges(ctx context.Context) ([]string, error)
}

// Request asks for one sandbox.
type Request struct {
	// Spec is the launcher's own, with any edits.
	Spec    *spec.Spec
	Runtime *runtimes.Installed
	// Path is one of the launcher's. The zero value is StartPath.
	Path    Path
	Streams Streams
}

// Streams are the task's ends of its standard streams. The caller closes its own copies after Prepare.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Close closes those that are set.
func (s Streams) Close() {
	for _, stream := range []*os.File{s.Stdin, s.Stdout, s.Stderr} {
		stream.Close()
	}
}

// Path is the way that a process gets into a sandbox.
type Path string

// The paths.
const (
	StartPath Path = "start" // it is the sandbox's first process
	ExecPath  Path = "exec"  // it is started in a sandbox that is already running
)

// Traits are all that fixtures and verdicts know of a launcher. They choose how something is shown, and whether it can
// be. No trait is ever evidence that it holds.
type Traits struct {
	// Paths starts with StartPath.
	Paths []Path
	// OwnMounts are the paths on which it mounts something of its own in every sandbox. OwnVariables are those that it
	// sets where the image does not.
	OwnMounts, OwnVariables []string

	// Supervises says that it keeps a deadline, budgets and a record, so its sandboxes are Supervised.
	Supervises bool
	// HasBroker says that its sandboxes are Brokered, and Restores that they are Restorable.
	HasBroker, Restores bool
	// EarnsReceipt says that `sandvet run` launches in just this way.
	EarnsReceipt bool

	// StartsTaskFirst says that nothing of its own runs in a sandbox before the task.
	StartsTaskFirst bool
	// TakesFiles says that it starts the runtime and the image that it is handed. Any other finds its own, by the names
	// in the spec.
	TakesFiles bool
	// TakesAnyFlag says that a flag can be added to its runtime. Any other may answer ErrUnknownFlag.
	TakesAnyFlag bool
	// PrivateNetwork says that it starts the runtime in an empty network namespace, which a baseline may share.
	PrivateNetwork bool
	// UserCapabilities says that it can ask for a capability for a user other than root.
	UserCapabilities bool
	// OwnSeccomp says that it applies sandvet's own profile, so that the errno of each refusal is known.
	OwnSeccomp bool
	// LimitsTaskPids says that it always sets the task's own process limit, and LimitsFiles a volume's number of files.
	LimitsTaskPids, LimitsFiles bool
	// BoundsRoot says that what is written to a writable root stays off the host's disk.
	BoundsRoot bool

	// EditsReplaceImage says that a sandbox with any edit has the guest for its root, and nothing of the image.
	EditsReplaceImage bool
	// FixedMounts says that a sandbox with one more mount cannot be launched where the workload itself is.
	FixedMounts bool
	// ServesTmpfs says that a tmpfs is one of the host's, and looks like a volume from inside.
	ServesTmpfs bool
	// FiltersNetwork says that a sandbox has an address, with a filter in front of it. Its sandboxes are Filtered.
	FiltersNetwork bool
	// OwnBaseline says that it picks the runtime that stands for the host's kernel, and does not say which.
	OwnBaseline bool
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
		Paths:      []Path{StartPath},
		Supervises: true, HasBroker: true, Restores: true, EarnsReceipt: true, StartsTaskFirst: true,
		TakesFiles: true, TakesAnyFlag: true, PrivateNetwork: true, UserCapabilities: true,
		OwnSeccomp: true, LimitsTaskPids: true, LimitsFiles: true, BoundsRoot: true,
	}
}
