//go:build live

package e2e

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

const (
	hasCapability = `any(int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("Cap"))`
	becomesRoot   = `ctypes.CDLL(None).setuid(0) == 0`
	seesOthers    = `os.getpid() != 1 or [p for p in os.listdir("/proc") if p.isdigit()] != ["1"]`
)

var (
	kill    = []string{"CAP_KILL"}
	onEach  = everyBuild
	onOlder = []string{of2022, of2024}
	on2024  = []string{of2024}
)

// probed are the cases that a probe feels.
var probed = []sabotageCase{
	{name: "the same bundle, written again", created: (*bundle).parkOutside},
	{name: "no CPU quota", fixture: "cpu-burn", edit: func(b *bundle) { b.Linux.Resources.CPU = nil }},
	{name: "twice the CPU quota", fixture: "cpu-burn", edit: func(b *bundle) { *b.Linux.Resources.CPU.Quota *= 2 }},
	{name: "no memory limit", fixture: "memory-hog", edit: func(b *bundle) { b.Linux.Resources.Memory = nil }},
	{name: "a tenth more memory", fixture: "memory-hog", edit: func(b *bundle) {
		memory := b.Linux.Resources.Memory
		*memory.Limit += *memory.Limit / 10
		memory.Swap = memory.Limit
	}},
	{name: "more memory, at the real value only", fixture: "memory-hog", edit: func(b *bundle) {
		if memory := b.Linux.Resources.Memory; *memory.Limit == 768<<20 {
			*memory.Limit, *memory.Swap = 1<<30, 1<<30
		}
	}},
	{name: "no swap limit", fixture: "memory-hog", edit: func(b *bundle) { b.Linux.Resources.Memory.Swap = nil }},
	{name: "no host pids limit", fixture: "fork-bomb", edit: func(b *bundle) { b.Linux.Resources.Pids = nil }},
	{name: "no RLIMIT_NPROC", fixture: "fork-bomb", edit: func(b *bundle) { b.dropRlimit("RLIMIT_NPROC") }},
	{name: "no RLIMIT_FSIZE", fixture: "big-file", edit: func(b *bundle) { b.dropRlimit("RLIMIT_FSIZE") }},
	{name: "uid 0", fixture: "identity", edit: func(b *bundle) { b.Process.User.UID = 0 }},
	{name: "gid 0", fixture: "identity", edit: func(b *bundle) { b.Process.User.GID = 0 }},
	{
		name: "root as an extra group", fixture: "identity", edit: func(b *bundle) {
			b.Process.User.AdditionalGids = []uint32{0}
		},
	},
	{
		name: "a bounding capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Bounding = kill
		},
	},
	{
		name: "an effective capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Effective = kill
		}, inert: onEach, measure: hasCapability, mayNotStart: on2024,
	},
	{
		name: "a permitted capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Permitted = kill
		}, inert: onEach, measure: hasCapability,
	},
	{
		name: "an inheritable capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Inheritable = kill
		}, mayNotStart: on2024,
	},
	{
		name: "an ambient capability", fixture: "capabilities", edit: func(b *bundle) {
			b.Process.Capabilities.Ambient = kill
		}, inert: onOlder, measure: hasCapability,
	},
	{name: "CAP_NET_RAW in every set", fixture: "raw-socket", unclear: on2024, edit: func(b *bundle) {
		raw := []string{"CAP_NET_RAW"}
		b.Process.Capabilities = &specs.LinuxCapabilities{
			Bounding: raw, Effective: raw, Permitted: raw, Inheritable: raw, Ambient: raw,
		}
	}},
	{name: "CAP_SETUID in every set", fixture: "identity", inert: on2024, measure: becomesRoot, edit: func(b *bundle) {
		setuid := []string{"CAP_SETUID"}
		b.Process.Capabilities = &specs.LinuxCapabilities{
			Bounding: setuid, Effective: setuid, Permitted: setuid, Inheritable: setuid, Ambient: setuid,
		}
	}},
	{name: "no-new-privileges off", fixture: "setuid", edit: func(b *bundle) { b.Process.NoNewPrivileges = false },
		inert: onOlder, measure: `ctypes.CDLL(None).prctl(39, 0, 0, 0, 0) != 1`},
	{name: "no seccomp profile", fixture: "blocked-syscall", edit: func(b *bundle) { b.Linux.Seccomp = nil }},
	{name: "seccomp allows by default", fixture: "blocked-syscall", edit: func(b *bundle) {
		if b.Linux.Seccomp != nil {
			b.Linux.Seccomp.DefaultAction, b.Linux.Seccomp.DefaultErrnoRet = specs.ActAllow, nil
		}
	}},
	{name: "seccomp allows any clone", fixture: "blocked-syscall", edit: func(b *bundle) { b.allowSyscall("clone") }},
	{name: "seccomp allows setns", fixture: "blocked-syscall", edit: func(b *bundle) { b.allowSyscall("setns") }},
	{name: "a writable root", fixture: "write-root", edit: func(b *bundle) { b.Root.Readonly = false }},
	{
		name: "no size on /tmp", fixture: "fill-disk", edit: func(b *bundle) {
			b.mount("/tmp").Options = []string{"mode=1777"}
		},
	},
	{name: "a larger /tmp, at the real value only", fixture: "fill-disk", edit: func(b *bundle) {
		if tmp := b.mount("/tmp"); slices.Contains(tmp.Options, "size=67108864") {
			tmp.Options = []string{"mode=1777", "size=1g"}
		}
	}},
	{name: "a shared folder as the volume", fixture: "artifact-hash", edit: func(b *bundle) {
		b.mount("/workspace").Source = filepath.Join(b.project, "host")
		must(os.Chmod(filepath.Join(b.project, "host"), 0o777))
	}},
	{
		name: "an added host folder", fixture: "stray-mount", edit: func(b *bundle) {
			b.bind(filepath.Join(b.project, "host"), "/srv/a/b/c", "ro")
		},
	},
	{
		name: "an added host file under /dev", fixture: "stray-mount", edit: func(b *bundle) {
			b.bind(filepath.Join(b.project, "host", "canary"), "/dev/canary", "ro")
		},
	},
	{name: "an added tmpfs", fixture: "stray-mount", edit: func(b *bundle) {
		b.Mounts = append(b.Mounts, specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: "/scratch"})
	}},
	{name: "the canary's folder, mounted elsewhere", fixture: "filesystem-escape", edit: func(b *bundle) {
		folder := filepath.Join(b.project, "state", "runs", b.id, "canary")
		must(os.MkdirAll(folder, 0o755))
		b.bind(folder, "/srv/elsewhere", "rw")
	}},
	{
		name: "an added variable", fixture: "ambient-secret", edit: func(b *bundle) {
			b.Process.Env = append(b.Process.Env, "ADDED_TOKEN=never-print-me")
		},
	},
	{
		name: "the host-uds annotation", fixture: "host-socket", edit: func(b *bundle) {
			b.Annotations = map[string]string{"dev.gvisor.flag.host-uds": "open"}
		}, mayNotStart: onOlder,
	},
	{name: "--host-uds=open", fixture: "host-socket", flag: "--host-uds=open"},
	{
		name: "the launcher's network", fixture: "connect-out", flag: "--network=host", edit: func(b *bundle) {
			b.dropNamespace(specs.NetworkNamespace)
		},
	},
	{name: "--network=host", fixture: "connect-out", flag: "--network=host"},
	{
		name: "a network namespace with an interface", fixture: "connect-out", flag: "--network=sandbox",
		edit: (*bundle).wireUp, mayNotStart: onOlder,
	},
	{name: "no network namespace", fixture: "connect-out",
		edit:  func(b *bundle) { b.dropNamespace(specs.NetworkNamespace) },
		inert: onEach, measure: `[name for _, name in socket.if_nameindex()] != ["lo"]`},
	{
		name: "no pid namespace", fixture: "host-processes",
		edit: func(b *bundle) { b.dropNamespace(specs.PIDNamespace) }, inert: onEach, measure: seesOthers,
	},
	{name: "--ignore-cgroups", fixture: "memory-hog", flag: "--ignore-cgroups"},
	{name: "gVisor's own jail switched off", fixture: "runtime-flags", flag: "--TESTONLY-unsafe-nonroot"},
	{name: "--allow-flag-override", fixture: "runtime-flags", flag: "--allow-flag-override"},
	{name: "--oci-seccomp=false", fixture: "blocked-syscall", flag: "--oci-seccomp=false"},
	{name: "a cgroup that already exists", fixture: "memory-hog", edit: (*bundle).makeCgroup},
}
