package serve

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/poll"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// served is a server on the fake engine.
type served struct {
	*onfake.Project
	Options
	t           *testing.T
	reload      chan struct{}
	drain, stop context.CancelFunc
	stopped     chan struct{}
	// started gets a value as each `hold` starts, and release ends one.
	started, release chan struct{}

	mutex sync.Mutex
	log   []string
}

func setFor[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

func newServer(t *testing.T, settings ...string) *served {
	folder := testkit.Must(os.MkdirTemp("", "sandvet-")) // a test's own is too long for a socket
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(folder)) })
	setFor(t, &run.ServerUID, uint32(os.Geteuid()))
	s := &served{
		Project: onfake.New(t, settings...), t: t, reload: make(chan struct{}), stopped: make(chan struct{}),
		started: make(chan struct{}, 100), release: make(chan struct{}),
	}
	s.Engine.Program = s.play
	testkit.Check(os.Chmod(".", 0o755)) // whatever the umask, since the server trusts no other
	s.Options = Options{
		Socket: filepath.Join(folder, "socket"), Group: strconv.Itoa(os.Getegid()), Verify: s.Project.Options(),
		Bounds: Bounds{Tasks: 1, Queue: 400, Wait: time.Minute, RequestSize: spec.MiB, Spool: 2 * spec.MiB},
		Machine: func() run.Machine {
			return run.Machine{Engine: fake.Name, NewLauncher: s.Engine.Launcher, Host: s.Host}
		},
		Log: func(line string) {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			s.log = append(s.log, line)
		},
	}
	return s
}

// play is the few programs that the fake's image has.
func (s *served) play(ctx context.Context, p *fake.Process) int {
	switch p.Args[0] {
	case "cat":
		testkit.Must(io.Copy(p.Stdout, p.Stdin))
		fmt.Fprint(p.Stderr, "said")
		return 7
	case "yes":
		for ctx.Err() == nil {
			if _, err := p.Stdout.Write([]byte("y\n")); err != nil {
				return 141
			}
		}
	case "hold":
		s.started <- struct{}{}
		select {
		case <-s.release:
		case <-ctx.Done():
		}
	case "write":
		size := testkit.Must(strconv.Atoi(p.Args[2]))
		testkit.Check(os.WriteFile(p.HostPath("/workspace/"+p.Args[1]), make([]byte, size), 0o600))
	case "change":
		testkit.Check(os.Remove(p.HostPath("/workspace/a")))
		testkit.Check(os.Chmod(p.HostPath("/workspace/folder/b"), os.ModeSetuid|0o777))
		testkit.Check(os.Mkdir(p.HostPath("/workspace/empty"), 0o700))
	}
	return 0
}

func (s *served) start() *served {
	signals := Signals{Reload: s.reload}
	signals.Stop, s.stop = context.WithCancel(context.Background())
	signals.Drain, s.drain = context.WithCancel(signals.Stop)
	go func() {
		defer close(s.stopped)
		assert.Check(s.t, Run(s.Options, signals))
	}()
	s.t.Cleanup(func() {
		s.stop()
		<-s.stopped
	})
	s.awaitLog("listening", 1)
	return s
}

func (s *served) await(what string, done func() bool) {
	s.t.Helper()
	poll.WaitOn(s.t, func(poll.LogT) poll.Result {
		if done() {
			return poll.Success()
		}
		return poll.Continue("waiting for %s, with the log:\n%s", what, s.logged())
	}, poll.WithTimeout(2*time.Minute), poll.WithDelay(time.Millisecond))
}

func (s *served) logged() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return strings.Join(s.log, "\n")
}

func (s *served) awaitLog(text string, times int) {
	s.t.Helper()
	s.await(text, func() bool { return strings.Count(s.logged(), text) >= times })
}

func task(command ...string) run.Request {
	return run.Request{Task: run.Task{Class: "task", Command: command}}
}

func (s *served) call(request run.Request) *run.Record {
	request.Socket = s.Socket
	return run.Run(s.t.Context(), request)
}

func (s *served) callLater(request run.Request) <-chan *run.Record {
	ended := make(chan *run.Record, 1)
	go func() { ended <- s.call(request) }()
	return ended
}

func (s *served) requireLaunches() {
	s.t.Helper()
	record := s.call(task("true"))
	assert.Assert(s.t, record.Status() == 0, "%+v: %v", record, record.Denial)
}

func requireRefusal(t *testing.T, record *run.Record, class verdict.Denial, text string) {
	t.Helper()
	assert.Assert(t, record.Status() == run.RefusedStatus, "%+v", record)
	assert.Check(t, is.Equal(record.Denial.Class, class), record.Denial)
	assert.Check(t, is.Contains(record.Denial.String(), text))
}

// raw is a client that says whatever a test wants.
type raw struct {
	net.Conn
	*protocol.Sender
}

func (s *served) dial() raw {
	socket := testkit.Must(net.Dial("unix", s.Socket))
	testkit.Check(socket.SetDeadline(time.Now().Add(2 * time.Minute)))
	s.t.Cleanup(func() { socket.Close() })
	return raw{socket, &protocol.Sender{To: socket}}
}

// ask sends a request for the class, with these fields.
func (r raw) ask(fields string) raw {
	testkit.Check(r.SendAll(protocol.Asking,
		strings.NewReader(`{"schema": "sandvet.request/v1", "class": "task", `+fields+`}`)))
	return r
}

func (r raw) record() (record *run.Record) {
	for data := []byte{}; ; {
		if frame := testkit.Must(protocol.Receive(r)); frame.Kind == protocol.Ended {
			data = append(data, frame.Data...)
			if len(frame.Data) == 0 {
				testkit.Check(json.Unmarshal(data, &record))
				return record
			}
		}
	}
}

func archiveOf(headers ...tar.Header) io.Reader {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, header := range headers {
		testkit.Check(archive.WriteHeader(&header))
	}
	testkit.Check(archive.Close())
	return &data
}
