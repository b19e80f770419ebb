package serve

import (
	"errors"
	"fmt"
	"io"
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

// spooled is a file with no name, which the kernel removes however the server ends.
type spooled struct {
	spool *spool
	file  *os.File
	size  atomic.Int64
	// isInput has it refuse what is over a bound. Artifacts count as well, but a result is never thrown away for that.
	isInput bool
}

func (s *spool) newFile(isInput bool) (*spooled, error) {
	scratch, err := s.state.NewRun()
	if err != nil {
		return nil, noRoom(err)
	}
	file, err := os.OpenFile(filepath.Join(scratch.Dir, "spool"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err = errors.Join(err, scratch.Remove()); err != nil {
		file.Close()
		return nil, noRoom(err)
	}
	return &spooled{spool: s, file: file, isInput: isInput}, nil
}

func noRoom(err error) error {
	return refusal{
		verdict.HostUnhealthy,
		verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space"),
	}
}

func (s *spooled) Write(data []byte) (int, error) {
	size, held := spec.Size(s.size.Add(int64(len(data)))), spec.Size(s.spool.held.Add(int64(len(data))))
	switch bounds := s.spool.bounds; {
	case s.isInput && size > bounds.RequestSize:
		return 0, verdict.BadUsage(fmt.Sprintf("the inputs are over %s, which is the server's --request-size",
			bounds.RequestSize), "pass less")
	case s.isInput && held > bounds.Spool:
		return 0, busy(fmt.Sprintf("the server holds %s for other requests, which is its --spool", bounds.Spool),
			"ask again later")
	}
	n, err := s.file.Write(data)
	if err != nil {
		return n, noRoom(err)
	}
	return n, nil
}

func (s *spooled) reader() io.Reader { return io.NewSectionReader(s.file, 0, s.size.Load()) }

// close may be called on nil, and more than once.
func (s *spooled) close() {
	if s != nil {
		s.file.Close()
		s.spool.held.Add(-s.size.Swap(0))
	}
}
