package serve

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/support/safetext"
)

// maxQueuedLines is how many lines may wait for a log that is not being read.
const maxQueuedLines = 4096

// logQueue writes log lines in the background, so that a stalled reader of the log cannot block a request or a
// verification.
type logQueue struct {
	write   func(line string)
	lines   chan string
	dropped atomic.Int64
	// closing is closed to ask for the last lines, and closed is closed once they have been written.
	closing, closed chan struct{}
}

// newLogQueue starts a queue that passes each line to write. The caller must call close.
func newLogQueue(write func(line string)) *logQueue {
	q := &logQueue{
		write: write, lines: make(chan string, maxQueuedLines),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go q.writeLines()
	return q
}

// add queues a line without waiting. If the queue is full, the line is dropped and counted.
func (q *logQueue) add(line string) {
	select {
	case q.lines <- line:
	default:
		q.dropped.Add(1)
	}
}

// writeLines writes queued lines until the queue is closed and empty. Whenever it catches up, it logs how many lines
// were dropped.
func (q *logQueue) writeLines() {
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

// close waits for the remaining lines to be written, for at most closeGrace.
func (q *logQueue) close() {
	close(q.closing)
	select {
	case <-q.closed:
	case <-time.After(closeGrace):
	}
}
