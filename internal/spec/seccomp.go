package spec

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/guest/syscalls"
)

func defaultSeccomp() *specs.LinuxSeccomp {
	const eperm, unixSocket, ipv4, ipv6, netlink = 1, 1, 2, 10, 16
	allowIf := func(name string, arg specs.LinuxSeccompArg) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{arg}}
	}
	rules := []specs.LinuxSyscall{
		{Names: syscalls.Ordinary(), Action: specs.ActAllow},
		allowIf("clone", specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: syscalls.NamespaceCloneFlags}),
		// A filter cannot see clone3's flags, so it is never allowed, and glibc falls back to clone only on ENOSYS.
		// Older gVisor turns every errno into EPERM, but tracing with no tracer gives ENOSYS everywhere.
		{Names: []string{"clone3"}, Action: specs.ActTrace},
	}
	for _, family := range []uint64{unixSocket, ipv4, ipv6, netlink} {
		rules = append(rules, allowIf("socket", specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: family}))
	}
	return &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(eperm)), Syscalls: rules}
}
