package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Tests shorten these.
var (
	// longestStall is how long a client may send nothing of its request.
	longestStall = 30 * time.Second
	// longestTransfer bounds the sending of a whole request, and the taking of a whole result.
	longestTransfer = 5 * time.Minute
	// farewell is how long the client of a call that was ended gets, to take its record.
	farewell = 5 * time.Second
)

var errHungUp = errors.New("the client hung up")

// line is a connection on which no wait is without a bound.
type line struct {
	socket *net.UnixConn
	sender *protocol.Sender
	// ctx ends when the client has gone, or is given up on. That ends its task.
	ctx context.Context
	end context.CancelCauseFunc

	opened    time.Time
	hasSpoken bool
	// lastProgress is when a byte last passed, in nanoseconds.
	lastProgress atomic.Int64

	// wantsStdin is set while one frame of input may come.
	wantsStdin         atomic.Bool
	input              chan []byte
	noStdout, noStderr atomic.Bool
}

type (
	readerFunc func([]byte) (int, error)
	writerFunc func([]byte) (int, error)
)

func (f readerFunc) Read(data []byte) (int, error)  { return f(data) }
func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// Setting a deadline fails only on a closed socket, as the next read or write does.

func newLine(stop context.Context, socket *net.UnixConn) *line {
	l := &line{socket: socket, opened: time.Now(), input: make(chan []byte, 1)}
	l.ctx, l.end = context.WithCancelCause(stop)
	l.sender = &protocol.Sender{To: socket}
	context.AfterFunc(l.ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	go l.pulse()
	return l
}

func (l *line) noteProgress() { l.lastProgress.Store(time.Now().UnixNano()) }

func (l *line) pulse() {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(protocol.Pulse):
			_ = l.sender.Send(protocol.Alive, nil) // reading is what finds a client that is gone
		}
	}
}

// arrival reads the request.
func (l *line) arrival() io.Reader {
	return readerFunc(func(data []byte) (int, error) {
		left := min(longestStall, longestTransfer-time.Since(l.opened))
		// The call's end sets a deadline too, so it is looked for after this one is set.
		_ = l.socket.SetReadDeadline(time.Now().Add(left))
		if l.ctx.Err() != nil {
			return 0, context.Cause(l.ctx)
		}
		n, err := l.socket.Read(data)
		l.hasSpoken = l.hasSpoken || n > 0
		l.noteProgress()
		switch {
		case err != nil && l.ctx.Err() != nil:
			return n, context.Cause(l.ctx)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return n, verdict.BadUsage(fmt.Sprintf("the request stalled for %s, or took over %s to arrive",
				longestStall, longestTransfer), "send it all at once")
		}
		return n, err
	})
}

// converse reads on after the request. It never blocks on the task, so it sees at once when the client is gone.
func (l *line) converse() {
	_ = l.socket.SetReadDeadline(time.Time{})
	go func() {
		for l.ctx.Err() == nil {
			switch frame, err := protocol.Receive(l.socket); {
			case err != nil:
				l.end(errHungUp)
			case frame.Kind == protocol.NoStdout:
				l.noStdout.Store(true)
			case frame.Kind == protocol.NoStderr:
				l.noStderr.Store(true)
			case frame.Kind == protocol.Stdin && l.wantsStdin.CompareAndSwap(true, false):
				l.input <- frame.Data
			default:
				l.end(protocol.ErrOutOfTurn)
			}
		}
	}()
}

// stdin asks for each piece, so a request that is refused has none of its input read.
func (l *line) stdin() io.Reader {
	return protocol.Pull(func() ([]byte, error) {
		l.wantsStdin.Store(true)
		_ = l.sender.Send(protocol.WantsStdin, nil) // reading is what finds a client that is gone
		select {
		case data := <-l.input:
			return data, nil
		case <-l.ctx.Done():
			return nil, context.Cause(l.ctx)
		}
	})
}

func (l *line) output(kind protocol.Kind) io.Writer {
	return writerFunc(func(data []byte) (int, error) {
		if kind == protocol.Stdout && l.noStdout.Load() || kind == protocol.Stderr && l.noStderr.Load() {
			return 0, io.ErrClosedPipe
		}
		defer l.noteProgress()
		return l.sender.Writer(kind).Write(data)
	})
}

// lastWords bounds every write from here on, and any that is stuck.
func (l *line) lastWords() {
	_ = l.socket.SetWriteDeadline(time.Now().Add(longestTransfer))
	grace := farewell // read now, since the callback may outlive the server
	context.AfterFunc(l.ctx, func() { _ = l.socket.SetWriteDeadline(time.Now().Add(grace)) })
}
