package run

import (
	"archive/tar"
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

	"github.com/sandvet/sandvet/internal/command/protocol"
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
	socket *net.UnixConn
	sender *protocol.Sender
	record *Record
	file   *recordFile

	// unsent has the reason if the inputs could not be read.
	unsent     chan error
	wantsStdin chan struct{}
	// partial holds a record until its stream ends, and unread the outputs that take no more.
	partial  map[protocol.Kind][]byte
	unread   map[protocol.Kind]bool
	admitted bool
	// lost is what went wrong here after the task had started.
	lost error
	// written counts the entries that are in --out, and files those of them that are artifacts.
	written, files int
}

func callServer(ctx context.Context, request Request, record *Record, file *recordFile) {
	if err := checkFolders(request); err != nil {
		record.refuseFor(verdict.MalformedRequest, err)
		return
	}
	socket, err := connect(ctx, request.Socket)
	if err != nil {
		record.refuseFor(verdict.HostUnhealthy, err)
		return
	}
	defer socket.Close()
	defer interrupt.Hold()()
	unmake := noteMissing(request.Out)
	if err := prepareOut(request.Out); err != nil {
		record.refuseFor(verdict.MalformedRequest, err)
	} else {
		c := &client{
			Request: request, socket: socket, sender: &protocol.Sender{To: socket}, record: record, file: file,
			unsent: make(chan error, 1), wantsStdin: make(chan struct{}, 1),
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
	if record := c.record; c.Out != "" && c.written < len(record.Artifacts)+len(record.Folders) {
		c.lost = cmp.Or(c.lost, errors.New("not every artifact was collected: the server gave up sending them"))
		record.Artifacts = record.Artifacts[:min(c.files, len(record.Artifacts))]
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
		Inputs: c.In != "", Artifacts: c.Out != "",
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
		n := 0
		if c.Stdin != nil {
			n, _ = io.ReadAtLeast(c.Stdin, buffer, 1) // any error is the end of it, as it is without a server
		}
		if err := c.sender.Send(protocol.Stdin, buffer[:n]); err != nil {
			return
		}
	}
}

func (c *client) sendInputs() error {
	if c.In == "" {
		return nil
	}
	buffered := bufio.NewWriterSize(c.sender.Writer(protocol.Inputs), protocol.LargestFrame)
	archive := tar.NewWriter(buffered)
	if err := filetree.FromFolder(c.In)(filetree.ToTar(archive)); err != nil {
		return err
	}
	return cmp.Or(archive.Close(), buffered.Flush(), c.sender.Send(protocol.Inputs, nil))
}
