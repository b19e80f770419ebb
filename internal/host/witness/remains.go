package witness

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// remains are what can still be read of a sandbox whose processes have gone. A short task can be over before it is
// first read as a running one, and must not get away with what it was given at its start.
type remains struct {
	before *Reading
	// While these are open, the kernel keeps the gofer's mounts and the sandbox's network namespace.
	mounts, network *os.File
	unread          error
}

// KeepReadable keeps the sandbox readable after its end, until Release. It comes between the last read and the start.
func (s *Sandbox) KeepReadable() {
	if s.last == nil || s.last.Unread != nil {
		return // only a probe is started without a whole reading
	}
	mounts, mountsErr := os.Open(s.last.gofer + "/mountinfo")
	network, networkErr := os.Open(s.Network())
	s.held = &remains{s.last, mounts, network, errors.Join(mountsErr, networkErr)}
}

// GoferAtStart returns the /proc folder that the gofer had at KeepReadable, or "".
func (s *Sandbox) GoferAtStart() string {
	if s.held == nil {
		return ""
	}
	return s.held.before.gofer
}

// Release lets go of what KeepReadable kept.
func (s *Sandbox) Release() {
	if s.held != nil {
		s.held.mounts.Close()
		s.held.network.Close()
		s.held = nil
	}
}

// readRemains reads again all that outlasts the processes. Their flags, places and sockets went with them.
func (s *Sandbox) readRemains() *Reading {
	before := s.held.before
	r := *before
	r.Limits = s.Limits()
	r.programs, r.Unread = s.programs(s.processes())
	r.Unread = errors.Join(r.Unread, s.held.unread)
	if s.held.unread == nil {
		r.noteNetwork(s.strayInterface(fmt.Sprint("/proc/self/fd/", s.held.network.Fd())))
		r.Unread = errors.Join(r.Unread, r.rereadMounts(s.held.mounts))
	}
	record, err := readRecord(r.view, filepath.Join(r.sandbox.option("root"), stateFile(r.ID, r.ID)))
	if err != nil {
		err = fmt.Errorf("runsc's record of the sandbox cannot be read: %w", err)
	} else {
		err = r.readConfig(func(process) (Record, error) { return record, nil }, before)
	}
	r.Status = "stopped" // a start command that was killed has not recorded that the task ran
	err = errors.Join(err, r.readOverlay())
	// The record and the overlay go with the launcher, whose end is reported for what it is.
	if !sys.ProcessAt(before.view).Gone {
		r.Unread = errors.Join(r.Unread, err)
	}
	return &r
}

// rereadMounts finds each that has been added to the gofer's table, or mounted again with other options.
func (r *Reading) rereadMounts(held *os.File) error {
	table, err := mountsIn(held)
	if err != nil {
		return fmt.Errorf("the gofer's mounts cannot be read: %w", err)
	}
	r.Served = maps.Clone(r.Served)
	for _, mount := range table {
		// The kernel gives a number out again.
		isSame := func(old *mountinfo.Info) bool {
			return old.ID == mount.ID && old.Major == mount.Major && old.Minor == mount.Minor &&
				old.Root == mount.Root && old.Mountpoint == mount.Mountpoint
		}
		isServed := false
		for destination, source := range r.Served {
			if isSame(source.Mount) {
				source.Mount, isServed = mount, true
				r.Served[destination] = source
			}
		}
		if !isServed {
			r.Violations = append(slices.Clip(r.Violations), hiddenMount(mount))
		}
	}
	return nil
}
