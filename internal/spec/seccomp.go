package spec

import (
	"slices"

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

// NamespaceCalls are what userNamespaces allows, beside a clone that makes a user namespace. Nothing can be joined, and
// only the old mount calls are open.
var NamespaceCalls = []string{"mount", "pivot_root", "umount2", "unshare"}

const cloneNewUser = 0x10000000

var makesUserNamespace = []specs.LinuxSeccompArg{{Op: specs.OpMaskedEqual, Value: cloneNewUser, ValueTwo: cloneNewUser}}

func namespaceRules() []specs.LinuxSyscall {
	return []specs.LinuxSyscall{
		{Names: slices.Clone(NamespaceCalls), Action: specs.ActAllow},
		{Names: []string{"clone"}, Action: specs.ActAllow, Args: slices.Clone(makesUserNamespace)},
	}
}

// IsForUserNamespaces reports whether all that a rule lets one call do is what userNamespaces allows.
func IsForUserNamespaces(rule specs.LinuxSyscall, call string) bool {
	return slices.Contains(NamespaceCalls, call) || call == "clone" && slices.Equal(rule.Args, makesUserNamespace)
}

// HasUserNamespaces reports whether the seccomp profile allows any of that.
func (s *Spec) HasUserNamespaces() bool {
	return slices.ContainsFunc(orEmpty(s.Linux().Seccomp).Syscalls, func(rule specs.LinuxSyscall) bool {
		return rule.Action == specs.ActAllow &&
			slices.ContainsFunc(rule.Names, func(call string) bool { return IsForUserNamespaces(rule, call) })
	})
}
