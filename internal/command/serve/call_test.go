package serve

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/protocol"
	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestStreamsAndStatusPassThrough(t *testing.T) {
	s := newServer(t).start()
	var stdout, stderr strings.Builder
	request, input := task("cat", "never-print-me"), strings.Repeat("0123456789", 10_000)
	request.Stdin, request.Stdout, request.Stderr, request.Record = strings.NewReader(input), &stdout, &stderr, "record"
	record := s.call(request)
	assert.Check(t, record.Status() == 7 && stdout.String() == input && stderr.String() == "said", "%+v", record)
	assert.Check(t, is.DeepEqual(record.Caller,
		&run.Caller{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), PID: int32(os.Getpid())}))
	assert.Check(t, is.Equal(s.Read("record"), s.Read("state/records/"+record.ID+".json")))
	s.awaitLog(record.ID, 1)
	assert.Check(t, !strings.Contains(s.logged(), "never-print-me"))
	assert.Check(t, is.Equal(testkit.Must(os.Stat(s.Socket)).Mode(), fs.ModeSocket|0o660))
}

func TestOutputThatCannotBeWritten(t *testing.T) {
	s := newServer(t, "limits: {output: 64MiB, fileSize: 4KiB, artifacts: 3}").start()
	for failure, status := range map[error]int{syscall.EPIPE: 141, syscall.ENOSPC: 137} {
		request := task("yes")
		request.Stdout = writerFunc(func([]byte) (int, error) { return 0, failure })
		record := s.call(request)
		assert.Check(t, record.Cause == supervisor.Exited && record.Status() == status, "%+v", record)
	}
}

func TestTheWholeChangeComesBack(t *testing.T) {
	s := newServer(t).start()
	for _, name := range []string{"in/a", "in/folder/b", "in/kept"} {
		s.Write(name, name)
		assert.NilError(t, os.Chmod(name, 0o644))
	}
	assert.NilError(t, os.Symlink("kept", "in/link"))
	request := task("change")
	request.In, request.Out = "in", "out"
	record := s.call(request)
	record.Touched = nil
	assert.Check(t, is.DeepEqual(record.Collected, supervisor.Collected{
		Artifacts: []supervisor.Artifact{
			{Path: "folder/b", Size: 11, Digest: spec.DigestOf([]byte("in/folder/b")), Executable: true},
		},
		Deleted: []document.FileName{"a"}, Folders: []document.FileName{"empty"},
	}))
	assert.Check(t, is.Equal(testkit.Must(os.Stat("out/folder/b")).Mode(), fs.FileMode(0o755)))
	assert.Check(t, testkit.Must(os.Stat("out/empty")).IsDir() && s.Read("out/folder/b") == "in/folder/b")
}

func TestARefusalReadsNoInputAndLeavesNoFolder(t *testing.T) {
	s := newServer(t).start()
	large := strings.Repeat("x", 2<<20)
	s.Write("large/file", large)
	s.Write("odd/file", "")
	assert.NilError(t, syscall.Mkfifo("odd/fifo", 0o600))
	for text, test := range map[string]struct {
		class verdict.Denial
		spoil func(*run.Request)
	}{
		`no class "other"`:      {verdict.UnknownClass, func(r *run.Request) { r.Class, r.In = "other", "large" }},
		"declares no tools":     {verdict.MalformedRequest, func(r *run.Request) { r.Tool = new("") }},
		"1MiB, which is the":    {verdict.MalformedRequest, func(r *run.Request) { r.In = "large" }},
		"not a regular file":    {verdict.MalformedRequest, func(r *run.Request) { r.In = "odd" }},
		"command is over 1MiB":  {verdict.MalformedRequest, func(r *run.Request) { r.Command[0] = large }},
		"--in is not a folder":  {verdict.MalformedRequest, func(r *run.Request) { r.In = "nowhere" }},
		"cannot write --record": {verdict.MalformedRequest, func(r *run.Request) { r.Record = "nowhere/x" }},
	} {
		request, input := task("cat"), strings.NewReader("input")
		request.Stdin, request.Out = iotest.OneByteReader(input), "new/out"
		test.spoil(&request)
		requireRefusal(t, s.call(request), test.class, text)
		_, err := os.Stat("new")
		assert.Check(t, os.IsNotExist(err) && input.Len() == len("input"), text)
	}
}

