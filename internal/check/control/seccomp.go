package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/guest/syscalls"
	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Seccomp = ID{"seccomp"}

	SeccompUnconfined      = Seccomp.rule("unconfined")
	SeccompAllowsByDefault = Seccomp.rule("allows-by-default")
	SeccompAllowsDangerous = Seccomp.rule("allows-dangerous")
	SeccompNotApplied      = Seccomp.rule("not-applied")
	SeccompWidened         = Seccomp.rule("widened")
)

var seccomp = Control{
	ID:       Seccomp.name,
	Since:    1,
	Severity: 7.0,
	Passes:   "there is a deny-by-default seccomp profile that the runtime will apply",
	Why: "Every system call that the task can reach is code that it can attack, " +
		"and a new user namespace hands capabilities back.",
	Rules: []AnyRule{SeccompUnconfined, SeccompAllowsByDefault, SeccompAllowsDangerous, SeccompNotApplied},
	Values: func(launch *spec.Spec) []Value {
		applied, _ := launch.Runtime.Flag("oci-seccomp")
		profile := valueOr(launch.Linux().Seccomp, specs.LinuxSeccomp{})
		return []Value{{"defaultAction", string(profile.DefaultAction)}, {"runtimeAppliesIt", applied == "true"}}
	},
	check: func(r *review) {
		const field = "/oci/linux/seccomp"
		profile := r.spec.Linux().Seccomp
		if profile == nil || r.spec.Privileged {
			r.fail(SeccompUnconfined, field, "the task runs with no seccomp profile",
				"use the profile that `sandvet render` prints, and not privileged")
			return
		}
		if !slices.Contains(denyingActions, profile.DefaultAction) {
			r.fail(SeccompAllowsByDefault, field+"/defaultAction",
				"the profile does not deny the calls that it leaves out", "set defaultAction to SCMP_ACT_ERRNO")
		}
		for i, rule := range profile.Syscalls {
			names := DangerousIn(rule)
			if r.class != nil && r.class.UserNamespaces && rule.Action == specs.ActAllow {
				names = slices.DeleteFunc(names, func(call string) bool { return spec.IsForUserNamespaces(rule, call) })
			}
			if len(names) > 0 {
				r.fail(SeccompAllowsDangerous, item(field+"/syscalls", i),
					"the profile allows "+strings.Join(names, ", "),
					"take that out of the rule")
			}
		}
		// Older gVisor ignores the profile without the flag, and says nothing.
		switch value, index := r.spec.Runtime.Flag("oci-seccomp"); {
		case index < 0:
			r.fail(SeccompNotApplied, "/runtime/flags", "not every gVisor applies the profile unasked",
				"add --oci-seccomp")
		case value != "true":
			r.fail(SeccompNotApplied, item("/runtime/flags", index),
				fmt.Sprintf("%s makes gVisor ignore the profile", r.spec.Runtime.Flags[index]), "remove the flag")
		}
	},
	Fixes: []Fix{
		{
			For:        rules(SeccompUnconfined, Unread),
			Docker:     "use Docker's default profile: remove `--security-opt seccomp=...`",
			Compose:    "use Docker's default profile: remove `seccomp` from `security_opt`",
			Kubernetes: "write `seccompProfile: {type: RuntimeDefault}` in the Pod's securityContext",
			OCI:        "add linux.seccomp as `sandvet render --as oci` prints it",
		},
	},
}

var denyingActions = []specs.LinuxSeccompAction{
	specs.ActErrno, specs.ActKill, specs.ActKillThread, specs.ActKillProcess, specs.ActTrap,
}

// dangerousSyscalls make namespaces and mounts, load code into the kernel, or do I/O that a filter cannot see.
var dangerousSyscalls = strings.Fields(
	`clone clone3 unshare setns mount umount2 pivot_root fsopen fsmount move_mount open_tree bpf init_module
	finit_module kexec_load kexec_file_load io_uring_setup open_by_handle_at perf_event_open userfaultfd keyctl
	add_key`)

// DangerousIn lists the dangerous calls that a seccomp rule lets through.
func DangerousIn(rule specs.LinuxSyscall) []string {
	// Tracing is a denial for clone3, which is how it gets ENOSYS. Anywhere else it would be a tracer's choice.
	traceOnlyClone3 := rule.Action == specs.ActTrace && slices.Equal(rule.Names, []string{"clone3"})
	if traceOnlyClone3 || slices.Contains(denyingActions, rule.Action) {
		return nil
	}
	// Runtimes disagree on whether two conditions on one argument mean "and" or "or", so only a lone mask counts.
	masksNamespaces := len(rule.Args) == 1 && rule.Args[0].Index == 0 && rule.Args[0].Op == specs.OpMaskedEqual &&
		rule.Args[0].Value&syscalls.NamespaceCloneFlags == syscalls.NamespaceCloneFlags &&
		rule.Args[0].ValueTwo&syscalls.NamespaceCloneFlags == 0
	return slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool {
		return !slices.Contains(dangerousSyscalls, name) || name == "clone" && masksNamespaces
	})
}
