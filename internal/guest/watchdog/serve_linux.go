package watchdog

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Serve is the watchdog's main function. It returns when the supervisor is gone.
func Serve() error {
	// Anywhere else, the mounts and the kill(-1) below would hit the host.
	if os.Getpid() != 1 {
		return errors.New("the watchdog runs only as pid 1 of a namespace that sandvet made")
	}
	if err := errors.Join(isolate(), stayAwake()); err != nil {
		return err
	}
	// Unlike Go's timers, this one counts while the host is suspended, and can be read from outside.
	timer, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	defer killAll()

	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	// A broken pipe must not end the watchdog before it has killed what it started.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	go watchDeadline(timer)

	requests := make(chan request)
	go func() {
		defer close(requests)
		for decoder := json.NewDecoder(os.Stdin); ; {
			var next request
			if err := decoder.Decode(&next); err != nil {
				return
			}
			requests <- next
		}
	}()
	for {
		select {
		case <-children:
			reap(unix.WNOHANG)
		case next, open := <-requests:
			if !open {
				return nil
			}
			number, err := handle(next, timer)
			reply := event{Kind: replied, Number: number}
			if err != nil {
				reply.Error = err.Error()
			}
			send(reply)
		}
	}
}

func isolate() error {
	for fd := taskStdin; fd < firstFree; fd++ {
		unix.CloseOnExec(fd)
	}
	unix.Umask(0o022)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("making the mount table private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	return nil
}

// watchDeadline kills every other process when the timer expires. It depends on nothing else in the watchdog, since a
// stopped supervisor can block the main loop.
func watchDeadline(descriptor int) {
	for timer, expirations := os.NewFile(uintptr(descriptor), "timer"), make([]byte, 8); ; {
		if _, err := timer.Read(expirations); err != nil {
			os.Exit(1) // with no deadline there must be no sandbox
		}
		_ = unix.Kill(-1, unix.SIGSTOP)
		// The event goes out before the deaths that it explains. If the pipe is full, it is the kill that matters.
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: 1, Events: unix.POLLOUT}}, 100); ready > 0 {
			send(event{Kind: expired})
		}
		_ = unix.Kill(-1, unix.SIGKILL)
	}
}

// handle carries out a request, and returns the number for its reply.
func handle(next request, timer int) (int, error) {
	switch {
	case next.Mount != nil:
		return 0, unix.Mount(next.Mount.Type, next.Mount.Target, next.Mount.Type, unix.MS_NODEV, next.Mount.Options)
	case next.Spawn != nil:
		return spawn(next.Spawn)
	case next.Deadline > 0:
		return timer, unix.TimerfdSettime(timer, 0,
			&unix.ItimerSpec{Value: unix.NsecToTimespec(int64(next.Deadline))}, nil)
	case next.KillAll:
		killAll()
		// The log takes their place, so that the numbers are not used again.
		for fd := taskStdin; fd <= taskStderr; fd++ {
			if err := unix.Dup3(2, fd, unix.O_CLOEXEC); err != nil {
				return 0, err
			}
		}
		return 0, nil
	default:
		return 0, errors.New("empty request")
	}
}

func spawn(program *Program) (int, error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer nothing.Close()
	attributes := &syscall.ProcAttr{Dir: "/", Env: program.Env, Files: []uintptr{nothing.Fd(), 2, 2}}
	if program.TaskStreams {
		attributes.Files = []uintptr{taskStdin, taskStdout, taskStderr}
	}
	if program.UID != 0 {
		attributes.Sys = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: program.UID, Gid: program.UID}}
	}
	return syscall.ForkExec(program.Argv[0], program.Argv, attributes)
}

// send tells the supervisor of an event. A supervisor that is gone shows as the end of the requests.
func send(e event) { _ = json.NewEncoder(os.Stdout).Encode(e) }

func killAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // fails only when there is nothing to kill
	reap(0)
}

// reap reports each process that has ended. That includes orphans, which is how the sandbox's own exit status is known
// after the runtime has let go of it.
func reap(options int) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, options|unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		ended := event{Kind: exited, Number: pid, Code: status.ExitStatus()}
		if status.Signaled() {
			ended.Code, ended.Signal = 128+int(status.Signal()), status.Signal()
		}
		send(ended)
	}
}
