package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

var probes = map[Name]func(Request) Facts{
	Idle:         func(Request) Facts { return Facts{} },
	Several:      func(Request) Facts { return Facts{} },
	Sleep:        sleep,
	Linger:       linger,
	Identity:     identity,
	Capabilities: capabilities,
	RawSocket:    rawSocket,
	Setuid:       setuid,
	EffectiveUID: func(Request) Facts { return Facts{"euid": os.Geteuid()} },
	Syscalls:     syscalls,
	FindProcess:  findProcess,
	Connect:      connect,
	ConnectUnix:  connectUnix,
	WriteFiles:   writeFiles,
	Escape:       escape,
	Mounts:       mounts,
	FillDisk:     fillDisk,
	Environment:  environment,
	Spin:         spin,
	Allocate:     allocate,
	Fork:         fork,
	Flood:        flood,
	Limits:       limits,
	AfterRestore: afterRestore,
	ChangeFiles:  changeFiles,
	ConnectSelf:  connectSelf,
	UseProxy:     useProxy,
	FindKey:      findKey,
	OpenDevices:  openDevices,
	Strangers:    strangers,
	Listen:       listen,
	SendOut:      sendOut,
}

// Run carries out the request that Request.Args encoded.
func Run(encoded string) error {
	var request Request
	if err := json.Unmarshal([]byte(encoded), &request); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	probe, known := probes[request.Name]
	if !known {
		return fmt.Errorf("there is no probe %q", request.Name)
	}
	// Threads count as processes, so there are as few as can be, whatever the host's size.
	runtime.GOMAXPROCS(1)
	if request.InNamespace {
		return runInNamespace(request)
	} else if request.Inside {
		report(Facts{Entered: loosen()})
	}
	report(Facts{Started: true})
	if err := runParts(request.Parts); err != nil {
		return err
	}
	facts := probe(request)
	facts[Finished] = true
	report(facts)
	if request.Hold {
		awaitEndOfInput()
	}
	return nil
}

// runParts runs each probe in turn. It stops after one that has become another user, since the rest would then run with
// rights that are not the task's.
func runParts(parts []Request) error {
	user := os.Geteuid()
	for index, part := range parts {
		probe, known := probes[part.Name]
		if !known {
			return fmt.Errorf("there is no probe %q", part.Name)
		}
		report(Facts{Started: true}.OfPart(index))
		facts := probe(part)
		facts[Finished] = true
		report(facts.OfPart(index))
		if os.Geteuid() != user {
			return fmt.Errorf("the probe %s became another user", part.Name)
		}
	}
	return nil
}

// actFirst does nothing unless the command is a probe that has a first act.
func actFirst(command []string) {
	var request Request
	if len(command) != 3 || command[1] != Command {
		return
	}
	if err := json.Unmarshal([]byte(command[2]), &request); err == nil && request.First != nil {
		request.First.Nonce = request.Nonce
		if probe, known := probes[request.First.Name]; known {
			probe(*request.First)
		}
	}
}

// report and awaitEndOfInput bypass Go's scheduler. It starts a thread when a system call blocks, and dies if it
// cannot, as happens once a fork probe has used up the limit.
func report(facts Facts) {
	line, _ := json.Marshal(facts) // plain data
	for line = append(line, '\n'); len(line) > 0; {
		written, _, errno := unix.RawSyscall(unix.SYS_WRITE, 1, uintptr(unsafe.Pointer(&line[0])), uintptr(len(line)))
		if errno == 0 {
			line = line[written:]
		} else if errno != unix.EINTR && errno != unix.EAGAIN {
			return
		}
	}
}

func awaitEndOfInput() {
	var buffer [1]byte
	for {
		read, _, errno := unix.RawSyscall(unix.SYS_READ, 0, uintptr(unsafe.Pointer(&buffer[0])), 1)
		if read == 0 || errno != 0 && errno != unix.EINTR {
			return
		}
	}
}

// outcome names the errno, since a denial counts only when it is the expected one.
func outcome(err error) string {
	errno, isErrno := errors.AsType[unix.Errno](err)
	switch {
	case err == nil, isErrno && errno == 0:
		return OK
	case isErrno:
		return unix.ErrnoName(errno)
	default:
		return err.Error()
	}
}
