package confine

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/verdict"
)

// entry is a plan, and the program to become under it.
type entry struct {
	Plan plan
	Path string
	// Args stay out of the JSON, which cannot hold every byte, and follow it on the command line.
	Args []string `json:"-"`
	// Proof is true where the program is our own, and a failure is reported to the parent and not to the user.
	Proof  bool
	Format string
}

// A parent passes descriptors well above those that Go's runtime opens for itself.
const (
	cgroupDescriptor = 20 + iota
	canaryDescriptor
	socketDescriptor
)

// enterAsChild returns only if the program was not started.
func enterAsChild(encoded string, args []string) int {
	e := entry{Args: args}
	if err := json.Unmarshal([]byte(encoded), &e); err != nil {
		return Refuse("text", verdict.BadUsage("confine starts this by itself", "write `"+Usage+"`"))
	}
	return e.enter()
}

// enter applies the plan, and becomes the program. It returns an exit status only if that fails.
func (e entry) enter() int {
	// Each restriction goes on this thread, and exec then leaves no other.
	runtime.LockOSThread()
	if failed := e.Plan.apply(); failed != nil && e.Proof {
		_ = json.NewEncoder(os.Stdout).Encode(findings{Unapplied: failed}) // no answer is a failure too
		return 0
	} else if failed != nil {
		return Refuse(e.Format, failedAfterProof(*failed))
	}
	return Refuse(e.Format, become("command", e.Path, e.Args))
}

// become replaces this process with a program, or returns why it cannot. The error calls the program by its role.
func become(role, path string, args []string) error {
	err := unix.Exec(path, args, os.Environ())
	return verdict.BadUsage("the "+role+" cannot be started: "+mechanism.ErrnoName(err),
		"check that it is a program for this machine")
}

func failedAfterProof(failed verdict.Mechanism) error {
	return verdict.HostCannot(failed.ID+" was proven, and then could not be applied: "+failed.Message, "try again")
}

// unapplied returns the result of a mechanism that could not be applied, or nil if there is no error.
func unapplied(id string, err error) *verdict.Mechanism {
	if err == nil {
		return nil
	}
	return new(mechanism.Failed(id, mechanism.StepApplied, err))
}

// apply restricts this thread, or returns the mechanism that could not be applied.
func (p plan) apply() *verdict.Mechanism {
	if p.uses(mechanism.CgroupDevice) {
		if err := mechanism.JoinCgroup(os.NewFile(cgroupDescriptor, "cgroup.procs")); err != nil {
			return unapplied(mechanism.CgroupDevice, err)
		}
	}
	if p.uses(mechanism.MountNamespace) {
		if err := p.mounts().Apply(); err != nil {
			return unapplied(mechanism.MountNamespace, err)
		}
	}
	abi := 0
	if p.uses(mechanism.Landlock) {
		if err := mechanism.RestrictWrites(p.Writable, slices.Concat(sinks, ownOutputs())); err != nil {
			return unapplied(mechanism.Landlock, err)
		}
		abi, _ = mechanism.LandlockABI() // zero only closes more
	}
	if err := errors.Join(closeInherited(), dropCapabilities()); err != nil {
		return unapplied(mechanism.Seccomp, err)
	}
	return unapplied(mechanism.Seccomp, p.filter(abi).Load())
}

// ownOutputs lets a tool open its output again, as /dev/stdout, unless that would give it more than the descriptor
// does.
func ownOutputs() (paths []string) {
	for _, fd := range []int{1, 2} {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY && (flags&unix.O_APPEND == 0 || isTerminal(fd)) {
			paths = append(paths, "/proc/self/fd/"+strconv.Itoa(fd))
		}
	}
	return paths
}

// closeInherited leaves the tool only its three standard streams.
func closeInherited() error {
	if err := unix.CloseRange(3, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err == nil {
		return nil
	}
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return mechanism.Call("listing /proc/self/fd", err)
}

// dropCapabilities leaves root only those that get it past file permissions. With no-new-privileges, which loading the
// filter sets, exec cannot bring the others back.
func dropCapabilities() error {
	const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return mechanism.Call("capget", err)
	}
	sets = [2]unix.CapUserData{{Effective: sets[0].Effective & kept, Permitted: sets[0].Permitted & kept}}
	return mechanism.Call("capset", unix.Capset(&header, &sets[0]))
}