func TestAClientTakesNobodyElseForTheServer(t *testing.T) {
	s := newServer(t)
	requireRefusal(t, s.call(task("true")), verdict.HostUnhealthy, "no server answers")
	s.start()
	run.ServerUID++
	requireRefusal(t, s.call(task("true")), verdict.HostUnhealthy, "is not root's")
}

func TestALostServerIsNeverASuccess(t *testing.T) {
	s := newServer(t)
	listener := testkit.Must(net.Listen("unix", s.Socket))
	defer listener.Close()
	request := task("true")
	request.Out = "out"
	// The last lists an artifact that was never sent.
	for said, status := range map[protocol.Kind]int{
		protocol.Alive: run.RefusedStatus, protocol.Admitted: 137, protocol.Ended: 137,
	} {
		ended := s.callLater(request)
		socket := testkit.Must(listener.Accept())
		assert.NilError(t, (&protocol.Sender{To: socket}).SendAll(said,
			strings.NewReader(`{"schema": "sandvet.record/v1", "cause": "exited", "artifacts": [{"path": "a"}]}`)))
		socket.Close()
		assert.Check(t, is.Equal((<-ended).Status(), status))
	}
}

func TestARequestCanChooseNothingElse(t *testing.T) {
	s := newServer(t).start()
	for _, field := range []string{"profile", "state", "in", "out", "record", "caller", "env"} {
		record := s.dial().ask(`"command": ["true"], "` + field + `": "never-print-me"`).record()
		requireRefusal(t, record, verdict.MalformedRequest, "has a field that")
	}
	requireRefusal(t, s.dial().ask(`"schema": "sandvet.request/v2"`).record(), verdict.MalformedRequest,
		"is not sandvet.request/v1")

	outside := t.TempDir()
	s.Write(outside+"/canary", "intact")
	up := tar.Header{Typeflag: tar.TypeSymlink, Name: "up", Linkname: outside}
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside + "/canary"}
	for text, headers := range map[string][]tar.Header{
		`"../new" leads out`:             {{Name: "../new"}},
		`/new" leads out`:                {{Name: outside + "/new"}},
		"does not come after its folder": {up, {Name: "up/new"}},
		"over 128 folders deep":          {{Name: strings.Repeat("a/", 129) + "a"}},
		"file exists":                    {link, {Name: "link"}},
		`"hard" is not a regular file`:   {{Typeflag: tar.TypeLink, Name: "hard", Linkname: outside + "/canary"}},
		`"null" is not a regular file`:   {{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}},
		"over 4096 bytes":                {{Name: strings.Repeat("a/", 3000) + "a"}},
	} {
		client := s.dial().ask(`"command": ["hold"], "inputs": true`)
		assert.NilError(t, client.SendAll(protocol.Inputs, archiveOf(headers...)))
		requireRefusal(t, client.record(), verdict.MalformedRequest, text)
	}
	assert.Check(t, is.Len(testkit.Must(filepath.Glob(outside+"/*")), 1))
	assert.Check(t, s.Read(outside+"/canary") == "intact" && len(s.started) == 0)
	assert.Check(t, !strings.Contains(s.logged(), "never-print-me"))
}

// The server has room for one task, and no queue.
func TestNoClientHoldsUpAnother(t *testing.T) {
	setFor(t, &maxIdleConns, 8)
	setFor(t, &closeGrace, time.Millisecond)
	s := newServer(t, "limits: {output: 128KiB, fileSize: 2MiB, artifacts: 3}")
	s.Queue = 0
	s.start().awaitLog("task: admitted", 1)

	testkit.Must(s.dial().Write([]byte{'Q', 0, 0}))
	assert.NilError(t, s.dial().ask(`"command": ["true"], "inputs": true`).Send(protocol.Inputs, []byte("half")))
	rubbish := s.dial()
	testkit.Must(rubbish.Write([]byte("GET / HTTP/1.1\r\n\r\n")))
	requireRefusal(t, rubbish.record(), verdict.MalformedRequest, "cannot read the request")
	s.requireLaunches()

	// This one takes nothing of a result that is far larger than the socket's buffer.
	deaf := s.dial().ask(`"command": ["write", "large", "2000000"], "artifacts": true`)
	s.await("its artifacts to start", func() bool {
		return testkit.Must(protocol.Receive(deaf)).Kind == protocol.Artifacts
	})
	s.requireLaunches()

	for range 3 * maxIdleConns {
		s.dial()
	}
	s.awaitLog("this one was idle longest", 2)
	s.requireLaunches()
}

