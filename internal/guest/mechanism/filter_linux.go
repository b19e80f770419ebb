package mechanism

import (
	"maps"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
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

// Where the kernel puts a call's parts, and the bit that marks a number as one of the x32 ABI.
const numberAt, archAt, argumentsAt, firstX32 = 0, 4, 16, 0x40000000

// Program compiles the filter for this machine, and passes over the calls that it does not have.
//
// go-seccomp-bpf's own compiler is not used: after an argument fails to match, it compares that argument, and not the
// call's number, with the rules that follow.
func (f Filter) Program() ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	unknown := bpf.RetConstant{Val: uint32(Refuse(unix.ENOSYS))}
	return append([]bpf.Instruction{
		bpf.LoadAbsolute{Off: archAt, Size: 4}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1},
		unknown,
		bpf.LoadAbsolute{Off: numberAt, Size: 4}, bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: firstX32, SkipFalse: 1},
		unknown,
	}, bisect(f.spans(native))...), nil
}

// span is the call numbers from first up to the next span's, and the code that decides all of them.
type span struct {
	first uint32
	code  []bpf.Instruction
}

func (f Filter) spans(native *arch.Info) (spans []span) {
	rules := map[int][]Rule{0: nil}
	for _, rule := range f.Rules {
		number, exists := native.SyscallNames[rule.Call]
		if !exists && rule.Call == "newfstatat" {
			number, exists = native.SyscallNames["fstatat"] // the table's name for it on arm64
		}
		if exists {
			rules[number] = append(rules[number], rule)
		}
	}
	// The last span begins after the last rule, and has no end.
	for number := range slices.Max(slices.Collect(maps.Keys(rules))) + 2 {
		if code := decide(rules[number], f.Otherwise); number == 0 || !slices.Equal(code, spans[len(spans)-1].code) {
			spans = append(spans, span{uint32(number), code})
		}
	}
	return spans
}

// decide compiles the rules of one call.
func decide(rules []Rule, otherwise Action) (code []bpf.Instruction) {
	for _, rule := range rules {
		action := bpf.RetConstant{Val: uint32(rule.Action)}
		if rule.Mask == 0 {
			return append(code, action)
		}
		code = append(code,
			bpf.LoadAbsolute{Off: argumentsAt + 8*rule.Arg, Size: 4}, // amd64 and arm64 are little-endian
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: rule.Mask},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.Equals, SkipFalse: 1}, action)
	}
	return append(code, bpf.RetConstant{Val: uint32(otherwise)})
}

// bisect finds a number's span by halving. gVisor runs a new filter once for every call that it knows, so with a
// plain list, loading one takes longer than starting a program.
func bisect(spans []span) []bpf.Instruction {
	if len(spans) == 1 {
		return spans[0].code
	}
	middle := len(spans) / 2
	lower := bisect(spans[:middle])
	return slices.Concat([]bpf.Instruction{
		bpf.JumpIf{
			Cond: bpf.JumpGreaterOrEqual, Val: spans[middle].first, SkipFalse: 1,
		}, bpf.Jump{Skip: uint32(len(lower))},
	}, lower, bisect(spans[middle:]))
}
