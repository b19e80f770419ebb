package confine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ServeChild takes over, and never returns, if this process is one that confine or a survey started. Both programs call
// it first.
func ServeChild(args []string) {
	switch {
	case len(args) > 2 && args[0] == enterCommand:
		os.Exit(enterAsChild(args[1], args[2:]))
	case len(args) > 3 && args[0] == toolCommand:
		os.Exit(startTool(args[1], args[2], args[3:]))
	case len(args) > 2 && args[0] == announceCommand:
		mechanism.ExitChild(announce(args[1], args[2:]))
	case len(args) == 2 && args[0] == attemptCommand:
		mechanism.ExitChild(makeAttempts(args[1]))
	case len(args) == 2 && args[0] == mechanism.TrialCommand:
		mechanism.ExitChild(mechanism.RunTrial(args[1]))
	}
}

// child is an entry in a process of its own, for a plan with new namespaces, which a program with threads cannot enter.
type child struct {
	*exec.Cmd
	plan   plan
	cgroup string
}

func newChild(ctx context.Context, e entry) *child {
	c := &child{Cmd: mechanism.Self(ctx, enterCommand, e), plan: e.Plan}
	c.Args = append(c.Args, e.Args...)
	// Even root gets a user namespace: it is what keeps the tool out of /proc/PID/root, and so out of the old mounts.
	mechanism.InNewMounts(c.Cmd, true)
	return c
}

func (c *child) pass(descriptor int, file *os.File) {
	for len(c.ExtraFiles) <= descriptor-3 {
		c.ExtraFiles = append(c.ExtraFiles, nil)
	}
	c.ExtraFiles[descriptor-3] = file
}

// start starts the child, or returns the mechanism that could not be applied. The caller must call cleanUp.
func (c *child) start() *verdict.Mechanism {
	if c.plan.uses(mechanism.CgroupDevice) {
		c.cgroup = mechanism.CgroupName()
		procs, err := mechanism.NewDeviceCgroup(c.cgroup)
		if err != nil {
			return unapplied(mechanism.CgroupDevice, err)
		}
		defer procs.Close()
		c.pass(cgroupDescriptor, procs)
	}
	if err := c.Start(); err != nil {
		return unapplied(mechanism.MountNamespace, mechanism.Call(mechanism.CloneCall, err))
	}
	return nil
}

func (c *child) cleanUp() error {
	if c.cgroup == "" {
		return nil
	}
	return mechanism.RemoveCgroup(c.cgroup)
}

// runAsChild runs the tool as a child, and acts for it: signals go to it, and its status is returned.
func runAsChild(e entry) int {
	c := newChild(context.Background(), e)
	c.SysProcAttr.Pdeathsig = unix.SIGKILL
	runtime.LockOSThread() // that signal comes when the thread that forked ends
	c.Stdin, c.Stdout, c.Stderr = os.Stdin, os.Stdout, os.Stderr
	if e.Plan.mounts().ReadOnly {
		c.relayFiles()
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals,
		sys.NotIgnored(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)...)
	if failed := c.start(); failed != nil {
		return Refuse(e.Format, errors.Join(failedAfterProof(*failed), c.cleanUp()))
	}
	go func() {
		for received := range signals {
			if fromKeyboard := received == unix.SIGINT || received == unix.SIGQUIT; !fromKeyboard || !inForeground() {
				_ = c.Process.Signal(received) // it may have just ended
			}
		}
	}()
	err := c.Wait()
	if _, isStatus := errors.AsType[*exec.ExitError](err); isStatus || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	if err := errors.Join(err, c.cleanUp()); err != nil {
		os.Stderr.WriteString("sandvet: " + err.Error() + "\n")
		return max(c.ProcessState.ExitCode(), 1)
	}
	status, _ := c.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// inForeground reports whether a terminal sends its signals to our group, and so to the tool as well.
func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// relayFiles gives the tool a pipe in place of a standard stream that is a file. Such a descriptor was opened on the
// old mounts, so through it the tool could still open that file for writing, or change its mode.
func (c *child) relayFiles() {
	c.WaitDelay = 2 * time.Second // for something that the tool left running to let go of them
	// exec.Cmd makes a pipe for anything that is not an *os.File, and shares one between equal writers.
	if isFile(os.Stdin) {
		c.Stdin = struct{ io.Reader }{os.Stdin}
	}
	if isFile(os.Stdout) {
		c.Stdout = struct{ io.Writer }{os.Stdout}
	}
	if isFile(os.Stderr) {
		c.Stderr = struct{ io.Writer }{os.Stderr}
		out, _ := os.Stdout.Stat()
		if errs, _ := os.Stderr.Stat(); os.SameFile(out, errs) {
			c.Stderr = c.Stdout
		}
	}
}

func isFile(stream *os.File) bool {
	info, err := stream.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 && !isTerminal(int(stream.Fd()))
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}
