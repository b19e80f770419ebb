package mechanism

import (
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Action is what a seccomp filter does with a call.
type Action uint32

// Allow lets the call through.
const Allow Action = unix.SECCOMP_RET_ALLOW

// Refuse fails the call with an errno.
func Refuse(errno unix.Errno) Action { return Action(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// Rule decides one system call. With a Mask, it does so only where the low half of argument Arg, masked, is Equals.
type Rule struct {
	Call         string
	Action       Action
	Arg          uint32
	Mask, Equals uint32
}

// Filter is a list of rules, of which the first that matches wins. Every call of another ABI is refused.
type Filter struct {
	Rules     []Rule
	Otherwise Action
}

// Program compiles the filter for this machine, and passes over the calls that it does not have.
//
// go-seccomp-bpf's own compiler is not used: after an argument fails to match, it compares that argument, and not the
// call's number, with the rules that follow.
func (f Filter) Program() ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	const numberAt, archAt, argumentsAt, firstX32 = 0, 4, 16, 0x40000000
	loadNumber, unknown := bpf.LoadAbsolute{Off: numberAt, Size: 4}, bpf.RetConstant{Val: uint32(Refuse(unix.ENOSYS))}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archAt, Size: 4}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1}, unknown,
		loadNumber, bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: firstX32, SkipFalse: 1}, unknown,
	}
	for _, rule := range f.Rules {
		number, exists := native.SyscallNames[rule.Call]
		if !exists && rule.Call == "newfstatat" {
			number, exists = native.SyscallNames["fstatat"] // the table's name for it on arm64
		}
		if !exists {
			continue
		}
		body := []bpf.Instruction{bpf.RetConstant{Val: uint32(rule.Action)}}
		if rule.Mask != 0 {
			body = []bpf.Instruction{
				bpf.LoadAbsolute{Off: argumentsAt + 8*rule.Arg, Size: 4}, // amd64 and arm64 are little-endian
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: rule.Mask},
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.Equals, SkipFalse: 1}, body[0], loadNumber,
			}
		}
		program = append(append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(number), SkipFalse: uint8(len(body))}), body...)
	}
	return append(program, bpf.RetConstant{Val: uint32(f.Otherwise)}), nil
}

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
	if err == nil {
		err = NoNewPrivileges()
	}
	if err != nil {
		return 0, err
	}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(assembled)))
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

// NoNewPrivileges is what Landlock and seccomp ask of a process with no capabilities.
func NoNewPrivileges() error {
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
	folder := t.writeSteps(Filter{Rules: []Rule{{Call: "mkdirat", Action: Refuse(unix.EPERM)}}, Otherwise: Allow}.Load)
	folder.action, folder.try, folder.want = "making a folder", func() error { return t.makeFolder(0o700) }, unix.EPERM
	return folder.run(Seccomp)
}