func TestAStalledRequestIsGivenUpOn(t *testing.T) {
	setFor(t, &stallTimeout, 10*time.Millisecond)
	s := newServer(t).start()
	requireRefusal(t, s.dial().record(), verdict.MalformedRequest, "the request stalled")
}

func TestATaskEndsWithItsClient(t *testing.T) {
	s := newServer(t).start()
	for name, leave := range map[string]func(raw){
		"gone":    func(client raw) { client.Close() },
		"rubbish": func(client raw) { testkit.Check(client.Send('?', nil)) },
	} {
		before := strings.Count(s.logged(), "cancelled, status 137")
		client := s.dial().ask(`"command": ["hold"]`)
		<-s.started
		leave(client)
		s.awaitLog("cancelled, status 137", before+1)
		assert.Check(t, is.Len(testkit.Must(os.ReadDir("state/runs")), 0), name)
	}

	uploading := s.dial().ask(`"command": ["true"], "inputs": true`)
	assert.NilError(t, uploading.Conn.(*net.UnixConn).CloseWrite())
	assert.Check(t, is.Equal(uploading.record().Cause, supervisor.Cancelled))

	// One that is interrupted still gets its record, even if the task has read none of an endless input.
	ctx, cancel := context.WithCancel(t.Context())
	request := task("hold")
	request.Socket, request.Stdin = s.Socket, readerFunc(func(data []byte) (int, error) { return len(data), nil })
	go func() {
		<-s.started
		cancel()
	}()
	record := run.Run(ctx, request)
	assert.Check(t, record.Cause == supervisor.Cancelled && record.Cleanup == "complete", "%+v", record)
}

func TestARefusalNamesItsBound(t *testing.T) {
	t.Run("queue and drain", func(t *testing.T) {
		s := newServer(t)
		s.Queue = 1
		running := s.start().callLater(task("hold"))
		<-s.started
		// Whichever of the two comes second is refused.
		ended := make(chan *run.Record)
		for range 2 {
			go func() { ended <- s.call(task("true")) }()
		}
		requireRefusal(t, <-ended, verdict.Busy, "--queue is 1, and its --tasks 1")

		s.drain()
		requireRefusal(t, <-ended, verdict.Busy, "the server is stopping")
		s.awaitLog("draining", 1)
		requireRefusal(t, s.call(task("true")), verdict.HostUnhealthy, "no server answers")
		s.release <- struct{}{}
		assert.Check(t, is.Equal((<-running).Status(), 0))
		<-s.stopped
		_, err := os.Stat(s.Socket)
		assert.Check(t, os.IsNotExist(err))
	})
	t.Run("wait and stop", func(t *testing.T) {
		s := newServer(t)
		s.Wait = 10 * time.Millisecond
		s.start().awaitLog("task: admitted", 1)
		running := s.callLater(task("hold"))
		<-s.started
		requireRefusal(t, s.call(task("true")), verdict.Busy, "10ms, which is the server's --wait")
		s.stop()
		assert.Check(t, is.Equal((<-running).Cause, supervisor.Cancelled))
	})
	t.Run("spool", func(t *testing.T) {
		s := newServer(t)
		s.Spool = s.RequestSize
		s.Write("in/file", strings.Repeat("x", 600<<10))
		request := task("true")
		request.In = "in"
		// What the stalled client has sent is more than the socket's buffer, so the server holds most of it.
		stalled := s.start().dial().ask(`"command": ["true"], "inputs": true`)
		testkit.Must(stalled.Writer(protocol.Inputs).Write(make([]byte, 1000<<10)))
		running := s.callLater(task("hold"))
		<-s.started
		ended := make(chan *run.Record)
		go func() { ended <- s.call(request) }()
		requireRefusal(t, stalled.record(), verdict.Busy, "--spool was full, and this one was idle longest")

		// There is room for only one of the two.
		go func() { ended <- s.call(request) }()
		requireRefusal(t, <-ended, verdict.Busy, "--spool")
		s.release <- struct{}{}
		assert.Check(t, (<-running).Status() == 0 && (<-ended).Status() == 0 && s.call(request).Status() == 0)
	})
}

