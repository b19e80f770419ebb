package witness

import (
	"errors"
	"fmt"
	"maps"
	"os"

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

// KeepReadable keeps the sandbox readable after its end, until Release. Call it between the last reading and the start.
func (s *Sandbox) KeepReadable() {
	if s.last == nil || s.last.Unread != nil {
		return // only a probe is started without a whole reading
	}
	mounts, mountsErr := os.Open(s.last.Gofer + "/mountinfo")
	network, networkErr := sys.Namespace(s.Network(), os.Open)
	s.remains = &remains{s.last, mounts, network, errors.Join(mountsErr, networkErr)}
}

// GoferAtStart returns the /proc folder that the gofer had when KeepReadable was called, or "".
func (s *Sandbox) GoferAtStart() string {
	if s.remains == nil {
		return ""
	}
	return s.remains.before.Gofer
}

// Release closes what KeepReadable opened.
func (s *Sandbox) Release() {
	if s.remains != nil {
		s.remains.mounts.Close()
		s.remains.network.Close()
		s.remains = nil
	}
}

// readRemains reads again all that outlasts the processes. Their flags, cgroups and sockets went with them.
func (s *Sandbox) readRemains() *Reading {
	kept, r := s.remains, *s.remains.before
	r.limits = s.Limits()
	r.programs, r.Unread = s.programs(s.processes())
	r.Unread = errors.Join(r.Unread, kept.unread)
	if kept.unread == nil {
		network := s.checkInterfaces(fmt.Sprint("/proc/self/fd/", kept.network.Fd()))
		r.Unread = errors.Join(r.Unread, r.noteNetwork(network), r.rereadMounts(kept.mounts))
	}
	err := errors.Join(r.rereadRecord(kept.before), r.readOverlay())
	r.Status = stopped // a start command that was killed has not recorded that the task ran
	// The record and the overlay go with the launcher, whose end is reported for what it is.
	if !isGone(r.view) {
		r.Unread = errors.Join(r.Unread, err)
	}
	return &r
}

// rereadRecord replaces the record with what its file holds now. It changes nothing if that cannot be read.
func (r *Reading) rereadRecord(before *Reading) error {
	record, err := readRecord(r.view, r.file)
	if err != nil {
		return fmt.Errorf("runsc's record of the sandbox cannot be read: %w", err)
	}
	if err := record.decodeSpec(before); err != nil {
		return err
	}
	r.Record = record
	return nil
}

// rereadMounts finds each mount that has been added to the gofer's table, or mounted again with other options.
func (r *Reading) rereadMounts(open *os.File) error {
	table, err := mountsIn(open)
	if err != nil {
		return fmt.Errorf("the gofer's mounts cannot be read: %w", err)
	}
	r.served = maps.Clone(r.served)
	for _, mount := range table {
		isServed := false
		for destination, source := range r.served {
			if isSameMount(source.mount, mount) {
				source.mount, isServed = mount, true
				r.served[destination] = source
			}
		}
		if !isServed {
			r.noteHiddenMount(mount)
		}
	}
	return nil
}

// isSameMount reports whether two lines of a mount table are of one mount. The kernel gives an ID out again.
func isSameMount(a, b *mountinfo.Info) bool {
	return a.ID == b.ID && deviceOf(a) == deviceOf(b) && a.Root == b.Root && a.Mountpoint == b.Mountpoint
}
