package watchdog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// ErrGone means that the watchdog ended early, and everything of the run with it.
var ErrGone = errors.New("the watchdog is gone")

// answerTimeout is how long the watchdog gets to answer a request, or to die. It may be frozen, or be waiting for a
// process that cannot be killed.
const answerTimeout = 30 * time.Second

// Files are what the watchdog inherits. The caller closes its own copies.
type Files struct{ Stdin, Stdout, Stderr, Log, Journal *os.File }

// Client is the supervisor's hold on a watchdog.
type Client struct {
	// Lifeline carries requests. The watchdog ends when its last copy is closed.
	Lifeline *os.File

	process *exec.Cmd
	calling sync.Mutex
	replies chan event
	gone    chan struct{}
	expired atomic.Bool
	timer   int

	mutex sync.Mutex
	exits map[int]*exit
}

type exit struct {
	done   chan struct{}
	code   int
	signal syscall.Signal
}

// Start runs the guest as a watchdog.
func Start(guest string, files Files) (*Client, error) {
	requests, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer requests.Close()
	process := &exec.Cmd{
		Path: guest, Args: []string{"sandvet-guest", Command}, Env: []string{"GOMAXPROCS=2"}, Dir: "/",
		Stdin: requests, Stderr: files.Log,
		ExtraFiles:  []*os.File{files.Stdin, files.Stdout, files.Stderr, files.Journal},
		SysProcAttr: sys.NewNamespaces(),
	}
	events, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		lifeline.Close()
		return nil, err
	}
	client := &Client{
		Lifeline: lifeline, process: process, replies: make(chan event, 1), gone: make(chan struct{}),
		exits: map[int]*exit{},
	}
	go client.listen(events)
	return client, nil
}

func (c *Client) listen(events io.Reader) {
	defer close(c.gone)
	for decoder := json.NewDecoder(events); ; {
		var next event
		if err := decoder.Decode(&next); err != nil {
			return
		}
		switch next.Kind {
		case replied:
			c.replies <- next
		case expired:
			c.expired.Store(true)
		case exited:
			// Orphans come and go, so a pid can be used again. The first to have it is the one that was asked about.
			if exit := c.exitOf(next.Number); !isClosed(exit.done) {
				exit.code, exit.signal = next.Code, next.Signal
				close(exit.done)
			}
		}
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (c *Client) exitOf(pid int) *exit {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.exits[pid] == nil {
		c.exits[pid] = &exit{done: make(chan struct{})}
	}
	return c.exits[pid]
}

func (c *Client) call(next request) (int, error) {
	c.calling.Lock()
	defer c.calling.Unlock()
	if err := json.NewEncoder(c.Lifeline).Encode(next); err != nil {
		return 0, ErrGone
	}
	select {
	case <-c.gone:
		return 0, ErrGone
	case <-time.After(answerTimeout):
		// A late reply must not pass for the next one.
		c.Lifeline.Close()
		_ = c.process.Process.Kill()
		return 0, fmt.Errorf("%w: it gave no answer for %s", ErrGone, answerTimeout)
	case reply := <-c.replies:
		if reply.Error != "" {
			return 0, errors.New(reply.Error)
		}
		return reply.Number, nil
	}
}

// Mount mounts a file system that only the watchdog and its descendants see.
func (c *Client) Mount(mount Mount) error {
	if _, err := c.call(request{Mount: &mount}); err != nil {
		return fmt.Errorf("mounting %s: %w", mount.Type, err)
	}
	return nil
}

// Spawn starts a program, and returns its pid in the watchdog's namespace.
func (c *Client) Spawn(program Program) (int, error) {
	pid, err := c.call(request{Spawn: &program})
	if err != nil {
		return 0, fmt.Errorf("starting %s: %w", program.Argv[0], err)
	}
	return pid, nil
}

// Wait returns the exit status of a program or an orphan.
func (c *Client) Wait(ctx context.Context, pid int) (int, error) {
	exit := c.exitOf(pid)
	select {
	case <-exit.done:
	case <-c.gone:
	case <-ctx.Done():
	}
	switch {
	case isClosed(exit.done):
		return exit.code, nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	default:
		return 0, ErrGone
	}
}

// Signal returns the signal that killed a process, or 0. It is called after Wait has returned that process's status.
func (c *Client) Signal(pid int) syscall.Signal { return c.exitOf(pid).signal }

// SetDeadline has the watchdog kill everything after this long. It replaces the last deadline.
func (c *Client) SetDeadline(after time.Duration) (err error) {
	c.timer, err = c.call(request{Deadline: after})
	return err
}

var timerValue = regexp.MustCompile(`it_value: \((\d+), (\d+)\)`)

// TimeLeft asks the kernel, not the watchdog, how long it is until the deadline. Zero means that none is set.
func (c *Client) TimeLeft() (time.Duration, error) {
	info, err := os.ReadFile(fmt.Sprintf("%s/fdinfo/%d", c.Proc(), c.timer))
	value := timerValue.FindSubmatch(info)
	if value == nil {
		return 0, errors.Join(err, errors.New("the watchdog has no timer"))
	}
	return time.ParseDuration(fmt.Sprintf("%ss%sns", value[1], value[2]))
}

// Expired reports whether the deadline has passed.
func (c *Client) Expired() bool { return c.expired.Load() }

// KillAll returns once the watchdog is the only process left.
func (c *Client) KillAll() error {
	// A watchdog that is frozen kills nothing, and may not even die.
	ourselves := time.AfterFunc(2*time.Second, func() {
		for _, pid := range sys.Descendants(c.process.Process.Pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		}
	})
	defer ourselves.Stop()
	_, err := c.call(request{KillAll: true})
	return err
}

// Proc returns the watchdog's folder in the host's /proc.
func (c *Client) Proc() string { return "/proc/" + strconv.Itoa(c.process.Process.Pid) }

// HostPid returns the host's pid for a program that Spawn started, or 0.
func (c *Client) HostPid(pid int) int {
	for _, candidate := range sys.Descendants(c.process.Process.Pid) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", candidate))
		if regexp.MustCompile(fmt.Sprintf(`(?m)^NSpid:.*\s%d$`, pid)).Match(status) {
			return candidate
		}
	}
	return 0
}

// Path returns how to reach, from outside, a path in the watchdog's mount table.
func (c *Client) Path(inside string) string { return c.Proc() + "/root" + inside }

// Close ends the watchdog, and returns once nothing of its namespace is left.
func (c *Client) Close() error {
	c.Lifeline.Close()
	_ = c.process.Process.Kill() // it may have ended already
	reaped := make(chan struct{})
	go func() {
		<-c.gone
		_ = c.process.Wait() // the status is that of our own kill
		close(reaped)
	}()
	select {
	case <-reaped:
		return nil
	case <-time.After(answerTimeout):
		return fmt.Errorf("a process of the sandbox is still there %s after it was killed", answerTimeout)
	}
}