func TestRefusalsCannotFillTheDisk(t *testing.T) {
	setFor(t, &maxPerHour, 2)
	s := newServer(t).start()
	for range 5 {
		requireRefusal(t, s.dial().ask(`"command": []`).record(), verdict.MalformedRequest, "there is no command")
	}
	s.requireLaunches()
	assert.Check(t, is.Len(testkit.Must(os.ReadDir("state/records")), 3))
}

func TestEachOfManyGetsItsOwnResult(t *testing.T) {
	s := newServer(t)
	s.Tasks = 8
	s.start()
	var callers sync.WaitGroup
	for i := range 300 {
		callers.Go(func() {
			request := task("write", fmt.Sprint("file", i), strconv.Itoa(i))
			request.Out, request.Stdout = fmt.Sprint("out", i), io.Discard
			record := s.call(request)
			assert.Check(t, record.Status() == 0 && len(testkit.Must(os.ReadDir(request.Out))) == 1 &&
				len(s.Read(fmt.Sprintf("out%d/file%[1]d", i))) == i, "%+v: %v", record, record.Denial)
		})
	}
	callers.Wait()
}

func TestAStalledLogHoldsNothing(t *testing.T) {
	s := newServer(t)
	stalled, write := make(chan struct{}), s.Log
	s.Log = func(line string) {
		write(line)
		<-stalled
	}
	s.start().requireLaunches()
	for range maxQueuedLines + 10 {
		client := s.dial().ask(`"command": []`)
		testkit.Must(io.Copy(io.Discard, client)) // until the server hangs up
		client.Close()
	}
	close(stalled)
	s.awaitLog("the log was not being read, and lost", 1)
}

func TestClientsCannotTakeTheDescriptorsOfATask(t *testing.T) {
	setFor(t, &closeGrace, 10*time.Millisecond)
	setFor(t, &descriptorLimit, func() int { return serverDescriptors + taskDescriptors + 4*callDescriptors })
	s := newServer(t).start()
	running := s.callLater(task("hold"))
	<-s.started
	first := s.dial()
	for range 10 {
		s.dial()
	}
	requireRefusal(t, first.record(), verdict.Busy, "short of file descriptors")
	s.release <- struct{}{}
	assert.Check(t, is.Equal((<-running).Status(), 0))
	s.requireLaunches()
}

func TestAnArgumentArrivesAsItIsOrIsRefused(t *testing.T) {
	s := newServer(t).start()
	requireRefusal(t, s.call(task("hold", "caf\xe9")), verdict.MalformedRequest, "word 2 of the command is not UTF-8")
	for _, word := range []string{"caf\xe9", `caf\udce9`, `a\u0000b`} {
		requireRefusal(t, s.dial().ask(`"command": ["hold", "`+word+`"]`).record(), verdict.MalformedRequest, "UTF-8")
	}
	assert.Check(t, is.Len(s.started, 0))
}

func TestInputThatFailsIsNotItsEnd(t *testing.T) {
	s := newServer(t).start()
	request := task("hold")
	request.Stdin = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(syscall.EIO))
	record := s.call(request)
	assert.Check(t, record.Status() == 137 && record.Cause == supervisor.Cancelled, "%+v", record)
	assert.Check(t, is.Contains(record.Error, "standard input could not be read: input/output error"))

	request = task("cat")
	request.Stdin = iotest.ErrReader(syscall.EBADF) // as under nohup
	assert.Check(t, is.Equal(s.call(request).Status(), 7))
}
