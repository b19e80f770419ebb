package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// The kinds of writable mount. A Volume is the one type that OCI lacks: with no source it is a fresh, bounded file
// system that the engine makes for the task and can read afterwards.
const (
	Volume = "volume"
	Tmpfs  = "tmpfs"
)

// ScaffoldDir is where the engine puts the guest and a fixture's files. It adds them after admission, so no spec can
// claim their exemption.
const ScaffoldDir = "/.sandvet"

// GuestPath is where a sandbox that needs the guest has it.
const GuestPath = ScaffoldDir + "/guest"

// Mount returns the OCI form of a writable place.
func (w Writable) Mount() specs.Mount {
	mount := specs.Mount{
		Destination: w.Path, Type: w.Kind, Options: []string{"nosuid", "nodev", fmt.Sprintf("size=%d", w.Size)},
	}
	if w.Kind == Tmpfs {
		mount.Source = Tmpfs
		mount.Options = append(mount.Options, "mode=1777")
	}
	return mount
}

func systemMounts() []specs.Mount {
	return []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
		{
			Destination: "/dev", Type: Tmpfs, Source: Tmpfs,
			Options: []string{"nosuid", "noexec", "mode=755", "size=65536"},
		},
		{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
	}
}

// IsSystemMount reports whether the mount is, in every field, one of the kernel's own file systems that each task
// gets. Being mounted at /proc or /dev earns nothing.
func IsSystemMount(mount specs.Mount) bool {
	return slices.ContainsFunc(systemMounts(), func(system specs.Mount) bool {
		return mount.Destination == system.Destination && mount.Type == system.Type && mount.Source == system.Source &&
			slices.Equal(slices.Sorted(slices.Values(mount.Options)), slices.Sorted(slices.Values(system.Options)))
	})
}

// IsBind reports whether the mount exposes a host path. Runtimes go by the options as well as by the type.
func IsBind(mount specs.Mount) bool {
	return mount.Type == "bind" || slices.Contains(mount.Options, "bind") || slices.Contains(mount.Options, "rbind")
}

// MountSize returns the size that a mount ends up with, or 0 if it is unbounded. As in the kernel, the last option
// wins, and nr_blocks is another way to set it.
func MountSize(mount specs.Mount) Size {
	var size Size
	for option := range strings.SplitSeq(strings.Join(mount.Options, ","), ",") {
		if text, ok := strings.CutPrefix(option, "size="); ok {
			size, _ = ParseSize(text) // a share of the host's memory, such as 50%, is no fixed size
		} else if strings.HasPrefix(option, "nr_blocks=") {
			size = 0
		}
	}
	return size
}

// Resized returns the mount with another size, and all its other options.
func Resized(mount specs.Mount, size Size) specs.Mount {
	isSize := func(option string) bool { return strings.HasPrefix(option, "size=") }
	mount.Options = append(slices.DeleteFunc(slices.Clone(mount.Options), isSize), fmt.Sprintf("size=%d", size))
	return mount
}

// InodesFor bounds a volume's files as well as its bytes, since an empty file takes kernel memory and no space.
func InodesFor(size Size) int { return max(int(size/(4*KiB)), 64) }
