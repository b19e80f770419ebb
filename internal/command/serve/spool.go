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
	used   atomic.Int64
}

// spoolFile holds one call's inputs or artifacts. The file has no name, so the kernel removes it however the server
// ends. Another call may close it to make room.
type spoolFile struct {
	spool *spool
	file  atomic.Pointer[os.File]
	size  atomic.Int64
	// makeRoom is set only for inputs, which are refused over a limit. Artifacts count too, but are never refused.
	makeRoom func() error
}

// open creates the file in the state folder, and removes its name at once.
func (s *spoolFile) open() error {
	scratch, err := s.spool.state.NewRun()
	if err != nil {
		return cannotWriteState(err)
	}
	file, err := os.OpenFile(filepath.Join(scratch.Dir, "spool"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	s.file.Store(file)
	if err = errors.Join(err, scratch.Remove()); err != nil {
		return cannotWriteState(err)
	}
	return nil
}

// makeRoom drops idle calls until the spool is within its limit, so that stalled clients cannot keep it full. It
// refuses the request if there is no call to drop.
func (c *call) makeRoom() error {
	for spec.Size(c.spool.used.Load()) > c.Spool {
		if !c.idle.dropSpoolHolder(c) {
			return busy(fmt.Sprintf("the server holds %s for other requests, which is its --spool", c.Spool),
				"ask again later")
		}
	}
	return nil
}

// cannotWriteState returns the refusal for a failed write to the state folder.
func cannotWriteState(err error) error {
	return refusal{
		verdict.HostUnhealthy,
		verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space"),
	}
}

// Write appends data and counts it towards the spool. It refuses inputs that exceed --request-size or --spool.
func (s *spoolFile) Write(data []byte) (int, error) {
	size := spec.Size(s.size.Add(int64(len(data))))
	s.spool.used.Add(int64(len(data)))
	if s.makeRoom != nil {
		if most := s.spool.bounds.RequestSize; size > most {
			return 0, verdict.BadUsage(
				fmt.Sprintf("the inputs are over %s, which is the server's --request-size", most), "pass less")
		}
		if err := s.makeRoom(); err != nil {
			return 0, err
		}
	}
	n, err := s.file.Load().Write(data)
	if err != nil {
		return n, cannotWriteState(err)
	}
	return n, nil
}

// reader returns a reader of the whole file. Reading fails once the file is closed, so a part never passes for the
// whole.
func (s *spoolFile) reader() io.Reader { return io.NewSectionReader(s.file.Load(), 0, math.MaxInt64) }

// close frees the file and its share of the spool. It is safe to call twice, or without open.
func (s *spoolFile) close() {
	s.file.Load().Close()
	s.spool.used.Add(-s.size.Swap(0))
}
