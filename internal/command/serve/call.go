package serve

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// call is one connection, and so one request. It shares nothing with another but the server's bounds.
type call struct {
	*server
	*line
	machine run.Machine
	record  *run.Record
	// inputs and artifacts are opened only if the request has them.
	inputs, artifacts *spooled
}

func (s *server) answer(socket *net.UnixConn) {
	defer socket.Close()
	peer, err := sys.PeerOf(socket)
	if err != nil {
		s.Log("cannot tell who is calling: " + err.Error())
		return
	}
	c := &call{server: s, line: newLine(s.Stop, socket), record: run.NewRecord()}
	c.inputs, c.artifacts = &spooled{spool: s.spool, makeRoom: c.makeRoom}, &spooled{spool: s.spool}
	defer c.close()
	c.record.Caller = &run.Caller{UID: peer.UID, GID: peer.GID, PID: peer.PID}
	s.lobby.enter(c)

	// Until its task is launched, a request can be sent again with no harm done, so a drain refuses it.
	launching := context.AfterFunc(s.Drain, func() { c.end(errDraining) })
	defer launching()
	request, err := protocol.ReadRequest(c.arrival())
	if err != nil && !c.hasSpoken {
		c.refuseSilence(err)
		return
	}
	c.lookAtHost()
	if err == nil {
		err = c.launch(request, launching)
	}
	if err != nil {
		c.refuse(err)
	}
	s.lobby.enter(c)
	c.deliver()
	c.logEnd()
}

func (c *call) lookAtHost() {
	c.machine = c.Machine()
	c.machine.MayKeep = c.unlaunched.take
}

func (c *call) close() {
	c.end(nil)
	c.lobby.leave(c)
	c.inputs.close()
	c.artifacts.close()
}

// refuseSilence keeps no record and logs nothing: a check that the server is up connects, and says nothing.
func (c *call) refuseSilence(reason error) {
	if !errors.Is(reason, protocol.ErrCut) {
		c.refuse(reason)
		c.deliver()
	}
}

func (c *call) refuse(reason error) {
	reason = cmp.Or(context.Cause(c.ctx), reason) // all else follows from the call's end
	refused, hasClass := errors.AsType[refusal](reason)
	_, hasFix := errors.AsType[*verdict.Error](reason)
	switch {
	case hasClass:
		c.machine.Refuse(c.record, refused.class, refused.error)
	case hasFix:
		c.machine.Refuse(c.record, verdict.MalformedRequest, reason)
	case errors.Is(reason, errHungUp), errors.Is(reason, protocol.ErrCut), errors.Is(reason, context.Canceled):
		c.machine.Keep(c.record) // it stands as cancelled
	default:
		c.machine.Refuse(c.record, verdict.MalformedRequest,
			verdict.BadUsage("cannot read the request: "+reason.Error(), "send it with `sandvet run --socket`"))
	}
}

// launch returns an error only for a refusal that is not yet in the record.
func (c *call) launch(request protocol.Request, launching func() bool) error {
	job := run.Job{Task: run.Task{
		Class: request.Class, Tool: request.Tool, Command: request.Command,
		Stdin: c.stdin(), Stdout: c.output(protocol.Stdout), Stderr: c.output(protocol.Stderr),
	}}
	if request.Inputs {
		job.In = c.readInputs
	}
	if request.Artifacts {
		job.Out = filetree.ToTar(c.artifacts)
	}
	if !c.machine.Accepts(c.keeper.profile(), job, c.record) {
		return nil
	}
	if err := c.takeData(request); err != nil {
		return err
	}
	c.lobby.leave(c)
	c.converse()

	began := time.Now()
	read, leave, err := c.queue.await(c.ctx, request.Class)
	if err != nil {
		return err
	}
	defer leave()
	if !launching() {
		return errDraining
	} else if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if request.Artifacts {
		if err := c.makeRoom(); err != nil {
			return err
		}
	}
	if time.Since(began) > time.Second {
		c.lookAtHost() // what it saw of the host is no longer fresh
	}
	job.Admitted = func(int64) error { return c.sayAdmitted() }
	job.Gone = func() {
		leave()
		c.lobby.enter(c)
	}
	c.machine.Run(c.ctx, read, job, c.record)
	return nil
}

// readInputs allows for an archive that a program put together, and whose entries may have no time, or a mode that
// would hide them from the task.
func (c *call) readInputs(put filetree.Sink) error {
	defer c.inputs.close()
	return filetree.FromTar(bufio.NewReaderSize(c.inputs.reader(), protocol.LargestFrame))(
		func(entry filetree.Entry, content io.Reader) error {
			entry.Mode |= map[fs.FileMode]fs.FileMode{0: 0o400, fs.ModeDir: 0o500}[entry.Type]
			if entry.Modified.Equal(time.Unix(0, 0)) {
				entry.Modified = c.record.Started
			}
			return put(entry, content)
		})
}

func (c *call) takeData(request protocol.Request) (err error) {
	if request.Artifacts {
		if err = c.artifacts.open(); err != nil {
			return err
		}
	}
	if request.Inputs {
		if err = c.inputs.open(); err == nil {
			_, err = io.Copy(c.inputs, protocol.Stream(c.arrival(), protocol.Inputs))
		}
	}
	return err
}

// sayAdmitted comes before the launch, so that a client which loses the server knows whether its task may have run.
func (c *call) sayAdmitted() error {
	data, _ := json.Marshal(c.record) // plain data
	ctx, cancel := context.WithTimeout(c.ctx, longestStall)
	defer cancel()
	_, err := bounded.Call(ctx, func() (any, error) {
		return nil, c.sender.SendAll(protocol.Admitted, bytes.NewReader(data))
	})
	if err != nil {
		return verdict.BadUsage("the client has stopped listening", "ask again")
	}
	return nil
}

// deliver has nobody to complain to. The record says what the archive should hold, and the state folder has it too.
func (c *call) deliver() {
	c.inputs.close()
	c.lastWords()
	if c.artifacts.file.Load() != nil {
		archive := c.artifacts.reader()
		if c.artifacts.size.Load() == 0 {
			archive = bytes.NewReader(make([]byte, 1024)) // two empty blocks are an archive with nothing in it
		}
		_, _ = io.Copy(c.output(protocol.Artifacts), archive)
		_ = c.sender.Send(protocol.Artifacts, nil)
	}
	data, _ := json.Marshal(c.record) // plain data
	_ = c.sender.SendAll(protocol.Ended, bytes.NewReader(data))
}

func (c *call) logEnd() {
	record := c.record
	line := fmt.Sprintf("%s: uid %d", record.ID, record.Caller.UID)
	if record.Denial != nil {
		c.Log(fmt.Sprintf("%s: %s", line, record.Denial))
	} else {
		c.Log(fmt.Sprintf("%s, class %s: %s, status %d", line, record.Class, record.Cause, record.Status()))
	}
}
