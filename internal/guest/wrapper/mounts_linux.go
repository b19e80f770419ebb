package wrapper

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// newMounts uses the right to mount if the wrapper has left it, since a new user namespace would lock the mounts. It
// maps no ID: that takes a /proc, which the wrapper may withhold, and a program in C needs none.
func newMounts() *syscall.SysProcAttr {
	if mechanism.HasSysAdmin() {
		return &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	}
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWUSER, AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
}

// afterUndoingMounts never changes the mounts that it is started with: they may be the host's own.
func afterUndoingMounts(try func(spot) error) func(spot) error {
	inCopy := inChild(newMounts, func(s spot) error { return undoMounts(s, try) })
	return func(s spot) error {
		err := inCopy(s)
		if !errors.Is(err, errNoChild) || !mechanism.HasSysAdmin() {
			return err
		}
		// It may not have a copy, and yet may be free to change these. These flags conflict, so nothing is done.
		const invalid = unix.MS_PRIVATE | unix.MS_SHARED
		if refusal := unix.Mount("", "/", "", invalid, ""); errors.Is(refusal, unix.EINVAL) {
			return nil
		}
		return err
	}
}

// undoMounts makes each mount on the way to a spot writable, and then takes each away, trying after every step. It runs
// in a child from newMounts, so only that child's own copy of the mounts is changed.
func undoMounts(s spot, try func(spot) error) error {
	const unmapped = 65534
	// Its capabilities in a user namespace of its own give it no right to the old mounts.
	if os.Getuid() != unmapped || *s.OldMounts != "" {
		switch err := mechanism.MakePrivate(*s.OldMounts); {
		case errors.Is(err, unix.ENOSYS):
			return nil // it has the right, and it is not safe to find out what that gives
		case err != nil:
			return err
		}
	}
	const kept = unix.ST_NOSUID | unix.ST_NODEV | unix.ST_NOEXEC // equal to their MS_ namesakes
	for _, path := range mechanism.Upwards(s.Path) {
		var has unix.Statfs_t
		_ = unix.Statfs(path, &has) // most of these are no mount point, or are refused
		_ = unix.Mount("", path, "", uintptr(unix.MS_REMOUNT|unix.MS_BIND|has.Flags&kept), "")
	}
	err := try(s)
	for _, path := range mechanism.Upwards(s.Path) {
		if err != nil {
			_ = unix.Unmount(path, unix.MNT_DETACH)
			err = try(s)
		}
	}
	return err
}
