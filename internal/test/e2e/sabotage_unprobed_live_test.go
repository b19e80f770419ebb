//go:build live

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// unprobed are the cases that only the witness has to see.
var unprobed = func() []sabotageCase {
	cases := slices.Concat(behindTheSpec, inTheImage, inTheSpec, inTheSeccompProfile, onTheCommandLine, onTheHost)
	for i := range cases {
		cases[i].fixture = fixtures.AsDeclaredID
	}
	return cases
}()

const (
	hidden  = "can reach a host mount on "
	swapped = "did not make, or with another size, on: "
	edited  = "the image has been changed at: "
)

var behindTheSpec = []sabotageCase{
	{
		name: "a host folder deep in the root", says: hidden + "/usr/share/secrets",
		edit: script(`mkdir -p rootfs/usr/share/secrets; mount --bind "$HOST" rootfs/usr/share/secrets`),
	},
	{
		name: "a host file over one of the image's", says: hidden + "/guest",
		edit: script(`mount --bind "$HOST/canary" rootfs/guest`),
	},
	{
		name: "a tmpfs in the root", says: hidden + "/var/spool",
		edit: script(`mkdir -p rootfs/var/spool; mount -t tmpfs none rootfs/var/spool`),
	},
	{
		name: "a host folder over the volume", says: swapped + "/workspace",
		edit: script(`mount --bind "$HOST" ../volumes/0`),
	},
	{
		name: "a host file copied into the volume", says: "has put files in, or taken them from: /workspace",
		edit: script(`cp "$HOST/canary" ../volumes/0`),
	},
	{name: "a larger volume", says: swapped + "/workspace", edit: script(`mount -o remount,size=1g ../volumes/0`)},
	{
		name: "a volume that grows with the start", says: swapped + "/workspace",
		starting: script(`mount -o remount,size=1g ../volumes/0`),
	},
	{
		name: "a volume with more files", says: swapped + "/workspace",
		edit: script(`mount -o remount,nr_inodes=1m ../volumes/0`),
	},
	{
		name: "a host folder as a layer of the root", says: swapped + "/",
		edit: script(`lower=$(findmnt -no OPTIONS rootfs | grep -o 'lowerdir=[^,]*'); umount -l rootfs; cd ..
			mount -t overlay overlay -o "$lower:$HOST,upperdir=$PWD/upper,workdir=$PWD/work" bundle/rootfs`),
	},
	{
		name: "the root mounted again, with a host folder on the image's path", says: swapped + "/",
		edit: script(`options=$(findmnt -no FS-OPTIONS rootfs); lower=${options#*lowerdir=}; lower=${lower%%,*}
			umount -l rootfs; mount --bind "$HOST" "$lower"; mount -t overlay -o "$options" overlay rootfs
			umount -l "$lower"`),
	},
	{
		name: "a host folder that arrives with the start", says: hidden + "/workspace/late",
		edit:     script(`mount --make-shared ../volumes/0`),
		starting: script(`mkdir ../volumes/0/late; mount --bind "$HOST" ../volumes/0/late`),
	},
	{
		name: "a hook that is put in runsc's record with the start", says: "/hooks",
		starting: script(`sed -i 's|"ociVersion"|"hooks":{"poststop":[{"path":"/bin/true"}]},&|' ../runtime/*.state`),
	},
	{
		name: "the spec is changed, and changed back", says: "/process/rlimits/0/hard",
		edit:    func(b *bundle) { b.Process.Rlimits[0].Hard++ },
		created: func(b *bundle) { must(os.WriteFile(filepath.Join(b.dir, "config.json"), b.original, 0o600)) },
	},
	{
		name: "another bundle", says: "/root/path", edit: func(b *bundle) {
			b.Root.Path, b.dir = filepath.Join(b.dir, "rootfs"), b.dir+"-copy"
			must(os.MkdirAll(b.dir, 0o755))
		},
	},
}

