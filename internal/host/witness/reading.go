package witness

import (
	"errors"
	"slices"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
)

// Reading is what one container of a sandbox really has.
type Reading struct {
	Record
	// Unread is nil only if everything was read. What could not be read is empty.
	Unread error
	// Gofer is the /proc folder of the container's gofer, which runs runsc itself.
	Gofer string
	// Cgroup names the cgroup that has the container's limits, or is empty.
	Cgroup string

	host       host
	sandbox    process
	programs   []program
	flags      []string
	limits     cgroup.Limits
	violations []Violation
	// network is what NetworkMismatch said, if the namespace could be read.
	network   error
	hasBroker bool
	// served maps "/" and each bind's destination to what the gofer has there.
	served      map[string]Source
	mountPoints []string
	overlay     Files
}

// Violation is something that no spec could have asked for, with the rule that it breaks.
type Violation struct {
	Rule    control.Rule
	Message string
}

func (r *Reading) note(rule control.Rule, message string) {
	r.violations = append(slices.Clip(r.violations), Violation{rule, message})
}

// read reads all that one container has. Looking at each thread takes too long for a launch, so that is optional.
func (s *Sandbox) read(build spec.Build, eachThread bool) *Reading {
	r := &Reading{
		host: s.host, limits: s.Limits(), sandbox: processAt(s.Proc), Cgroup: s.Cgroup.Name(), hasBroker: s.Link != "",
	}
	if r.sandbox.Gone || len(r.sandbox.args) == 0 {
		r.Unread = errGone
		return r
	}
	processes := s.processes()
	if r.sandbox.option("--root") == "" {
		r.programs, r.Unread = s.programs(processes)
		r.note(control.RuntimeHostProcess, errNoFlags.Error())
		return r
	}
	// This goes first, since it may wait for a sandbox that is still setting itself up.
	unread := s.readRecordAndGofer(r, processes)

	r.programs, r.Unread = s.programs(processes)
	r.readFlags(processes)
	placement := s.readPlacement(r, processes, build, eachThread)
	network := r.noteNetwork(s.NetworkMismatch())
	if unread == nil {
		unread = s.readFilesAndSockets(r)
	}
	r.Unread = errors.Join(r.Unread, placement, network, unread)
	return r
}

// readRecordAndGofer reads runsc's record of the container, and finds the gofer that the record names.
func (s *Sandbox) readRecordAndGofer(r *Reading, processes []process) (err error) {
	if r.Record, err = s.host.recordOf(r.sandbox, s.container); err != nil {
		return err
	}
	if err := r.decodeSpec(s.last); err != nil {
		return err
	}
	s.last = r
	at := slices.IndexFunc(processes, r.isGofer)
	if at < 0 {
		return errors.New("the sandbox's gofer cannot be found")
	}
	r.Gofer = processes[at].folder
	return r.awaitGofer()
}

// readFilesAndSockets reads what can be judged only with the record and the gofer.
func (s *Sandbox) readFilesAndSockets(r *Reading) error {
	if err := r.readServed(); err != nil {
		return err
	}
	// A Pod's later containers are handed their gofers' sockets, so there a new socket is normal.
	if err := r.readOverlay(); err != nil || s.isPod {
		return err
	}
	return s.checkSockets(r)
}
