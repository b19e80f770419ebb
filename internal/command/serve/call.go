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

// call is one connection, which carries one request. Calls share nothing but the server's limits.
type call struct {
	*server
	*conn
	machine run.Machine
	record  *run.Record
	// inputs and artifacts are opened only if the request has them.
	inputs, artifacts *spoolFile
}

// handle serves one connection: it reads the request, runs or refuses the task, and sends the result.
func (s *server) handle(socket *net.UnixConn) {
	defer socket.Close()
	peer, err := sys.PeerOf(socket)
	if err != nil {
		s.Log("cannot tell who is calling: " + err.Error())
		return
	}
	c := &call{server: s, conn: newConn(s.Stop, socket), record: run.NewRecord()}
	c.inputs, c.artifacts = &spoolFile{spool: s.spool, makeRoom: c.makeRoom}, &spoolFile{spool: s.spool}
	defer c.close()
	c.record.Caller = &run.Caller{UID: peer.UID, GID: peer.GID, PID: peer.PID}
	s.idle.add(c)

	// A drain refuses each request whose task has not been launched, since the client can safely send it again.
	stopRefusingOnDrain := context.AfterFunc(s.Drain, func() { c.cancel(errDraining) })
	defer stopRefusingOnDrain()
	request, err := protocol.ReadRequest(c.requestReader())
	if err != nil && !c.hasSentData {
		c.refuseEmptyRequest(err)
		return
	}
	c.refreshMachine()
	if err == nil {
		err = c.launch(request, stopRefusingOnDrain)
	}
	if err != nil {
		c.refuse(err)
	}
	s.idle.add(c)
	c.sendResult()
	c.logOutcome()
}

// refreshMachine reads the current state of the host, which the launch is checked against.
func (c *call) refreshMachine() {
	c.machine = c.Machine()
	c.machine.MayKeep = c.refusalRecords.allow
}

// close cancels the call and frees its files.
func (c *call) close() {
	c.cancel(nil)
	c.idle.remove(c)
	c.inputs.close()
	c.artifacts.close()
}

// refuseEmptyRequest answers a client that sent nothing, unless it has hung up. It stores no record and logs nothing,
// because a health check connects and sends nothing.
func (c *call) refuseEmptyRequest(reason error) {
	if !errors.Is(reason, protocol.ErrCut) {
		c.refuse(reason)
		c.sendResult()
	}
}

// refuse puts in the call's record why no task was launched, and stores the record.
func (c *call) refuse(reason error) {
	reason = cmp.Or(context.Cause(c.ctx), reason) // if the call was cancelled, that caused any other error
	refused, hasClass := errors.AsType[refusal](reason)
	_, hasFix := errors.AsType[*verdict.Error](reason)
	switch {
	case hasClass:
		c.machine.Refuse(c.record, refused.class, refused.error)
	case hasFix:
		c.machine.Refuse(c.record, verdict.MalformedRequest, reason)
	case errors.Is(reason, errHungUp), errors.Is(reason, protocol.ErrCut), errors.Is(reason, context.Canceled):
		c.machine.Keep(c.record) // a new record already says "cancelled"
	default:
		c.machine.Refuse(c.record, verdict.MalformedRequest,
			verdict.BadUsage("cannot read the request: "+reason.Error(), "send it with `sandvet run --socket`"))
	}
}

// launch receives the request's inputs, waits for a free slot, and runs the task. It returns an error only for a
// refusal that is not yet in the record.
func (c *call) launch(request protocol.Request, stopRefusingOnDrain func() bool) error {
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
	if !c.machine.Accepts(c.reverifier.profile(), job, c.record) {
		return nil
	}
	if err := c.spoolFiles(request); err != nil {
		return err
	}
	c.idle.remove(c)
	c.readFrames()

	began := time.Now()
	current, releaseSlot, err := c.queue.await(c.ctx, request.Class)
	if err != nil {
		return err
	}
	defer releaseSlot()
	if isBeforeDrain := stopRefusingOnDrain(); !isBeforeDrain {
		return errDraining
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if request.Artifacts {
		if err := c.makeRoom(); err != nil {
			return err
		}
	}
	if time.Since(began) > time.Second {
		c.refreshMachine() // the host may have changed during the wait
	}
	job.Admitted = func(int64) error { return c.sendAdmitted() }
	job.Gone = func() {
		releaseSlot()
		c.idle.add(c)
	}
	c.machine.Run(c.ctx, current, job, c.record)
	return nil
}

// readInputs passes each entry of the spooled archive to put. An archive that a program built may have entries with no
// time, or with a mode that hides them from the task, so it repairs both.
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

// spoolFiles opens the spool files that the request needs, and copies the client's inputs into one.
func (c *call) spoolFiles(request protocol.Request) error {
	if request.Artifacts {
		if err := c.artifacts.open(); err != nil {
			return err
		}
	}
	if !request.Inputs {
		return nil
	}
	if err := c.inputs.open(); err != nil {
		return err
	}
	_, err := io.Copy(c.inputs, protocol.Stream(c.requestReader(), protocol.Inputs))
	return err
}

// sendAdmitted sends the record to the client just before the launch. A client that then loses the server knows that
// its task may have run.
func (c *call) sendAdmitted() error {
	data, _ := json.Marshal(c.record) // plain data
	ctx, cancel := context.WithTimeout(c.ctx, stallTimeout)
	defer cancel()
	_, err := bounded.Call(ctx, func() (any, error) {
		return nil, c.sender.SendAll(protocol.Admitted, bytes.NewReader(data))
	})
	if err != nil {
		return verdict.BadUsage("the client has stopped listening", "ask again")
	}
	return nil
}

// sendResult sends the artifacts and then the final record. It ignores write errors, since there is nobody to tell: the
// record lists what the archive should hold, and the state folder has a copy of the record.
func (c *call) sendResult() {
	c.inputs.close()
	c.setWriteDeadline()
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

// logOutcome logs one line that says who called and how the call ended.
func (c *call) logOutcome() {
	record := c.record
	line := fmt.Sprintf("%s: uid %d", record.ID, record.Caller.UID)
	if record.Denial != nil {
		c.Log(fmt.Sprintf("%s: %s", line, record.Denial))
	} else {
		c.Log(fmt.Sprintf("%s, class %s: %s, status %d", line, record.Class, record.Cause, record.Status()))
	}
}
