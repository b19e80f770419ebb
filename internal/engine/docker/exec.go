package docker

import (
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/support/bounded"
)

// startByExec starts the task beside the gate, as `docker exec` would.
func (s *sandbox) startByExec(ctx context.Context) error {
	daemon := s.launcher.daemon
	starting, cancel := context.WithTimeout(ctx, local.CreateTimeout)
	defer cancel()
	made, err := daemon.ExecCreate(starting, s.id, client.ExecCreateOptions{
		Cmd: s.task.Args, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return s.neverStarted(err)
	}
	// The client heeds no context once it has connected for this.
	attached, err := bounded.Call(starting, func() (client.HijackedResponse, error) {
		answer, err := daemon.ExecAttach(starting, made.ID, client.ExecAttachOptions{})
		return answer.HijackedResponse, err
	})
	if err != nil {
		return s.neverStarted(err)
	}
	s.joined = attached
	go s.relay(attached, false, func() int {
		for ; ; time.Sleep(5 * time.Millisecond) {
			if process, err := daemon.ExecInspect(ctx, made.ID, client.ExecInspectOptions{}); err != nil {
				return engine.KilledStatus
			} else if !process.Running {
				return process.ExitCode
			}
		}
	})
	return nil
}
