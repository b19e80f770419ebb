package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
)

// streams stands between the task and its caller. The task only ever holds pipes, never the caller's terminal or files.
type streams struct {
	task                  engine.Streams
	stdin, stdout, stderr *os.File

	limit   int64
	written atomic.Int64
	pumps   sync.WaitGroup
	// lost has the error of each stream that could not be written.
	lost chan error
	// unread has the error of an input that could not be read.
	unread chan error
}

func newStreams(outputLimit int64) (*streams, error) {
	s := &streams{limit: outputLimit, lost: make(chan error, 2), unread: make(chan error, 1)}
	var failures [3]error
	s.task.Stdin, s.stdin, failures[0] = os.Pipe()
	s.stdout, s.task.Stdout, failures[1] = os.Pipe()
	s.stderr, s.task.Stderr, failures[2] = os.Pipe()
	if err := errors.Join(failures[:]...); err != nil {
		s.task.Close()
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *streams) close() { engine.Streams{Stdin: s.stdin, Stdout: s.stdout, Stderr: s.stderr}.Close() }

// connect starts copying. It calls stop once the two output streams together pass the limit, or the input fails.
func (s *streams) connect(stdin io.Reader, stdout, stderr io.Writer, stop func()) {
	go s.feed(stdin, stop)
	s.pumps.Go(func() { s.pump(stdout, s.stdout, stop) })
	s.pumps.Go(func() { s.pump(stderr, s.stderr, stop) })
}

// feed leaves the task's input open after a failed read, so that the task never takes a part of it for the whole.
func (s *streams) feed(from io.Reader, stop func()) {
	for buffer := make([]byte, 32<<10); from != nil; {
		n, err := from.Read(buffer)
		// A task need not read its input.
		if _, unwanted := s.stdin.Write(buffer[:n]); unwanted != nil || EndsInput(err) {
			break
		} else if err != nil {
			s.unread <- CannotReadInput(err)
			stop()
			return
		}
	}
	s.stdin.Close()
}

// EndsInput reports whether a read's error means that there is no more standard input. nohup gives a program one that
// is not open for reading, and means an empty one.
func EndsInput(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.EBADF) }

// CannotReadInput is the error for standard input that failed before its end.
func CannotReadInput(reason error) error {
	return fmt.Errorf("the task was ended, since its standard input could not be read: %w; "+
		"correct that, or give it </dev/null", reason)
}

func (s *streams) inputError() error {
	if len(s.unread) == 0 {
		return nil
	}
	return <-s.unread
}

func (s *streams) pump(to io.Writer, from *os.File, overflow func()) {
	if to == nil {
		to = io.Discard
	}
	// If the caller stops reading, the task gets a broken pipe, as it would with no sandbox.
	defer from.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		over := max(s.written.Add(int64(n))-s.limit, 0)
		if over > 0 {
			overflow()
		}
		var failure error
		if allowed := int64(n) - over; allowed > 0 {
			_, failure = to.Write(buffer[:allowed])
		}
		if failure != nil && !errors.Is(failure, syscall.EPIPE) && !errors.Is(failure, io.ErrClosedPipe) {
			s.lost <- failure
		}
		if failure != nil || err != nil || over > 0 {
			return
		}
	}
}

func (s *streams) overflowed() bool { return s.written.Load() > s.limit }

func (s *streams) passedOn() int64 { return min(s.written.Load(), s.limit) }

// drain waits for the last output of a dead task, and says if any was lost.
func (s *streams) drain(ctx context.Context) (lost error) {
	ctx, cancel := withinStep(ctx)
	defer cancel()
	drained := make(chan struct{})
	go func() {
		s.pumps.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.Canceled) {
			lost = fmt.Errorf("its reader did not take it within %s", stepTimeout)
		}
	}
	if len(s.lost) > 0 {
		lost = <-s.lost
	}
	if lost != nil {
		return fmt.Errorf("some of the task's output was lost: %w", lost)
	}
	return nil
}

// unreadErrors returns what a runtime wrote to the task's standard error before it gave up.
func (s *streams) unreadErrors() string {
	_ = s.stderr.SetReadDeadline(time.Now().Add(time.Second)) // what would not die may still hold the pipe
	text, _ := io.ReadAll(io.LimitReader(s.stderr, 64<<10))   // it only ever adds detail to another error
	return string(text)
}
