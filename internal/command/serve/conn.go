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
	// stallTimeout is how long a client may pause while it sends its request.
	stallTimeout = 30 * time.Second
	// transferTimeout is how long a client has to send its whole request, or to read its whole result.
	transferTimeout = 5 * time.Minute
	// closeGrace is how long a client has to read its record after its call was cancelled.
	closeGrace = 5 * time.Second
)

var errHungUp = errors.New("the client hung up")

// conn is one client's connection. Every wait on it has a time limit. Errors from setting a deadline are ignored: they
// happen only on a closed socket, where the next read or write fails too.
type conn struct {
	socket *net.UnixConn
	sender *protocol.Sender
	// ctx is cancelled when the client has gone, or the server gives up on it. That also ends the client's task.
	ctx    context.Context
	cancel context.CancelCauseFunc

	opened      time.Time
	hasSentData bool
	// lastProgress is when a byte was last sent or received, in Unix nanoseconds.
	lastProgress atomic.Int64

	// wantsStdin is set while the client may send one frame of standard input.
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

// newConn wraps a socket and starts its heartbeat. Cancelling stop cancels the connection.
func newConn(stop context.Context, socket *net.UnixConn) *conn {
	c := &conn{socket: socket, opened: time.Now(), input: make(chan []byte, 1)}
	c.ctx, c.cancel = context.WithCancelCause(stop)
	c.sender = &protocol.Sender{To: socket}
	context.AfterFunc(c.ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	go c.sendHeartbeats()
	return c
}

// noteProgress records that the client is active now.
func (c *conn) noteProgress() { c.lastProgress.Store(time.Now().UnixNano()) }

// isStalled reports whether the client has sent and read nothing for longer than closeGrace.
func (c *conn) isStalled() bool { return time.Since(time.Unix(0, c.lastProgress.Load())) > closeGrace }

// sendHeartbeats tells the client at intervals that the server is alive, until the connection is cancelled.
func (c *conn) sendHeartbeats() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(protocol.Pulse):
			_ = c.sender.Send(protocol.Alive, nil) // readFrames notices a client that has gone
		}
	}
}

// requestReader returns a reader of the request and its inputs, which fails if the client is too slow.
func (c *conn) requestReader() io.Reader {
	return readerFunc(func(data []byte) (int, error) {
		left := min(stallTimeout, transferTimeout-time.Since(c.opened))
		// Cancelling sets a deadline too, which the line above may have replaced, so check for it afterwards.
		_ = c.socket.SetReadDeadline(time.Now().Add(left))
		if c.ctx.Err() != nil {
			return 0, context.Cause(c.ctx)
		}
		n, err := c.socket.Read(data)
		c.hasSentData = c.hasSentData || n > 0
		c.noteProgress()
		switch {
		case err != nil && c.ctx.Err() != nil:
			return n, context.Cause(c.ctx)
		case errors.Is(err, os.ErrDeadlineExceeded):
			return n, verdict.BadUsage(fmt.Sprintf("the request stalled for %s, or took over %s to arrive",
				stallTimeout, transferTimeout), "send it all at once")
		}
		return n, err
	})
}

// readFrames starts to read the frames that follow the request, in the background. It never waits for the task, so it
// notices at once when the client has gone.
func (c *conn) readFrames() {
	_ = c.socket.SetReadDeadline(time.Time{})
	go func() {
		for c.ctx.Err() == nil {
			switch frame, err := protocol.Receive(c.socket); {
			case err != nil:
				c.cancel(errHungUp)
			case frame.Kind == protocol.NoStdout:
				c.noStdout.Store(true)
			case frame.Kind == protocol.NoStderr:
				c.noStderr.Store(true)
			case frame.Kind == protocol.Stdin && c.wantsStdin.CompareAndSwap(true, false):
				c.input <- frame.Data
			default:
				c.cancel(protocol.ErrOutOfTurn)
			}
		}
	}()
}

// stdin returns the task's standard input. It asks the client for each frame, so the input of a refused request is
// never read.
func (c *conn) stdin() io.Reader {
	return protocol.Pull(func() ([]byte, error) {
		c.wantsStdin.Store(true)
		_ = c.sender.Send(protocol.WantsStdin, nil) // readFrames notices a client that has gone
		select {
		case data := <-c.input:
			return data, nil
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		}
	})
}

// output returns a writer for one of the streams to the client. A write fails once the client has said that nobody
// reads that stream.
func (c *conn) output(kind protocol.Kind) io.Writer {
	return writerFunc(func(data []byte) (int, error) {
		if kind == protocol.Stdout && c.noStdout.Load() || kind == protocol.Stderr && c.noStderr.Load() {
			return 0, io.ErrClosedPipe
		}
		defer c.noteProgress()
		return c.sender.Writer(kind).Write(data)
	})
}

// setWriteDeadline limits all further writes, and any that is blocked, to transferTimeout. Once the connection is
// cancelled, the limit is closeGrace.
func (c *conn) setWriteDeadline() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(transferTimeout))
	grace := closeGrace // read now, since the callback may outlive the server
	context.AfterFunc(c.ctx, func() { _ = c.socket.SetWriteDeadline(time.Now().Add(grace)) })
}
