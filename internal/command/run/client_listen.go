package run

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/filetree"
)

// receive passes over the server's pulse.
func (c *client) receive() (protocol.Frame, error) {
	for {
		if err := c.socket.SetReadDeadline(time.Now().Add(longestSilence)); err != nil {
			return protocol.Frame{}, err
		}
		if frame, err := protocol.Receive(c.socket); err != nil || frame.Kind != protocol.Alive {
			return frame, err
		}
	}
}

// listen returns nil once it has the last record.
func (c *client) listen(ctx context.Context) error {
	for {
		frame, err := c.receive()
		if err != nil {
			return err
		}
		switch frame.Kind {
		case protocol.Stdout:
			c.passOn(ctx, frame.Data, c.Stdout, protocol.NoStdout)
		case protocol.Stderr:
			c.passOn(ctx, frame.Data, c.Stderr, protocol.NoStderr)
		case protocol.WantsStdin:
			select {
			case c.wantsStdin <- struct{}{}:
			default:
				err = protocol.ErrOutOfTurn
			}
		case protocol.Artifacts:
			err = c.takeArtifacts(frame)
		case protocol.Admitted, protocol.Ended:
			if err = c.takeRecord(frame); frame.Kind == protocol.Ended && len(frame.Data) == 0 {
				return err
			}
		default:
			err = protocol.ErrOutOfTurn
		}
		if err != nil {
			return err
		}
	}
}

// passOn has the task get a broken pipe if the reader of its output goes away.
func (c *client) passOn(ctx context.Context, data []byte, to io.Writer, unread protocol.Kind) {
	if to == nil || c.unread[unread] {
		return
	}
	inTime, cancel := context.WithTimeoutCause(ctx, longestWrite, errors.New("its reader did not take it in time"))
	defer cancel()
	_, err := bounded.Call(inTime, func() (int, error) { return to.Write(data) })
	if err == nil {
		return
	}
	c.unread[unread] = true
	if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, io.ErrClosedPipe) && ctx.Err() == nil {
		c.lost = fmt.Errorf("some of the task's output was lost: %w", err)
	}
	_ = c.sender.Send(unread, nil) // the next read finds a server that is gone
}

// longestWrite is how long the reader of the task's output may take nothing.
const longestWrite = time.Hour

func (c *client) takeRecord(frame protocol.Frame) error {
	c.partial[frame.Kind] = append(c.partial[frame.Kind], frame.Data...)
	if len(frame.Data) > 0 {
		return nil
	}
	var sent Record
	if err := json.Unmarshal(c.partial[frame.Kind], &sent); err != nil || sent.Schema != recordSchema {
		return errors.New("its record is not " + recordSchema)
	}
	*c.record = sent
	if frame.Kind == protocol.Admitted {
		c.admitted = true
		_ = c.file.reserve(c.record, 0) // this room was taken before, and the last write reports a failure
	}
	return nil
}

// takeArtifacts reads the whole stream even if --out takes no more, since the record comes after it.
func (c *client) takeArtifacts(first protocol.Frame) error {
	if c.folders.out == nil || len(first.Data) == 0 {
		return nil
	}
	stream := io.MultiReader(bytes.NewReader(first.Data), protocol.Pull(func() ([]byte, error) {
		for {
			// What else can come now is a late call for input, or output that the record already gives up for lost.
			if frame, err := c.receive(); err != nil || frame.Kind == protocol.Artifacts {
				return frame.Data, err
			}
		}
	}))
	err := c.folders.out(func(put filetree.Sink) error {
		return filetree.FromTar(stream)(func(entry filetree.Entry, content io.Reader) error {
			err := put(entry, content)
			c.written[document.FileName(entry.Name)] = err == nil
			return err
		})
	})
	if err != nil {
		c.lost = fmt.Errorf("not every artifact was collected: %w", err)
	}
	_, err = io.Copy(io.Discard, stream)
	return err
}