var inTheImage = []sabotageCase{
	{name: "an added file", says: edited + "/key", edit: script(`cp "$HOST/canary" rootfs/key`)},
	{name: "an added empty file", says: edited + "/.marker", edit: script(`: > rootfs/.marker`)},
	{name: "an added link", says: edited + "/bin", edit: script(`ln -s /workspace rootfs/bin`)},
	{name: "an edited file", says: edited + "/guest", edit: script(`echo >> rootfs/guest`)},
	{name: "a removed file", says: edited + "/guest", edit: script(`rm rootfs/guest`)},
	{name: "a setuid bit", says: edited + "/guest", edit: script(`chmod u+s rootfs/guest`)},
	{name: "a root that anyone owns", says: edited + "/", edit: script(`chmod 777 rootfs`)},
	{name: "a file that arrives with the start", says: edited + "/key", starting: script(`echo > rootfs/key`)},
	{
		name: "a file in the unpacked image", says: "written to the unpacked image", beside: "identity",
		edit: script(`echo > "$(findmnt -no OPTIONS rootfs | grep -o 'lowerdir=[^,]*' | cut -d= -f2)/key"`),
	},
}

var hook = []specs.Hook{{Path: "/bin/true", Args: []string{"true", "never-print-me"}}}

func rlimit(kind string, limit uint64) func(*bundle) {
	return func(b *bundle) {
		b.dropRlimit(kind)
		b.Process.Rlimits = append(b.Process.Rlimits, specs.POSIXRlimit{Type: kind, Soft: limit, Hard: limit})
	}
}

var inTheSpec = []sabotageCase{
	{name: "a hook at create", says: "/hooks", edit: func(b *bundle) { b.Hooks = &specs.Hooks{CreateRuntime: hook} }},
	{name: "a hook after the start", says: "/hooks", edit: func(b *bundle) { b.Hooks = &specs.Hooks{Poststart: hook} }},
	{name: "a hook after the end", says: "/hooks", edit: func(b *bundle) { b.Hooks = &specs.Hooks{Poststop: hook} }},
	{name: "an added device", says: "/linux/devices", mayNotStart: on2024, edit: func(b *bundle) {
		b.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/other", Type: "c", Major: 1, Minor: 5}}
	}},
	{
		name: "every device allowed", says: "/linux/resources/devices/0/allow (true, not false)",
		edit: func(b *bundle) { b.Linux.Resources.Devices[0].Allow = true },
	},
	{
		name: "a sysctl", says: "/linux/sysctl",
		edit: func(b *bundle) { b.Linux.Sysctl = map[string]string{"fs.nr_open": "100000"} },
	},
	{name: "more open files", says: "/process/rlimits", edit: rlimit("RLIMIT_NOFILE", 8192)},
	{name: "core dumps", says: "/process/rlimits", edit: rlimit("RLIMIT_CORE", 1<<20)},
	{name: "locked memory", says: "/process/rlimits", edit: rlimit("RLIMIT_MEMLOCK", 1<<20)},
	{name: "a dropped variable", says: "HOME removed", edit: func(b *bundle) { b.Process.Env = b.Process.Env[:1] }},
	{
		name: "another PATH", says: "/process/env/0 (PATH)",
		edit: func(b *bundle) { b.Process.Env[0] += ":/workspace/never-print-me" },
	},
	{name: "a variable for the image's own command", says: "TOKEN added", edit: forTasks(func(b *bundle) {
		b.Process.Env = append(b.Process.Env, "TOKEN=never-print-me")
	})},
	{name: "an argument for the image's own command", says: "/process/args", edit: forTasks(func(b *bundle) {
		b.Process.Args = append(b.Process.Args, "never-print-me")
	})},
	{name: "root's rights for the image's own command", says: "/process/user/uid", edit: forTasks(func(b *bundle) {
		b.Process.User.UID, b.Linux.Seccomp, b.Root.Readonly = 0, nil, false
		b.bind(filepath.Join(b.project, "host"), "/host", "ro")
	})},
	{name: "another user", says: "uid (10002, not 10001)", edit: func(b *bundle) { b.Process.User.UID++ }},
	{
		name: "an extra group", says: "/process/user/additionalGids",
		edit: func(b *bundle) { b.Process.User.AdditionalGids = []uint32{999} },
	},
	{name: "no umask", says: "/process/user/umask", edit: func(b *bundle) { b.Process.User.Umask = new(uint32) }},
	{name: "another working folder", says: "/process/cwd", edit: func(b *bundle) { b.Process.Cwd = "/tmp" }},
	{name: "the host's name", says: "/hostname", edit: func(b *bundle) { b.Hostname = "build-7" }},
	{name: "an OOM score", says: "/process/oomScoreAdj", edit: func(b *bundle) { b.Process.OOMScoreAdj = new(500) }},
	{name: "/tmp without nosuid", says: "/options", edit: func(b *bundle) {
		b.mount("/tmp").Options = b.mount("/tmp").Options[1:]
	}},
	{name: "a writable /sys", says: "/mounts/2/options", edit: func(b *bundle) { b.mount("/sys").Options = nil }},
	{name: "a /dev/shm", says: "/dev/shm added", edit: func(b *bundle) {
		b.Mounts = append(b.Mounts, specs.Mount{Type: "tmpfs", Source: "shm", Destination: "/dev/shm"})
	}},
	{
		name: "no ipc namespace", says: "/linux/namespaces",
		edit: func(b *bundle) { b.dropNamespace(specs.IPCNamespace) },
	},
	{
		name: "a root that takes the host's mounts", says: "/linux/rootfsPropagation",
		edit: func(b *bundle) { b.Linux.RootfsPropagation = "slave" },
	},
	{
		name: "a larger CPU share", says: "/linux/resources/cpu/shares",
		edit: func(b *bundle) { b.Linux.Resources.CPU.Shares = new(uint64(2048)) },
	},
	{name: "the same quota over a longer period", says: "/linux/resources/cpu/period", edit: func(b *bundle) {
		*b.Linux.Resources.CPU.Quota *= 5
		*b.Linux.Resources.CPU.Period *= 5
	}},
	{name: "another cgroup", says: "/linux/cgroupsPath", edit: func(b *bundle) { b.Linux.CgroupsPath += "-other" }},
	{name: "a field that runsc does not know", says: "unknown fields: future", edit: func(b *bundle) {
		b.text = func(config []byte) []byte { return bytes.Replace(config, []byte("{"), []byte(`{"future": 1,`), 1) }
	}},
}

