package probe

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Gate is the first process of a container whose engine cannot create one without starting it. It waits for one byte
// of input, so that the host can look first, and then runs the command. With none, it waits for the end of its input.
// Whatever happens to its supervisor, it ends at the deadline, and the container with it.
func Gate(deadline string, command []string) error {
	const killed, notFound = 137, 127
	wall, err := time.ParseDuration(deadline)
	if err != nil {
		return err
	}
	time.AfterFunc(wall, func() { os.Exit(killed) })
	actFirst(command)
	if len(command) == 0 {
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err != nil {
		return errors.New("the supervisor went away before the start")
	}
	// A probe stops by itself, and must be the only process.
	if command[0] == os.Args[0] {
		return syscall.Exec(command[0], command, os.Environ())
	}
	child := exec.Command(command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	_ = child.Run()
	if child.ProcessState == nil {
		os.Stderr.WriteString("it is not a program that the image can run\n")
		os.Exit(notFound)
	}
	if status := child.ProcessState.ExitCode(); status >= 0 {
		os.Exit(status)
	}
	os.Exit(killed)
	return nil
}
