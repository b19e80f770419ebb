package run

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// longestSilence is how long a server may go without its pulse.
const longestSilence = 12 * protocol.Pulse

// ServerUID is who must be listening. Only tests, which may have no root, change it.
var ServerUID uint32

// client is one request to a server. It reads and writes the request's paths itself, with its own rights.
type client struct {
	Request
	socket  *net.UnixConn
	sender  *protocol.Sender
	record  *Record
	file    *recordFile
	folders *folders

	// unsent has the reason if the inputs could not be read, and noStdin if standard input could not.
	unsent, noStdin chan error
	wantsStdin      chan struct{}
	// partial holds a record until its stream ends, and unread the outputs that take no more.
	partial  map[protocol.Kind][]byte
	unread   map[protocol.Kind]bool
	admitted bool
	// lost is what went wrong here after the task had started.
	lost error
	// written has the name of each entry that came back, and was stored.
	written map[document.FileName]bool
}

func callServer(ctx context.Context, request Request, record *Record, file *recordFile) {
	defer interrupt.Hold()()
	files := foldersOf(request)
	err := checkCommand(request.Command)
	if err == nil {
		err = files.open(ctx, request)
	}
	if err != nil {
		record.refuseFor(verdict.MalformedRequest, err)
		return
	}
	defer files.finish(ctx, record)
	socket, err := connect(ctx, request.Socket)
	if err != nil {
		record.refuseFor(verdict.HostUnhealthy, err)
		return
	}
	defer socket.Close()
	unmake := noteMissing(request.Out)
	if err := prepareOut(request.Out); err != nil {
		record.refuseFor(verdict.MalformedRequest, err)
	} else {
		c := &client{
			Request: request, socket: socket, sender: &protocol.Sender{To: socket}, record: record, file: file,
			folders: files, unsent: make(chan error, 1), noStdin: make(chan error, 1),
			wantsStdin: make(chan struct{}, 1), written: map[document.FileName]bool{},
			partial: map[protocol.Kind][]byte{}, unread: map[protocol.Kind]bool{},
		}
		c.call(ctx)
	}
	if record.Cause == supervisor.Refused {
		unmake()
	}
}

// connect sends nothing to a listener that is not root's: anybody else could answer that the task was sandboxed.
func connect(ctx context.Context, path string) (*net.UnixConn, error) {
	connection, err := (&net.Dialer{Timeout: longestSilence}).DialContext(ctx, "unix", path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, verdict.HostCannot("this user may not use the socket "+path,
			"add the user to the group that `sandvet serve` was given, and start its session or service again")
	} else if err != nil {
		return nil, verdict.HostCannot("no server answers: "+err.Error(), "start `sandvet serve`, or correct the path")
	}
	socket := connection.(*net.UnixConn)
	if peer, err := sys.PeerOf(socket); err != nil || peer.UID != ServerUID {
		socket.Close()
		return nil, verdict.HostCannot("what listens on "+path+" is not root's",
			"give the path that `sudo sandvet serve` was given")
	}
	return socket, nil
}

func (c *client) call(ctx context.Context) {
	// Closing our half ends the task, and leaves the way open for its record.
	defer context.AfterFunc(ctx, func() { _ = c.socket.CloseWrite() })()
	defer close(c.wantsStdin)
	go c.speak()

	err := c.listen(ctx)
	switch {
	case len(c.unsent) > 0 && !c.admitted:
		c.record.refuseFor(verdict.MalformedRequest, <-c.unsent)
	case err != nil && ctx.Err() != nil:
		c.record.Finished = now()
	case err != nil && c.admitted:
		c.record.Finished = now()
		c.record.Error = fmt.Sprintf("the server was lost, and the task with it: %v; see the server's log", err)
	case err != nil:
		c.record.refuseFor(verdict.HostUnhealthy, verdict.HostCannot(
			"the server was lost before it launched the task: "+err.Error(), "see its log, and ask again"))
	default:
		c.noteLosses(ctx)
	}
}

// noteLosses adds to the server's record what only this side knows.
func (c *client) noteLosses(ctx context.Context) {
	record := c.record
	if c.folders.out != nil {
		isMissing := func(name document.FileName) bool { return !c.written[name] }
		count := func() int { return len(record.Artifacts) + len(record.Links) + len(record.Folders) }
		listed := count()
		record.Artifacts = slices.DeleteFunc(record.Artifacts,
			func(artifact supervisor.Artifact) bool { return isMissing(artifact.Path) })
		record.Links = slices.DeleteFunc(record.Links, isMissing)
		record.Folders = slices.DeleteFunc(record.Folders, isMissing)
		if count() < listed {
			c.lost = cmp.Or(c.lost, errors.New("not every artifact was collected: the server gave up sending them"))
		}
	}
	if len(c.noStdin) > 0 {
		c.lost = <-c.noStdin
	}
	if c.lost != nil {
		c.record.Error = cmp.Or(c.record.Error, c.lost.Error())
	}
	if ctx.Err() != nil && c.record.Cause == supervisor.Exited {
		c.record.Cause = supervisor.Cancelled // its output may have been cut short
	}
}

// speak leaves the socket's errors to listen: a server that has refused stops reading, and has said why.
func (c *client) speak() {
	request, _ := json.Marshal(protocol.Request{ // plain data
		Schema: protocol.Schema, Class: c.Class, Tool: c.Tool, Command: c.Command,
		Inputs: c.folders.in != nil, Artifacts: c.folders.out != nil,
	})
	if err := c.sender.SendAll(protocol.Asking, bytes.NewReader(request)); err != nil {
		return
	}
	if err := c.sendInputs(); err != nil {
		if _, isSockets := errors.AsType[*net.OpError](err); !isSockets {
			c.unsent <- supervisor.CannotCopyInputs(err)
		}
		_ = c.socket.CloseWrite()
		return
	}
	buffer := make([]byte, protocol.LargestFrame)
	for range c.wantsStdin {
		n, err := 0, io.EOF
		if c.Stdin != nil {
			n, err = io.ReadAtLeast(c.Stdin, buffer, 1)
		}
		// An empty frame would tell the task that it has had all of its input.
		if err != nil && !supervisor.EndsInput(err) {
			c.noStdin <- supervisor.CannotReadInput(err)
			_ = c.socket.CloseWrite()
			return
		}
		if err := c.sender.Send(protocol.Stdin, buffer[:n]); err != nil {
			return
		}
	}
}

func (c *client) sendInputs() error {
	if c.folders.in == nil {
		return nil
	}
	if err := filetree.ToTar(c.sender.Writer(protocol.Inputs))(c.folders.in); err != nil {
		return err
	}
	return c.sender.Send(protocol.Inputs, nil)
}