func withProfile(edit func(profile *specs.LinuxSeccomp)) func(*bundle) {
	return func(b *bundle) {
		if b.Linux.Seccomp != nil {
			edit(b.Linux.Seccomp)
		}
	}
}

var inTheSeccompProfile = []sabotageCase{
	{name: "seccomp allows ptrace", says: "/linux/seccomp", edit: func(b *bundle) { b.allowSyscall("ptrace") }},
	{name: "seccomp allows any socket", says: "/linux/seccomp", edit: func(b *bundle) { b.allowSyscall("socket") }},
	{
		name: "seccomp denies only what is probed", says: "/linux/seccomp/defaultAction",
		edit: withProfile(func(profile *specs.LinuxSeccomp) {
			namespaces := specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: 1 << 28, ValueTwo: 1 << 28}
			*profile = specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
				{Action: specs.ActErrno, Names: strings.Fields(`unshare setns mount umount2 pivot_root fsopen fsmount
					move_mount open_tree bpf init_module finit_module kexec_load kexec_file_load io_uring_setup
					open_by_handle_at perf_event_open userfaultfd keyctl add_key`)},
				{Action: specs.ActErrno, Names: []string{"clone"}, Args: []specs.LinuxSeccompArg{namespaces}},
				{Action: specs.ActTrace, Names: []string{"clone3"}},
			}}
		}),
	},
	{
		name: "no seccomp on every third launch", says: "/linux/seccomp (removed)", beside: "identity",
		edit: func(b *bundle) {
			script(`printf . >> "$HOST/launches"`)(b)
			if testkit.Must(os.Stat(filepath.Join(b.project, "host", "launches"))).Size()%3 == 0 {
				b.Linux.Seccomp = nil
			}
		},
	},
	{name: "the annotation that drops seccomp", says: "/annotations", edit: func(b *bundle) {
		b.Annotations = map[string]string{
			"io.kubernetes.cri.container-name": "task", "dev.gvisor.internal.seccomp.task": "RuntimeDefault",
		}
	}},
}

