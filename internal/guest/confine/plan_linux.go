package confine

import (
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// way is one way to deny a right: a mechanism, and a second that closes what the first leaves open.
type way struct{ First, Second string }

func (w way) mechanisms() []string {
	return slices.DeleteFunc([]string{w.First, w.Second}, func(id string) bool { return id == "" })
}

// waysTo lists the ways to a denial, best first.
func waysTo(denial Denial, sparesFolders bool) (ways []way) {
	for _, id := range Mechanisms[denial.Right] {
		switch {
		case denial.Mechanism != "" && denial.Mechanism != id:
		case id == mechanism.Landlock:
			// Landlock does not cover a file's mode, owner, times or attributes. Read-only mounts do, and can spare a
			// folder. seccomp does too, but only everywhere at once.
			if sparesFolders {
				ways = append(ways, way{id, mechanism.MountNamespace})
			}
			ways = append(ways, way{id, mechanism.Seccomp})
		case id == mechanism.MountNamespace && denial.Right == Write:
			// In gVisor's tmpfs, a read-only mount stops neither truncate nor a change of mode. seccomp closes that
			// as it does for Landlock, and costs nothing where no folder is spared.
			if sparesFolders {
				ways = append(ways, way{First: id})
			}
			ways = append(ways, way{id, mechanism.Seccomp})
		case id == mechanism.CgroupDevice:
			ways = append(ways, way{id, mechanism.MountNamespace}) // or the tool could write itself into another cgroup
		case id != mechanism.Seccomp || denial.Right != Write || !sparesFolders:
			ways = append(ways, way{First: id})
		}
	}
	return ways
}

// plan is everything that is applied to a tool. It is handed from one process to the next as JSON.
type plan struct {
	// Ways maps each denied right to how it is denied.
	Ways     map[string]way
	Writable []string
	Hidden   []hidden
	// OldMounts names the mount namespace that confine was started in.
	OldMounts string
}

func (p plan) denies(right string) bool { return p.Ways[right] != way{} }

// rightsUsing lists the rights whose way needs this mechanism.
func (p plan) rightsUsing(id string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Ways)), func(right string) bool {
		return !slices.Contains(p.Ways[right].mechanisms(), id)
	})
}

func (p plan) uses(id string) bool { return len(p.rightsUsing(id)) > 0 }

func (p plan) hiddenPaths() (paths []string) {
	for _, each := range p.Hidden {
		paths = append(paths, each.Path)
	}
	return paths
}

// sinks are devices that programs expect to write to, and that keep nothing.
var sinks = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty"}

func (p plan) mounts() mechanism.Mounts {
	mounts := mechanism.Mounts{
		Old: p.OldMounts, Writable: p.Writable, ReadOnlyCgroups: p.uses(mechanism.CgroupDevice),
		ReadOnly: slices.Contains(p.rightsUsing(mechanism.MountNamespace), Write),
		Devices:  slices.Sorted(maps.Keys(mechanism.HarmlessDevices)), Hidden: p.hiddenPaths(),
	}
	switch {
	case p.Ways[Devices].First == mechanism.MountNamespace:
		mounts.NoDevices = true
	case p.Ways[Write].First == mechanism.MountNamespace:
		// A read-only mount does not stop a write to a disk's device node.
		mounts.NoDevices = true
		mounts.Devices = slices.Compact(slices.Sorted(slices.Values(slices.Concat(mounts.Devices, sinks))))
	}
	return mounts
}

// note says what a way to deny writing takes beyond what was asked, or leaves open.
func (p plan) note(right string) string {
	switch way := p.Ways[right]; {
	case right != Write:
		return ""
	case way.First == mechanism.MountNamespace && way.Second != "" && len(p.Writable) > 0:
		return "read-only mounts do not stop a write to a named pipe, nor here a change of mode; so a file's mode, " +
			"owner and times cannot be changed in the allowed folders either"
	case way.Second == mechanism.Seccomp && len(p.Writable) > 0:
		return "with no mount namespace to be had, a file's mode, owner and times cannot be changed in the allowed " +
			"folders either"
	case way.First == mechanism.MountNamespace:
		return "read-only mounts do not stop a write to a named pipe that already exists"
	default:
		return ""
	}
}
