package serve

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// spool keeps inputs and artifacts on the state folder's disk, so that no sandbox waits for a client.
type spool struct {
	state  *state.Dir
	bounds Bounds
	held   atomic.Int64
}

// spooled is a file with no name, which the kernel removes however the server ends. Another call may close it.
type spooled struct {
	spool *spool
	file  atomic.Pointer[os.File]
	size  atomic.Int64
	// makeRoom is set for inputs, which are refused over a bound. Artifacts count too, but are always taken.
	makeRoom func() error
}

func (s *spooled) open() error {
	scratch, err := s.spool.state.NewRun()
	if err != nil {
		return noRoom(err)
	}
	file, err := os.OpenFile(filepath.Join(scratch.Dir, "spool"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	s.file.Store(file)
	if err = errors.Join(err, scratch.Remove()); err != nil {
		return noRoom(err)
	}
	return nil
}

// makeRoom takes it from clients that the server is waiting for, so that those which stall cannot keep it.
func (c *call) makeRoom() error {
	for spec.Size(c.spool.held.Load()) > c.Spool {
		if !c.lobby.freeSpool(c) {
			return busy(fmt.Sprintf("the server holds %s for other requests, which is its --spool", c.Spool),
				"ask again later")
		}
	}
	return nil
}

func noRoom(err error) error {
	return refusal{
		verdict.HostUnhealthy,
		verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space"),
	}
}

func (s *spooled) Write(data []byte) (int, error) {
	size := spec.Size(s.size.Add(int64(len(data))))
	s.spool.held.Add(int64(len(data)))
	if s.makeRoom != nil {
		if most := s.spool.bounds.RequestSize; size > most {
			return 0, verdict.BadUsage(
				fmt.Sprintf("the inputs are over %s, which is the server's --request-size", most), "pass less")
		} else if err := s.makeRoom(); err != nil {
			return 0, err
		}
	}
	n, err := s.file.Load().Write(data)
	if err != nil {
		return n, noRoom(err)
	}
	return n, nil
}

// reader fails once the file is closed, and never gives a part for the whole.
func (s *spooled) reader() io.Reader { return io.NewSectionReader(s.file.Load(), 0, math.MaxInt64) }

// close may be called more than once, and on one that was never opened.
func (s *spooled) close() {
	s.file.Load().Close()
	s.spool.held.Add(-s.size.Swap(0))
}