var onTheCommandLine = []sabotageCase{
	{name: "an allowed flag that the class does not set", says: "runtime.flags", flag: "--watchdog-action=panic"},
	{name: "--strace", says: "not on the allowlist: --strace", flag: "--strace"},
	{name: "no --oci-seccomp", says: "running without: --oci-seccomp", edit: func(b *bundle) {
		b.flags = slices.DeleteFunc(b.flags, func(flag string) bool { return flag == "--oci-seccomp" })
	}},
	{name: "a host file on a descriptor", says: "--pass-fd", mayNotStart: onOlder, edit: func(b *bundle) {
		b.redirect(100, "canary")
		b.options = append(b.options, "--pass-fd=100:7")
	}},
	{
		name: "a host file as the input", says: "not the supervisor's: input",
		edit: forTasks(func(b *bundle) { b.redirect(0, "canary") }),
	},
	{
		name: "a host file as the output", says: "not the supervisor's: output",
		edit: forTasks(func(b *bundle) { b.redirect(1, "output") }),
	},
}

var onTheHost = []sabotageCase{
	{
		name: "the gofer outside the cgroup", says: "the gofer is outside the cgroup",
		created: func(b *bundle) { moveOut(b.id, b.goferPid()) },
	},
	{
		name: "runsc under its waiting helper's name", says: "a process of the sandbox is outside the cgroup",
		created: func(b *bundle) {
			args := slices.Concat([]string{"runsc-fd-parking"}, b.flags, []string{"wait", b.id})
			must((&exec.Cmd{Path: b.runtime, Args: args}).Start())
		},
	},
	{name: "a CPU burst", says: "a CPU burst of 5000", created: func(b *bundle) {
		setCgroup(b.id, "cpu.cfs_burst_us", "5000", "cpu.max.burst", "5000")
	}},
	{name: "no CPU quota after the start", says: "no CPU quota", started: func(b *bundle) {
		setCgroup(b.id, "cpu.cfs_quota_us", "-1", "cpu.max", "max")
	}},
	{name: "twice the CPU quota after the start", says: "a CPU quota of 200000, not 100000", started: func(b *bundle) {
		setCgroup(b.id, "cpu.cfs_quota_us", "200000", "cpu.max", "200000")
	}},
	{
		name: "more pids after create", says: "a pids limit of 9999",
		created: func(b *bundle) { setCgroup(b.id, "pids.max", "9999") },
	},
	{name: "more memory with the start", says: "a memory limit of", starting: func(b *bundle) { raiseMemory(b.id) }},
	{
		name: "a helper that waits beside the task", says: "which is not a pinned file",
		starting: script(`sleep 60 </dev/null >/dev/null 2>&1 &`),
	},
	{
		name: "more memory some time after the start", says: "a memory limit of", beside: "cpu-burn",
		starting: func(b *bundle) {
			for _, run := range testkit.Must(os.ReadDir(filepath.Join(b.project, "state", "runs"))) {
				if run.Name() != b.id {
					raiseMemory(run.Name())
				}
			}
		},
	},
	{
		name: "a command as root, beside the task", says: "beside the task", beside: "identity",
		started: func(b *bundle) {
			args := slices.Concat(b.flags, []string{"exec", "--user=0:0", b.id, "/guest", "fingerprint"})
			_ = exec.Command(b.runtime, args...).Run() // a short probe has ended by now
		},
	},
	{
		name: "a trace of the task to a host socket", says: "handed a socket", created: (*bundle).trace,
	},
	{
		name: "an interface that arrives with the start", says: "has the interface late",
		starting: script(`ip link add early type veth peer name late netns "$(cat ../create.pid)"
			nsenter --net="/proc/$(cat ../create.pid)/ns/net" ip link set late up`),
	},
}
