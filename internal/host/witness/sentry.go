package witness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// sentry is a connection to the control socket of gVisor's kernel, which is what `runsc ps` and `runsc read` use.
// Asking it directly spares root from running a program that any process could have named.
type sentry struct {
	conn    *net.UnixConn
	answers *json.Decoder
}

const (
	sentryTimeout = 20 * time.Second
	// maxAnswerBytes bounds all the answers on one connection, and maxFileBytes one file.
	maxAnswerBytes, maxFileBytes = 64 << 20, 4 << 20
)

// dialSentry connects to the sandbox's control socket, from the network namespace that runsc was started in.
func (r *Reading) dialSentry() (*sentry, error) {
	// Older builds do not record the address, and the oldest have an abstract one.
	address := cmp.Or(append([]string{r.Sandbox.ControlSocketPath}, listenersOf(r.sandbox.folder, r.view)...)...)
	if address == "" {
		return nil, errors.New("its control socket cannot be found")
	}
	if strings.HasPrefix(address, "@") {
		address = strings.ReplaceAll(address, "@", "\x00") // the kernel prints each NUL so
	} else {
		folder, err := os.Open(r.path(filepath.Dir(address)))
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		// The whole path may be too long for a socket's address.
		address = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(address))
	}
	conn, err := r.host.calls().dialIn(r.view+"/ns/net", address)
	if err != nil {
		return nil, err
	}
	made := &sentry{conn.(*net.UnixConn), json.NewDecoder(io.LimitReader(conn, maxAnswerBytes))}
	return made, conn.SetDeadline(time.Now().Add(sentryTimeout))
}

// errSentryRefused means that the call was answered, with an error.
var errSentryRefused = errors.New("gVisor refused")

// call calls a method and decodes its result. It sends the descriptors in rights, if any, with the request.
func (s *sentry) call(method string, argument, result any, rights []byte) error {
	request, _ := json.Marshal(map[string]any{"method": method, "arg": argument}) // plain data
	if _, _, err := s.conn.WriteMsgUnix(request, rights, nil); err != nil {
		return err
	}
	answer := struct {
		Success bool
		Err     string
		Result  any
	}{Result: result}
	if err := s.answers.Decode(&answer); err != nil || answer.Success {
		return err
	}
	return fmt.Errorf("%w: %s", errSentryRefused, answer.Err)
}

// task is one process inside a sandbox. Its parent is 0 for the first, and for one that an exec started.
type task struct {
	UID       uint32
	PID, PPID int
}

// tasks lists the processes in a container.
func (s *sentry) tasks(container string) (tasks []task, err error) {
	err = s.call("containerManager.Processes", container, &tasks, nil)
	return tasks, err
}

// readFile returns a file as the container has it. Older builds refuse.
//
// They have a dump of /proc in its place, which is not used: it can crash the sandbox if a process exits meanwhile.
func (s *sentry) readFile(container, path string) (string, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ours.Close()
	content := make(chan []byte, 1)
	go func() {
		_ = ours.SetDeadline(time.Now().Add(sentryTimeout)) // a pipe takes one
		data, _ := io.ReadAll(io.LimitReader(ours, maxFileBytes))
		content <- data
	}()
	err = s.call("Fs.Read", map[string]any{"container_id": container, "path": path, "size": maxFileBytes}, nil,
		syscall.UnixRights(int(theirs.Fd())))
	theirs.Close()
	if err != nil {
		return "", err
	}
	return string(<-content), nil
}
