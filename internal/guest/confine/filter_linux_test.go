package confine

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

var native = testkit.Must(arch.GetInfo(""))

// decider runs a plan's compiled filter as the kernel would.
func decider(
	ways map[string]way, landlockABI int,
) func(abi arch.AuditArch, number int, args ...uint32) mechanism.Action {
	machine := testkit.Must(bpf.NewVM(testkit.Must(plan{Ways: ways}.filter(landlockABI).Program())))
	return func(abi arch.AuditArch, number int, args ...uint32) mechanism.Action {
		// This machine loads words as a packet filter does, most significant byte first.
		data := make([]byte, 64)
		binary.BigEndian.PutUint32(data, uint32(number))
		binary.BigEndian.PutUint32(data[4:], uint32(abi))
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[16+8*i:], arg)
		}
		return mechanism.Action(testkit.Must(machine.Run(data)))
	}
}

var bySeccomp = map[string]way{Write: {First: mechanism.Seccomp}, Network: {First: mechanism.Seccomp}}

func TestOtherABIsAndUnknownCallsLookAbsent(t *testing.T) {
	decide, absent := decider(bySeccomp, 0), mechanism.Refuse(unix.ENOSYS)
	assert.Equal(t, decide(native.ID, unix.SYS_READ), mechanism.Allow)
	for number := range 1024 {
		assert.Equal(t, decide(arch.I386.ID, number), absent)
		assert.Equal(t, decide(arch.ARM.ID, number), absent)
		assert.Equal(t, decide(native.ID, number|arch.X32.SeccompMask), absent)
		if native.SyscallNumbers[number] == "" {
			assert.Equal(t, decide(native.ID, number), absent, "call %d", number)
		}
	}
}

// An argument that happens to equal the number of an allowed call must not be taken for one.
func TestNoArgumentGetsAWriteThrough(t *testing.T) {
	decide := decider(bySeccomp, 0)
	testkit.Property(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.Uint32Range(0, 600), rapid.Uint32()).Draw(t, "argument")
		writes := value&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0
		assert.Equal(t, decide(native.ID, unix.SYS_OPENAT, value, value, value) == mechanism.Allow, !writes)
		for _, call := range []int{
			unix.SYS_SOCKET, unix.SYS_UNLINKAT, unix.SYS_OPENAT2, unix.SYS_IO_URING_SETUP, unix.SYS_PIDFD_GETFD,
			unix.SYS_CLONE3,
		} {
			assert.Assert(t, decide(native.ID, call, value, value, value) != mechanism.Allow, "call %d", call)
		}
	})
}

func TestSeccompClosesWhatLandlockLeavesOpen(t *testing.T) {
	ways := map[string]way{Write: {mechanism.Landlock, mechanism.Seccomp}}
	for abi, truncation := range map[int]mechanism.Action{1: refused, 2: refused, 3: mechanism.Allow} {
		decide := decider(ways, abi)
		assert.Equal(t, decide(native.ID, unix.SYS_FCHMODAT), refused)
		assert.Equal(t, decide(native.ID, unix.SYS_UTIMENSAT), refused)
		assert.Equal(t, decide(native.ID, unix.SYS_IOCTL, 0, unix.FS_IOC_SETFLAGS), mechanism.Refuse(unix.ENOTTY))
		assert.Equal(t, decide(native.ID, unix.SYS_OPENAT, 0, 0, unix.O_WRONLY|unix.O_TRUNC), mechanism.Allow)
		assert.Equal(t, decide(native.ID, unix.SYS_OPENAT, 0, 0, unix.O_RDONLY|unix.O_TRUNC), truncation)
		assert.Equal(t, decide(native.ID, unix.SYS_TRUNCATE), truncation)
	}
}

func TestTheProgramDecidesAsItsFirstMatchingRule(t *testing.T) {
	for _, ways := range []map[string]way{
		bySeccomp, {Write: {mechanism.Landlock, mechanism.Seccomp}}, {Devices: {First: mechanism.MountNamespace}},
	} {
		filter, decide := plan{Ways: ways}.filter(1), decider(ways, 1)
		arguments := map[uint32]bool{0: true, math.MaxUint32: true}
		for _, rule := range filter.Rules {
			arguments[rule.Equals] = true
		}
		for number := range 1024 {
			name := native.SyscallNumbers[number]
			if name == "fstatat" {
				name = "newfstatat"
			}
			for argument := range arguments {
				want := filter.Otherwise
				i := slices.IndexFunc(filter.Rules, func(r mechanism.Rule) bool {
					return r.Call == name && argument&r.Mask == r.Equals
				})
				if i >= 0 {
					want = filter.Rules[i].Action
				}
				assert.Equal(t, decide(native.ID, number, argument, argument, argument), want, "%s(%#x)", name,
					argument)
			}
		}
	}
}
