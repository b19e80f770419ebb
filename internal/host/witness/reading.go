package witness

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Reading is what one container of a sandbox really has.
type Reading struct {
	Record
	// Config is the spec that runsc read. Unknown names the fields of it that we have no place for.
	Config  specs.Spec
	Unknown []string
	Flags   []string
	Limits  cgroup.Limits
	// Served maps "/" and each bind's destination to what the gofer has there.
	Served     map[string]Source
	Violations []Violation
	// Network is what NetworkMismatch says.
	Network error
	// Unread is nil only if the reading is whole. What it does not have is then empty.
	Unread error

	sandbox       process
	gofer, cgroup string
	brokered      bool
	programs      []program
	overlay       Files
	mountPoints   []string
}

// HasConfig reports whether runsc's record was read.
func (r *Reading) HasConfig() bool { return r.Config.Process != nil }

// read reads one container. Looking at each thread takes too long for a launch.
func (s *Sandbox) read(recordOf func(sandbox process) (Record, error), build spec.Build, eachThread bool) *Reading {
	r := &Reading{Limits: s.Limits(), sandbox: processAt(s.Proc), cgroup: s.Cgroup.Name()}
	if r.sandbox.Gone || len(r.sandbox.args) == 0 {
		r.Unread = errGone
		return r
	}
	processes := s.processes()
	r.programs, r.Unread = s.programs(processes)
	if r.sandbox.option("root") == "" {
		r.Violations = []Violation{{control.RuntimeHostProcess, errNoFlags.Error()}}
		return r
	}
	r.Flags = flagsOf(append(processes, r.sandbox))
	r.Violations = s.lapsesOf(processes, parked(r.programs, build), eachThread)
	r.noteNetwork(s.NetworkMismatch())

	err := r.readConfig(recordOf, s.last)
	if err == nil {
		s.last = r
		err = r.readServed(processes)
	}
	if err == nil {
		err = r.readOverlay()
	}
	// A Pod's later containers get their gofers' sockets in just that way. A gofer that has gone vouches for none.
	if err == nil && !s.isPod && s.handedIn(r) && !sys.ProcessAt(r.gofer).Gone && !sys.ProcessAt(r.view).Gone {
		r.Violations = append(r.Violations, Violation{
			control.NetworkSocket, "the sandbox has been handed a socket of the host's since it was made",
		})
	}
	r.Unread = errors.Join(r.Unread, err)
	return r
}

func (r *Reading) readConfig(recordOf func(sandbox process) (Record, error), last *Reading) (err error) {
	if r.Record, err = recordOf(r.sandbox); err != nil {
		return err
	}
	// Decoding is the slowest part of a reading, and a sandbox is read again and again.
	if last != nil && last.Bundle == r.Bundle && bytes.Equal(last.Spec, r.Spec) {
		r.Config, r.Unknown = last.Config, last.Unknown
		return nil
	}
	config, unknown, err := decodeConfig(r.Spec)
	if err != nil {
		return fmt.Errorf("runsc's record of the sandbox cannot be read: %w", err)
	}
	undoRunsc(&config, r.Bundle)
	r.Config, r.Unknown = config, unknown
	return nil
}
