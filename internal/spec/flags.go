package spec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Flag is one of gVisor's command-line flags.
type Flag struct{ Name, Value string }

// AllowedFlags maps each flag of runsc that a class may set to its allowed values. None of them gives the task
// more of the host than gVisor's defaults do.
var AllowedFlags = map[string][]string{
	"allow-suid":         {"false"},
	"cpu-num-from-quota": {"true", "false"},
	"directfs":           {"true", "false"},
	"file-access":        {"exclusive", "shared"},
	"file-access-mounts": {"exclusive", "shared"},
	"host-fifo":          {"none"},
	"host-uds":           {"none"},
	"ignore-cgroups":     {"false"},
	"net-raw":            {"false"},
	"network":            {"none"},
	"oci-seccomp":        {"true"},
	"overlay2":           {"none", "root:memory", "root:self"},
	"platform":           {"systrap", "kvm", "ptrace"},
	"watchdog-action":    {"log", "panic"},
}

// Allowed reports whether the flag, with this value, is on the allowlist.
func (f Flag) Allowed() bool { return slices.Contains(AllowedFlags[f.Name], f.Value) }

// The values of --network that keep a task off the host's network stack.
const (
	NoNetwork = "none"
	OwnStack  = "sandbox"
)

// AllowsFlag adds to the allowlist what only some specs need. A task that has the broker needs gVisor's own network
// stack. Somebody else's engine decides on the network itself, and may set what gives a task nothing.
func (s *Spec) AllowsFlag(f Flag) bool {
	return f.Allowed() || f == Flag{"network", OwnStack} && (s.Foreign || s.Egress != nil) ||
		s.Foreign && f.isHarmless()
}

// offByDefault are switches that no build turns on unasked.
var offByDefault = strings.Fields(
	`allow-flag-override allow-packet-socket-write allow-rootfs-tar-annotation alsologtostderr debug debug-to-user-log
	enable-core-tags fsgofer-host-uds gvisor-gro gvisor-marker-file iouring log-packets nvproxy nvproxy-docker overlay
	profile rdmaproxy reproduce-nat reproduce-nftables rootless strace strace-event tpuproxy tx-checksum-offload`)

// harmless matches the other defaults, a choice among allowed platforms, a log that holds nothing of the task's, and
// an allowed overlay with a size.
var harmless = regexp.MustCompile(`^((gso|software-gso|rx-checksum-offload|app-huge-pages)=true|qdisc=fifo|` +
	`host-settings=check|in-sandbox-cgroup=v1|landlock=disabled|` +
	`(debug-)?log-format=(text|json)|systemd-cgroup=.*|platform=auto|panic-log=.*|` +
	`overlay2=root:(memory|self),size=\w+)$`)

// isHarmless is for an engine's own settings. A class keeps to the shorter list, which the witness can read back.
func (f Flag) isHarmless() bool {
	return f.Value == "false" && slices.Contains(offByDefault, f.Name) || harmless.MatchString(f.Name+"="+f.Value)
}

// ParseFlag reads a flag as Go's flag package does: one dash or two, and a bare name means true.
// Anything else, such as a value in an argument of its own, has no name.
func ParseFlag(text string) Flag {
	body, dashed := strings.CutPrefix(text, "-")
	name, value, hasValue := strings.Cut(strings.TrimPrefix(body, "-"), "=")
	if !dashed {
		return Flag{}
	}
	if truth, err := strconv.ParseBool(value); !hasValue || err == nil {
		value = strconv.FormatBool(truth || !hasValue)
	}
	// Builds before October 2025 hand this one on under another name.
	if name == "watchdog-action" && value == "logWarning" {
		value = "log"
	}
	return Flag{name, value}
}

// Flag returns the value that a flag ends up with, and the index of the argument that set it, or -1.
func (r Runtime) Flag(name string) (value string, index int) {
	for i, text := range slices.Backward(r.Flags) {
		if flag := ParseFlag(text); flag.Name == name {
			return flag.Value, i
		}
	}
	return "", -1
}

// WithLauncherFlags appends the flags that every launch needs. One that is already set is not overridden: a harmful
// value should fail its control, not vanish.
func WithLauncherFlags(flags []string, network string) []string {
	return slices.Concat(flags,
		slices.DeleteFunc([]string{"--oci-seccomp", "--network=" + network}, func(needed string) bool {
			_, index := Runtime{Flags: flags}.Flag(ParseFlag(needed).Name)
			return index >= 0
		}))
}
