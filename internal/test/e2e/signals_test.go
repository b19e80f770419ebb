package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/poll"
)

// await has a deadline only so that a broken test ends.
func (p *project) await(what string, done func() bool) {
	p.t.Helper()
	poll.WaitOn(p.t, func(poll.LogT) poll.Result {
		if done() {
			return poll.Success()
		}
		return poll.Continue("waiting for %s", what)
	}, poll.WithTimeout(3*time.Minute), poll.WithDelay(5*time.Millisecond))
}

// interrupted starts a command, and sends it SIGTERM once it is ready for that.
func (p *project) interrupted(command *exec.Cmd, ready func() bool) result {
	p.t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	must(command.Start())
	defer func() { _ = command.Process.Kill() }() // it should have ended
	p.await("the moment to interrupt", ready)
	must(command.Process.Signal(syscall.SIGTERM))
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	p.await("it to end on the signal", func() bool { return len(ended) > 0 })
	return result{p.t, command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestEveryCommandEndsOnASignal(t *testing.T) {
	t.Parallel()
	for line, exit := range map[string]int{
		"check pipe": 1, "init --from pipe": 1, "report merge --expect a pipe": 1, "report diff pipe pipe": 1,
		"report verify --key pipe x": 1, "verify --signing-key pipe": 1, "lock --profile pipe": 1,
		"gen --profile pipe": 1, "render --profile pipe": 1, "status --profile pipe": 1, "doctor --profile pipe": 1,
		"audit --profile pipe": 1, "survey --profile pipe": 1, "run --profile pipe task -- true": 137,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.env = []string{"SANDVET_STATE=" + p.path("state")}
			must(syscall.Mkfifo(p.path("pipe"), 0o600))
			p.interrupted(p.command(sandvet, strings.Fields(line)...), func() bool {
				// This works only once there is a reader, which then waits for what never comes.
				writer, err := os.OpenFile(p.path("pipe"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
				t.Cleanup(func() { writer.Close() })
				return err == nil
			}).expect(exit, "interrupted")
		})
	}
}
