package mechanism

import (
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Load puts the filter on this thread, and on all that it starts.
func (f Filter) Load() error {
	_, err := f.load(0)
	return err
}

func (f Filter) load(flags uintptr) (int, error) {
	program, err := f.Program()
	if err != nil {
		return 0, err
	}
	assembled, err := assemble(program)
	if err != nil {
		return 0, err
	}
	if err := setNoNewPrivileges(); err != nil {
		return 0, err
	}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(assembled)))
	runtime.KeepAlive(assembled)
	return int(result), Call("seccomp", errno)
}

func assemble(program []bpf.Instruction) (*unix.SockFprog, error) {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	return &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}, nil
}

// setNoNewPrivileges sets that flag, which Landlock and seccomp ask of a process with no capabilities.
func setNoNewPrivileges() error {
	return Call("prctl(PR_SET_NO_NEW_PRIVS)", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// makeFolder can be tried twice: it removes what it made.
func (t trial) makeFolder(mode uint32) error {
	folder := filepath.Join(t.Scratch, "folder")
	if err := unix.Mkdirat(unix.AT_FDCWD, folder, mode); err != nil {
		return err
	}
	return os.Remove(folder)
}

func trySeccomp(t trial) verdict.Mechanism {
	filter := Filter{Rules: []Rule{{Call: "mkdirat", Action: Refuse(unix.EPERM)}}, Otherwise: Allow}
	folder := t.writeSteps(filter.Load, unix.EPERM)
	folder.action, folder.try = "making a folder", func() error { return t.makeFolder(0o700) }
	return folder.run(Seccomp)
}
