package docker

import (
	"context"
	"io"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/support/bounded"
)

// attach connects to the streams of a process, until the sandbox is destroyed.
func (s *sandbox) attach(
	ctx context.Context, connect func(context.Context) (client.HijackedResponse, error),
) (client.HijackedResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, local.CreateTimeout)
	defer cancel()
	// The client heeds no context once it has connected for this.
	attached, err := bounded.Call(ctx, func() (client.HijackedResponse, error) { return connect(ctx) })
	if err == nil {
		s.OnClose(attached.Close)
	}
	return attached, err
}

// endOfInput is Control-D. A terminal's input cannot be closed, and each of these ends only one read.
const endOfInput = "\x04\x04\x04\x04"

// relay passes the task's streams on until its output ends.
func (s *sandbox) relay(task client.HijackedResponse, isTerminal bool) {
	go func() {
		_, _ = io.Copy(task.Conn, s.Streams.Stdin) // a task need not read its input
		if isTerminal {
			_, _ = io.WriteString(task.Conn, endOfInput)
		} else {
			_ = task.CloseWrite()
		}
	}()
	// The supervisor counts what arrives.
	if isTerminal {
		_, _ = io.Copy(io.MultiWriter(s.Streams.Stdout, s.Streams.Stderr), task.Reader) // it has one stream for both
	} else {
		_, _ = stdcopy.StdCopy(s.Streams.Stdout, s.Streams.Stderr, task.Reader)
	}
}

// startByExec starts the task beside the gate, as `docker exec` would.
func (s *sandbox) startByExec(ctx context.Context) (foreign.Relay, error) {
	daemon := s.launcher.daemon
	var id string
	attached, err := s.attach(ctx, func(ctx context.Context) (client.HijackedResponse, error) {
		made, err := daemon.ExecCreate(ctx, s.id, client.ExecCreateOptions{
			Cmd: s.Task.Args, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		})
		if err != nil {
			return client.HijackedResponse{}, err
		}
		id = made.ID
		answer, err := daemon.ExecAttach(ctx, id, client.ExecAttachOptions{})
		return answer.HijackedResponse, err
	})
	if err != nil {
		return nil, err
	}
	return func() int {
		s.relay(attached, false)
		for ; ; time.Sleep(5 * time.Millisecond) {
			if process, err := daemon.ExecInspect(ctx, id, client.ExecInspectOptions{}); err != nil {
				return engine.KilledStatus
			} else if !process.Running {
				return process.ExitCode
			}
		}
	}, nil
}
