package sys

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
)

const execsVariable = "SANDVET_TEST_EXECS"

// With that variable, the test binary starts itself again that many times, as gVisor does: from a thread that is not
// its first. It then says so, and waits for its input to end.
func init() {
	left, err := strconv.Atoi(os.Getenv(execsVariable))
	if err != nil {
		return
	} else if left == 0 {
		fmt.Println()
		_, _ = fmt.Scanln()
		os.Exit(0)
	}
	runtime.LockOSThread()
	go func() {
		panic(syscall.Exec("/proc/self/exe", os.Args, []string{fmt.Sprint(execsVariable, "=", left-1)}))
	}()
	select {}
}

func TestANamespaceIsFoundThroughAnExec(t *testing.T) {
	child := exec.CommandContext(t.Context(), "/proc/self/exe")
	child.Env = []string{execsVariable + "=200"}
	input, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	assert.Assert(t, inputErr == nil && outputErr == nil)
	assert.NilError(t, child.Start())
	isDone := make(chan struct{})
	go func() {
		_, _ = output.Read(make([]byte, 1))
		close(isDone)
	}()

	path := fmt.Sprintf("/proc/%d/ns/net", child.Process.Pid)
	for isRunning := true; isRunning; {
		_, err := Namespace(path, os.Readlink)
		assert.NilError(t, err)
		select {
		case <-isDone:
			isRunning = false
		default:
		}
	}
	input.Close()
	assert.NilError(t, child.Wait())
	_, err := Namespace(path, os.Readlink)
	assert.ErrorIs(t, err, os.ErrNotExist)
}
