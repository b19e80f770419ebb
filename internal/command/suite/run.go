package suite

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
)

// Run runs a compiled suite to its end, and answers its requests. The suite then starts no sandvet of its own.
func Run(command *exec.Cmd, answer func(Request) Answer) error {
	theirAnswers, answers, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	requests, theirRequests, err := os.Pipe()
	if err != nil {
		return errors.Join(err, theirAnswers.Close())
	}
	defer requests.Close()
	self, _ := os.Executable() // it is only for a test that starts sandvet itself
	command.Env = append(command.Environ(), "SANDVET_SUITE_PIPES=1", "SANDVET="+self)
	command.ExtraFiles = []*os.File{theirAnswers, theirRequests}
	if err := errors.Join(command.Start(), theirAnswers.Close(), theirRequests.Close()); err != nil {
		return err
	}

	// Something that a test left running may hold the pipes open, so the suite's own end is what ends this.
	running, ended := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		defer answers.Close()
		// The work goes on if the suite ends, since the caller still wants a decision.
		uncut := func(_ context.Context, request Request) Answer { return answer(request) }
		_ = Serve(running, requests, answers, uncut) // a suite that loses its answers fails
	})
	err = command.Wait()
	ended()
	answers.Close()
	serving.Wait()
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // the suite itself passed
	}
	return err
}
