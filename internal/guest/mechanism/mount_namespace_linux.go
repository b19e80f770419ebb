package mechanism

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// CloneCall names the step that fails when a child from InNewMounts cannot be started.
const CloneCall = "clone into new namespaces"

// InNewMounts has a child start in a new mount namespace, with the right to mount there. With asUser it gets that right
// from a new user namespace, in which it keeps its own IDs.
func InNewMounts(child *exec.Cmd, asUser bool) {
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if !asUser {
		return
	}
	child.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
	child.SysProcAttr.UidMappings = sameIDs(os.Geteuid(), "/proc/self/uid_map", unix.CAP_SETUID)
	child.SysProcAttr.GidMappings = sameIDs(os.Getegid(), "/proc/self/gid_map", unix.CAP_SETGID)
	if os.Geteuid() != 0 {
		child.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN} // any other user loses it at exec
	}
}

// sameIDs maps every ID where we may, so that root still sees who owns each file. Anyone may map their own.
func sameIDs(own int, table string, capability int) (mapped []syscall.SysProcIDMap) {
	text, _ := os.ReadFile(table)
	for line := range strings.Lines(string(text)) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && hasCapability(capability) {
			mapped = append(mapped, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
		}
	}
	if mapped == nil {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	return mapped
}

// HasSysAdmin reports whether this process may mount without a user namespace.
func HasSysAdmin() bool { return hasCapability(unix.CAP_SYS_ADMIN) }

func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// OwnMounts names this thread's mount namespace, or returns nothing where the kernel does not.
func OwnMounts() string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/self/task/%d/ns/mnt", unix.Gettid()))
	return name
}

// MakePrivate touches no mount until it has seen that the namespace is a new one: a runtime can accept the flag and
// leave us in the old.
func MakePrivate(old string) error {
	switch own := OwnMounts(); {
	case own == "" || old == "":
		return Call("reading /proc/self/ns/mnt", unix.ENOSYS)
	case own == old:
		return Call(CloneCall, errIgnored)
	}
	return Call("mount(MS_PRIVATE)", unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
}

// Mounts says how to narrow every mount of a new namespace.
type Mounts struct {
	// Old names the namespace that must not be touched.
	Old string
	// ReadOnly spares what is below Writable. With ReadOnlyCgroups, only the cgroup hierarchies are made read-only.
	ReadOnly, ReadOnlyCgroups bool
	Writable                  []string
	// NoDevices spares those of Devices that exist.
	NoDevices bool
	Devices   []string
	// Hidden are files and folders to cover.
	Hidden []string
}

// Apply narrows this process's mounts, which InNewMounts must have made its own.
func (m Mounts) Apply() error {
	here, err := unix.Getwd()
	if err != nil {
		return Call("getcwd", err)
	}
	if err := MakePrivate(m.Old); err != nil {
		return err
	}
	devices := slices.DeleteFunc(slices.Clone(m.Devices), func(device string) bool {
		missing := unix.Access(device, unix.F_OK)
		return !m.NoDevices || missing != nil
	})
	for _, spared := range slices.Concat(m.Writable, devices) {
		if err := unix.Mount(spared, spared, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return Call("mount(MS_BIND)", err)
		}
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return Call("reading the mount table", err)
	}
	// In a chroot the table leaves out the mount that holds the root.
	for _, mount := range append(mounts, &mountinfo.Info{Mountpoint: "/"}) {
		var flags int64
		writable := WithinAny(mount.Mountpoint, m.Writable)
		if m.ReadOnly && !writable || m.ReadOnlyCgroups && strings.HasPrefix(mount.FSType, "cgroup") {
			flags |= unix.MS_RDONLY
		}
		if m.NoDevices && !slices.Contains(devices, mount.Mountpoint) {
			flags |= unix.MS_NODEV
		}
		// Looking at an automount point would wait for a mount that no longer reaches us.
		if mount.FSType != "autofs" {
			if err := addMountFlags(mount.Mountpoint, flags); err != nil {
				return err
			}
		}
	}
	for _, path := range m.Hidden {
		if err := cover(path); err != nil {
			return err
		}
	}
	// The working folder may be on a mount that is now covered, and so was not narrowed.
	return Call("chdir", unix.Chdir(here))
}

// cover puts an empty folder on a folder, and on a file a device that cannot be opened.
func cover(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return Call("stat "+path, err)
	case info.IsDir():
		return Call("mount(tmpfs)", unix.Mount("none", path, "tmpfs", unix.MS_RDONLY, "mode=0"))
	}
	if err := unix.Mount(os.DevNull, path, "", unix.MS_BIND, ""); err != nil {
		return Call("mount(MS_BIND)", err)
	}
	return addMountFlags(path, unix.MS_RDONLY|unix.MS_NODEV)
}

// addMountFlags goes by what statfs says afterwards, since a mount that another covers cannot be remounted, and need
// not be.
func addMountFlags(path string, flags int64) error {
	const kept = unix.ST_RDONLY | unix.ST_NOSUID | unix.ST_NODEV | unix.ST_NOEXEC // equal to their MS_ namesakes
	var before, after unix.Statfs_t
	switch err := unix.Statfs(path, &before); {
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return nil // what we cannot reach, the tool cannot
	case err != nil:
		return Call("statfs "+path, err)
	case before.Flags&flags == flags:
		return nil
	}
	err := unix.Mount("", path, "", uintptr(unix.MS_REMOUNT|unix.MS_BIND|before.Flags&kept|flags), "")
	unreadable := unix.Statfs(path, &after)
	if unreadable == nil && after.Flags&flags == flags || errors.Is(err, unix.EINVAL) && isCovered(path) {
		return nil
	}
	return Call("mount(MS_REMOUNT)", cmp.Or(err, errIgnored))
}

// isCovered reports whether a mount point from the table now leads to a plain folder of a mount above it.
func isCovered(path string) bool {
	mounted, sure, err := mountinfo.MountedFast(path)
	return err == nil && sure && !mounted
}

func tryMountNamespace(t trial) verdict.Mechanism {
	mounts := Mounts{Old: t.Mounts, ReadOnly: true, Writable: []string{t.open()}}
	return t.writeSteps(mounts.Apply, unix.EROFS).run(MountNamespace)
}
