package serve

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/support/safetext"
)

// logBacklog is how many lines may wait for a log that is not being read.
const logBacklog = 4096

// logQueue keeps a reader of the log that has stalled from holding up a request or a verification.
type logQueue struct {
	write   func(line string)
	lines   chan string
	dropped atomic.Int64
	// closing asks for the last lines, and closed says that they were written.
	closing, closed chan struct{}
}

func newLogQueue(write func(line string)) *logQueue {
	q := &logQueue{
		write: write, lines: make(chan string, logBacklog), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go q.drain()
	return q
}

// add never waits. A line that has no room is only counted.
func (q *logQueue) add(line string) {
	select {
	case q.lines <- line:
	default:
		q.dropped.Add(1)
	}
}

func (q *logQueue) drain() {
	defer close(q.closed)
	for {
		select {
		case line := <-q.lines:
			q.write(line)
		case <-q.closing:
			if len(q.lines) == 0 {
				return
			}
		}
		if len(q.lines) == 0 && q.dropped.Load() > 0 {
			q.write(fmt.Sprintf("the log was not being read, and lost %s; the records are in the state folder",
				safetext.Count(int(q.dropped.Swap(0)), "line")))
		}
	}
}

// close gives the reader a short time to take what is left.
func (q *logQueue) close() {
	close(q.closing)
	select {
	case <-q.closed:
	case <-time.After(farewell):
	}
}
