package engine

import (
	"context"
	"net"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
)

// Sandbox is one run of one spec. It is created, started, waited for, killed and destroyed, in that order.
type Sandbox interface {
	// Spec returns the sandbox's own copy, which may be edited until Create.
	Spec() *spec.Spec
	// Run returns its folder on the host, which goes with it.
	Run() *state.Run
	// Overlay returns a path in the folder that is laid over the image. What is put there before Create is part of the
	// sandbox's root, whatever the image has under that name.
	Overlay(path string) string
	// Volume returns the host's view of the volume that the spec mounts at destination, and makes it on first use.
	Volume(destination string) (string, error)
	// AddGuest puts the guest at spec.GuestPath.
	AddGuest() error
	// StartCanary runs a probe outside the sandbox, where a task that shared its launcher's processes would see it.
	StartCanary(request probe.Request, uid uint32) (Canary, error)

	// Create builds the sandbox, and nothing of the task runs until Start. An edit to the spec that it cannot carry out
	// is ErrCannotExpress, and is never left out.
	Create(ctx context.Context, task Task) error
	// Start sets the task's deadline, and then lets it run.
	Start(ctx context.Context) error
	// Wait returns the task's exit status, or the sandbox's own if that was killed. It may follow a Start that failed.
	Wait(ctx context.Context) (int, error)
	// Expired reports whether the deadline has passed.
	Expired() bool
	// Kill returns once nothing of the sandbox is alive.
	Kill() error
	// Destroy removes the sandbox and all that was made for it, at any step.
	Destroy() error

	// Witness and LauncherNetwork may be called between Create and Destroy.
	Witness() Witness
	// LauncherNetwork returns the path of the namespace that the task's packets would reach with the host's network
	// stack. It is the run's own only if the launcher has LiftNetworkNamespace, or the witness finds no mismatch.
	LauncherNetwork() string
}

// Task is what a sandbox runs.
type Task struct {
	// Root and Env are the image's.
	Root      string
	Env, Args []string
}

// SetUpTimeout is a sandbox's deadline until its task starts, and gets its own.
const SetUpTimeout = 5 * time.Minute

// KilledStatus is the exit status of a process that got SIGKILL.
const KilledStatus = 137

// Canary is a process that stands for the host's own.
type Canary struct {
	// Pid is the one that a task would know it by, if it could see it.
	Pid  int
	Wait func(ctx context.Context) (status int, err error)
}

// Witness looks at a sandbox from the host. It asks neither the task nor the runtime, and changes nothing.
type Witness interface {
	// Differences reads all that the sandbox has, and holds that to a launch spec.
	Differences(ctx context.Context, asked witness.Question) witness.Answer
	// Executable returns the name of the pinned file that the sandbox's process is running. It is an error if that
	// process, or any other of the sandbox, runs a file outside the build.
	Executable(build spec.Build) (string, error)
	// Flags returns those that the runtime is really running with, whoever added them.
	Flags() ([]string, error)
	Limits() cgroup.Limits
	// Counters outlive the sandbox's processes.
	Counters() cgroup.Counters
	// CPU is the time that the sandbox has used, even if it is in no cgroup of its own.
	CPU() time.Duration
	// Alive reports whether any process of the sandbox is left.
	Alive() bool
	// HostProcesses counts those of the whole host that have this text in their arguments.
	HostProcesses(text string) int

	// Network returns the path of the sandbox's network namespace.
	Network() string
	// NetworkMismatch says why that is not an empty one of its own, or returns nil.
	NetworkMismatch() error
	// UDPSockets counts those that the host's kernel has there, or returns -1.
	UDPSockets() int
}

// Supervised is a sandbox that ends with its supervisor, or at its deadline without it.
type Supervised interface {
	// TimeLeft asks the kernel how long it is until the deadline. Zero means that none is set.
	TimeLeft() (time.Duration, error)
	// Lifelines are the open files that make this process its supervisor.
	Lifelines() []*os.File
	// HasMounts reports whether any mount of the run exists.
	HasMounts() bool
}

// Crashable is a sandbox that can tell a failure of gVisor from the task's own exit, which may have the same status.
type Crashable interface {
	// Crash says how gVisor failed, or returns "". It is called between Wait and Kill.
	Crash(ctx context.Context) string
}

// Brokered is a sandbox that can be given the broker.
type Brokered interface {
	// LinkToBroker is called between Create and Start, and returns the listener at the far end of the link.
	LinkToBroker() (net.Listener, error)
	// Beyond puts an address behind the broker, and with a route lets the sandbox past the broker to it. It is for the
	// fixture that shows that there is otherwise no such way.
	Beyond(address netip.Addr, route bool) error
}

// Restorable is a sandbox that can be saved.
type Restorable interface {
	// CheckpointAndRestore saves the running sandbox, ends it, and brings up another from what was saved.
	CheckpointAndRestore(ctx context.Context) error
}

// Filtered is a sandbox on a network that others are on too.
type Filtered interface {
	// LiftFilter is called before Create.
	LiftFilter()
	// Addresses may be called after it.
	Addresses() []netip.Addr
}

// Relocated is a sandbox whose host has its run's folder under another path than we do.
type Relocated interface {
	OnHost(path string) string
}

// As returns a sandbox as one of the interfaces above, or else ErrCannotExpress.
func As[T any](sandbox Sandbox) (T, error) {
	able, ok := sandbox.(T)
	if !ok {
		return able, CannotExpress("a sandbox that is " + strings.ToLower(reflect.TypeFor[T]().Name()))
	}
	return able, nil
}
