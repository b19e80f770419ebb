package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sandvet/sandvet/internal/engine"
)

// streams stands between the task and its caller. The task only ever holds pipes, never the caller's terminal or files.
type streams struct {
	task                  engine.Streams
	stdin, stdout, stderr *os.File

	limit   int64
	written atomic.Int64
	pumps   sync.WaitGroup
}

func newStreams(outputLimit int64) (*streams, error) {
	s := &streams{limit: outputLimit}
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

// connect starts copying. It calls overflow once the two output streams together pass the limit.
func (s *streams) connect(stdin io.Reader, stdout, stderr io.Writer, overflow func()) {
	go func() {
		if stdin != nil {
			_, _ = io.Copy(s.stdin, stdin) // a task need not read its input
		}
		s.stdin.Close()
	}()
	s.pumps.Go(func() { s.pump(stdout, s.stdout, overflow) })
	s.pumps.Go(func() { s.pump(stderr, s.stderr, overflow) })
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
		if _, failure := to.Write(buffer[:max(int64(n)-over, 0)]); failure != nil || err != nil || over > 0 {
			return
		}
	}
}

func (s *streams) overflowed() bool { return s.written.Load() > s.limit }

// drain waits for the last output of a dead task, and returns how much was passed on in all.
func (s *streams) drain(ctx context.Context) int64 {
	drained := make(chan struct{})
	go func() {
		s.pumps.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
	return min(s.written.Load(), s.limit)
}

// unreadErrors returns what a runtime wrote to the task's standard error before it gave up.
func (s *streams) unreadErrors() string {
	text, _ := io.ReadAll(io.LimitReader(s.stderr, 64<<10)) // it only ever adds detail to another error
	return string(text)
}
