package witness_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestOurOwnLauncherBeforeTheStart(t *testing.T) {
	trySabotages(t, underSandvet, (*fakeHost).differences, harmless, inEverySandbox, inTheLimits, outsideAPod,
		againstWhatWasWritten, beforeTheStart)
}

func TestOurOwnLauncherWhileTheTaskRuns(t *testing.T) {
	trySabotages(t, startedBySandvet, (*fakeHost).differences, harmless, inEverySandbox, inTheLimits, outsideAPod,
		againstWhatWasWritten, whileRunning, inTheQuota)
}

func TestDocker(t *testing.T) {
	trySabotages(t, underDocker, (*fakeHost).differences, harmless, inEverySandbox, inTheLimits, outsideAPod,
		againstTheControls, whileRunning, inTheQuota)
}

func TestAPod(t *testing.T) {
	trySabotages(t, inAPod, (*fakeHost).differences, harmless, inEverySandbox, inTheLimits, againstTheControls,
		whileRunning, inTheQuota, onlyInAPod)
}

const (
	noRecord   = "UNREAD runsc's record of the sandbox cannot be read from RECORD: "
	cgroupHas  = "the sandbox's cgroup has "
	specAt     = "the sandbox's spec differs at: "
	imageAt    = "the image has been changed at: "
	notOurs    = "the gofer serves something that sandvet did not make, or with another size, on: "
	handedIn   = "the sandbox has been handed a socket of the host's since it was made"
	hostMount  = "400 304 254:0 /root/.ssh /opt/keys rw - ext4 /dev/vda rw\n"
	hiddenKeys = "the task can reach a host mount on /opt/keys (/root/.ssh of /dev/vda), which is not in its spec"
	unlisted   = "gVisor is running with flags that are not on the allowlist: "
	gone       = "UNREAD the sandbox's process is gone"
	sleeps     = "the runtime started /bin/sleep (DIGEST), which is not a pinned file"
	noSuchFile = ": no such file or directory"
)

var harmless = []sabotage{
	{"nothing", "", func(*fakeHost) {}},
	{"another place for the log", "", withFlag("--log=/var/log/runsc.json")},
	{"a lower limit", "", func(h *fakeHost) { h.setPids("100") }},
	{"the waiting helper outside the cgroup", "", func(h *fakeHost) { h.setCgroup(parking, "/") }},
	{"the gofer in a cgroup below", "", func(h *fakeHost) { h.setCgroup(gofer, h.cgroup+"/below") }},
	{"a stub with no command line", "", func(h *fakeHost) { h.addProcess(helper, 102, sentryFile) }},
	{"a process that is exiting", "", func(h *fakeHost) {
		h.addProcess(helper, 102, "/bin/sleep", "sleep")
		h.makeExiting(helper)
	}},
	{"a stream that is a socket", "", func(h *fakeHost) { h.link(sentry+"/fd/256", "socket:[800]") }},
	{"a connection to the control socket", "", func(h *fakeHost) {
		h.link(sentry+"/fd/30", "socket:[800]")
		h.add(parent+"/net/unix", "00000000adb: 00000003 00000000 00000000 0001 03 800 runsc-"+h.sandboxID+".sock\n")
	}},
}

var inEverySandbox = []sabotage{
	{"another kernel", sleeps, func(h *fakeHost) { h.link(sentry+"/exe", "/bin/sleep") }},
	{"another gofer", sleeps, func(h *fakeHost) { h.link(gofer+"/exe", "/bin/sleep") }},
	{"a helper below the sandbox", sleeps, func(h *fakeHost) { h.addProcess(helper, 102, "/bin/sleep", "sleep") }},
	{
		"an edited runsc", "the runtime started /usr/local/bin/runsc (DIGEST), which is not a pinned file",
		func(h *fakeHost) { h.add(runscFile, "\n") },
	},
	{
		"the gofer outside the cgroup", "the gofer is outside the cgroup that has the limits",
		func(h *fakeHost) { h.setCgroup(gofer, h.cgroup+"-other") },
	},
	{
		"runsc under its waiting helper's name", "a process of the sandbox is outside the cgroup that has the limits",
		func(h *fakeHost) {
			h.addProcess(helper, 102, runscFile, "runsc-fd-parking")
			h.setCgroup(helper, "/")
		},
	},
	{
		"a real-time gofer", "the gofer has a real-time priority, which no quota holds",
		func(h *fakeHost) { h.makeRealTime(gofer) },
	},
	{
		"the host's ipc namespace", "a process of the sandbox is in the host's ipc namespace",
		func(h *fakeHost) { h.setNamespaces(sentry, "host", "ipc") },
	},
	{
		"the parent's mount namespace", "the gofer is in the host's mnt namespace",
		func(h *fakeHost) { h.link(gofer+"/ns/mnt", parent+"/ns/mnt") },
	},
	{
		"the host's network", "the sandbox is in the host's network namespace",
		func(h *fakeHost) { h.setNamespaces(sentry, "host", "net") },
	},
	{"a host folder deep in the root", hiddenKeys, func(h *fakeHost) { h.add(gofer+"/mountinfo", hostMount) }},
	{
		"a host folder over the volume",
		"the task can reach a host mount on /workspace (/home of /dev/vda), which is not in its spec",
		func(h *fakeHost) { h.add(gofer+"/mountinfo", "400 304 254:0 /home /workspace rw - ext4 /dev/vda rw\n") },
	},
	{"a file added to the image", imageAt + "/key", func(h *fakeHost) { h.write(h.upper+"/key", "secret") }},
	{"an empty file added to the image", imageAt + "/.marker", func(h *fakeHost) { h.write(h.upper+"/.marker", "") }},
	{"a link added to the image", imageAt + "/bin", func(h *fakeHost) { h.link(h.upper+"/bin", "workspace") }},
	{
		"seccomp only on the gofer's command line",
		"gVisor's kernel is running without --oci-seccomp=true, which another of its processes has",
		func(h *fakeHost) { h.replace(sentry+"/cmdline", "--oci-seccomp=true\x00", "") },
	},
	{
		"a command line that is cut short", "the sandbox's command line does not show its flags",
		func(h *fakeHost) { h.write(sentry+"/cmdline", "runsc-sandbox\x00") },
	},

	{"no record", noRecord + "file does not exist", func(h *fakeHost) { h.remove(h.recordFile(h.sandboxID)) }},
	{
		"a record that is cut short", noRecord + "unexpected end of JSON input",
		func(h *fakeHost) { h.write(h.recordFile(h.sandboxID), h.read(h.recordFile(h.sandboxID))[:500]) },
	},
	{
		"a record of another process", noRecord + "it is of another process",
		func(h *fakeHost) { h.replace(h.recordFile(h.sandboxID), `"pid":102`, `"pid":7`) },
	},
	{"a folder as the record", noRecord + "it is not a regular file", func(h *fakeHost) {
		h.remove(h.recordFile(h.sandboxID))
		h.mkdir(h.recordFile(h.sandboxID))
	}},
	{
		"a record with no process",
		"UNREAD runsc's record of the sandbox cannot be read: it is not the OCI spec of a Linux process",
		inSpec(func(config *specs.Spec) { config.Process = nil }),
	},
	{
		"a gofer with another pid", "UNREAD the sandbox's gofer cannot be found",
		func(h *fakeHost) { h.replace(gofer+"/status", "NSpid:\t101", "NSpid:\t7") },
	},
	{
		"a gofer in the host's root", "UNREAD the gofer is not confined to the sandbox's root",
		func(h *fakeHost) { h.link(gofer+"/root", "/") },
	},
	{
		"no mount table", "UNREAD the gofer's mounts cannot be read: open /proc/101/mountinfo" + noSuchFile,
		func(h *fakeHost) { h.remove(gofer + "/mountinfo") },
	},
	{"no mounts at all", "UNREAD the gofer does not serve /", func(h *fakeHost) { h.write(gofer+"/mountinfo", "") }},
	{
		"a volume that is not mounted", "UNREAD the gofer does not serve /workspace",
		func(h *fakeHost) { h.replace(gofer+"/mountinfo", " /workspace ", " /other ") },
	},
	{
		"no upper folder",
		"UNREAD what was added to the image cannot be read: lstat /proc/100/rootUPPER" + noSuchFile,
		func(h *fakeHost) { h.remove(h.upper) },
	},
	{
		"no executable", "UNREAD the sandbox's executable cannot be read: open /proc/102/exe" + noSuchFile,
		func(h *fakeHost) { h.remove(sentry + "/exe") },
	},
	{
		"no namespace", "UNREAD the namespaces of the gofer cannot be read: stat /proc/101/ns/uts" + noSuchFile,
		func(h *fakeHost) { h.remove(gofer + "/ns/uts") },
	},
	{
		"no network namespace",
		"UNREAD the sandbox's network namespace cannot be read: readlink /proc/102/ns/net" + noSuchFile,
		func(h *fakeHost) { h.remove(sentry + "/ns/net") },
	},
	{
		"no cgroup file", "the gofer is outside the cgroup that has the limits",
		func(h *fakeHost) { h.remove(gofer + "/cgroup") },
	},
}

var inTheLimits = []sabotage{
	{
		"more memory", cgroupHas + "a memory limit of 4294967296, not 805306368",
		func(h *fakeHost) { h.setMemory(4<<30, 0) },
	},
	{"no memory limit", cgroupHas + "no memory limit, and no swap limit", func(h *fakeHost) {
		h.write("/proc/meminfo", "SwapTotal: 1024 kB\n")
		h.setLimit("memory.limit_in_bytes", "9223372036854771712", "memory.max", "max")
		h.setLimit("memory.memsw.limit_in_bytes", "9223372036854771712", "memory.swap.max", "max")
	}},
	{"swap", cgroupHas + "a swap limit of 4096, not 0", func(h *fakeHost) {
		h.write("/proc/meminfo", "SwapTotal: 1024 kB\n")
		h.setMemory(1<<20, 4096)
	}},
	{"more pids", cgroupHas + "a pids limit of 9999, not 1024", func(h *fakeHost) { h.setPids("9999") }},
	{"no pids limit", cgroupHas + "no pids limit", func(h *fakeHost) { h.setPids("max") }},
	{"an empty pids limit", cgroupHas + "no pids limit", func(h *fakeHost) { h.setPids("") }},
	{
		"a CPU burst", cgroupHas + "a CPU burst of 5000, not 0",
		func(h *fakeHost) { h.setLimit("cpu.cfs_burst_us", "5000", "cpu.max.burst", "5000") },
	},
}

var inTheQuota = []sabotage{
	{"no CPU quota", cgroupHas + "no CPU quota", func(h *fakeHost) { h.setCPU(-1, 100_000) }},
	{
		"twice the CPU quota", cgroupHas + "a CPU quota of 200000, not 100000",
		func(h *fakeHost) { h.setCPU(200_000, 100_000) },
	},
	{
		"the same quota over a longer period", cgroupHas + "a CPU period of 500000, not 100000",
		func(h *fakeHost) { h.setCPU(500_000, 500_000) },
	},
}

var whileRunning = []sabotage{
	{
		"one thread outside the cgroup", "a process of the sandbox is outside the cgroup that has the limits",
		func(h *fakeHost) { h.setCgroup(sentry+"/task/900", "/") },
	},
	{
		"one real-time thread", "the gofer has a real-time priority, which no quota holds",
		func(h *fakeHost) { h.makeRealTime(gofer + "/task/900") },
	},
	{
		"no list of threads", "UNREAD the threads of the gofer cannot be read: open /proc/101/task" + noSuchFile,
		func(h *fakeHost) { h.remove(gofer + "/task") },
	},
}

func addInterface(h *fakeHost) {
	h.Interfaces = append(h.Interfaces, net.Interface{Name: "eth0", Flags: net.FlagUp})
}

var outsideAPod = []sabotage{
	{"an interface", "the sandbox's network namespace has the interface eth0", addInterface},
	{
		"no right to enter the network", "UNREAD the sandbox's network namespace cannot be read: refused",
		func(h *fakeHost) { h.Refusal = errors.New("refused") },
	},
	{"a socket that was handed in", handedIn, func(h *fakeHost) { h.link(sentry+"/fd/30", "socket:[800]") }},
	{"a socket to another service of the host", handedIn, func(h *fakeHost) {
		h.link(sentry+"/fd/30", "socket:[800]")
		h.add(parent+"/net/unix", "00000000adb: 00000003 00000000 00000000 0001 03 800 /run/trace.sock\n")
	}},
	{
		"no list of descriptors", "UNREAD the sandbox's descriptors cannot be read: open /proc/102/fd" + noSuchFile,
		func(h *fakeHost) { h.remove(sentry + "/fd") },
	},
}

var onlyInAPod = []sabotage{
	{
		"a second interface", "the Pod has more than one network interface, and a NetworkPolicy covers only the first",
		func(h *fakeHost) {
			h.add(sentry+"/net/packet", "0000000001 3      3    0003   3     1 0      0      723\n")
		},
	},
	{
		"an empty table of packet sockets",
		"UNREAD the sandbox's network namespace cannot be read: it has no table of packet sockets",
		func(h *fakeHost) { h.write(sentry+"/net/packet", "") },
	},
	{
		"a container's record that is cut short",
		"UNREAD runsc's record of the container cannot be read: unexpected end of JSON input",
		func(h *fakeHost) { h.write(h.recordFile(h.id), "{") },
	},
	{
		"another Pod's namespace", "the task joins an existing ipc namespace",
		inSpec(func(c *specs.Spec) { c.Linux.Namespaces[1].Path = "/proc/7/ns/ipc" }),
	},
	{
		"an annotation that sets a flag", "the annotation dev.gvisor.flag.host-uds reconfigures gVisor",
		inSpec(func(c *specs.Spec) {
			c.Annotations["dev.gvisor.flag.host-uds"] = "open"
		}),
	},
}

var hook = &specs.Hooks{Poststop: []specs.Hook{{Path: "/bin/true", Args: []string{"true", "never-print-me"}}}}

func withUnknownField(h *fakeHost) {
	h.replace(h.recordFile(h.id), `"ociVersion"`, `"future":1,"ociVersion"`)
}

func withoutSeccompFlag(h *fakeHost) {
	h.replace(sentry+"/cmdline", "--oci-seccomp=true\x00", "")
	h.replace(gofer+"/cmdline", "--oci-seccomp=true\x00", "")
}

func withHostFile(h *fakeHost) { h.replace(sentry+"/cmdline", "--setup-root", "--pass-fd=100:7") }

var againstWhatWasWritten = []sabotage{
	{"--strace", unlisted + "--strace=true", withFlag("--strace=true")},
	{
		"an allowed flag", "gVisor is running with flags that are not under runtime.flags: --watchdog-action=panic",
		withFlag("--watchdog-action=panic"),
	},
	{"no --oci-seccomp", "gVisor is running without: --oci-seccomp", withoutSeccompFlag},
	{
		"a host file on a descriptor", unlisted + "--pass-fd=100:7",
		withHostFile,
	},
	{"a hook", specAt + "/hooks (added)", inSpec(func(c *specs.Spec) { c.Hooks = hook })},
	{"root", specAt + "/process/user/uid (0, not 10001)", inSpec(func(c *specs.Spec) { c.Process.User.UID = 0 })},
	{"no seccomp", specAt + "/linux/seccomp (removed)", inSpec(func(c *specs.Spec) { c.Linux.Seccomp = nil })},
	{"a writable root", specAt + "/root/readonly (removed)", inSpec(func(c *specs.Spec) { c.Root.Readonly = false })},
	{"an argument", specAt + "/process/args/1", inSpec(func(c *specs.Spec) { c.Process.Args[1] += "!" })},
	{"a variable", specAt + "/process/env (TOKEN added)", inSpec(func(c *specs.Spec) {
		c.Process.Env = append(c.Process.Env, "TOKEN=never-print-me")
	})},
	{"a /dev/shm", specAt + "/mounts (/dev/shm added)", inSpec(func(c *specs.Spec) {
		c.Mounts = append(c.Mounts, specs.Mount{Type: "tmpfs", Source: "shm", Destination: "/dev/shm"})
	})},
	{"an unknown field in the record", "the spec has unknown fields: future", withUnknownField},
	{
		"a field that runsc dropped", "the spec has unknown fields: future",
		func(h *fakeHost) { h.replace(h.bundle+"/config.json", "{", `{"future":1,`) },
	},
	{
		"a config.json that is cut short", "the bundle's config.json has been removed or damaged",
		func(h *fakeHost) { h.write(h.bundle+"/config.json", "{") },
	},
	{"a larger volume", notOurs + "/workspace", func(h *fakeHost) { h.replace(gofer+"/mountinfo", "8192k", "1g") }},
	{"another volume on the same path", notOurs + "/workspace", func(h *fakeHost) {
		testkit.Check(os.Rename(h.Root+h.rootfs+"/workspace", h.Root+"/old"))
		h.mkdir(h.rootfs + "/workspace")
	}},
	{
		"a host folder as a layer of the root", notOurs + "/",
		func(h *fakeHost) { h.replace(gofer+"/mountinfo", "lowerdir=", "lowerdir=/home:") },
	},
	{"our /etc/passwd replaced", imageAt + "/etc/passwd", func(h *fakeHost) {
		h.write("/new", "root::0:0::/:/bin/sh\n")
		testkit.Check(os.Rename(h.Root+"/new", h.Root+h.upper+"/etc/passwd"))
	}},
	{"our /etc/passwd removed", imageAt + "/etc/passwd", func(h *fakeHost) { h.remove(h.upper + "/etc/passwd") }},
	{"a root that anyone owns", imageAt + "/", func(h *fakeHost) { testkit.Check(os.Chmod(h.Root+h.upper, 0o777)) }},
	{"a helper beside the sandbox", sleeps, func(h *fakeHost) { h.addChild(helper, "/bin/sleep", "sleep", "60") }},
}

var beforeTheStart = []sabotage{
	{"no CPU quota yet", "", func(h *fakeHost) { h.setCPU(-1, 100_000) }},
	{
		"a filled volume", "before the task, something has put files in, or taken them from: /workspace",
		func(h *fakeHost) { h.Usage.Blocks++ },
	},
	{
		"an empty file in the volume", "before the task, something has put files in, or taken them from: /workspace",
		func(h *fakeHost) { h.Usage.Files++ },
	},
	{
		"a host file as the input", "these standard streams are not the supervisor's: input",
		func(h *fakeHost) { h.link(sentry+"/fd/253", "/bin/sleep") },
	},
	{"no open file, as in the middle of an exec", "UNREAD the sandbox's open files cannot be read", func(h *fakeHost) {
		h.remove(sentry + "/fd")
		h.mkdir(sentry + "/fd")
	}},
	{"a sandbox that has gone", gone, func(h *fakeHost) { h.remove(sentry) }},
	{"a stat that is cut short", gone, func(h *fakeHost) { h.write(sentry+"/stat", "1") }},
	{"a wiped command line", gone, func(h *fakeHost) { h.write(sentry+"/cmdline", "") }},
}

var againstTheControls = []sabotage{
	{
		"--strace", "the flag --strace is not on the allowlist",
		withFlag("--strace=true"),
	},
	{
		"the host's network stack", "--network=host gives the task the host kernel's network stack\n" +
			"the flag --network=host is not on the allowlist",
		withFlag("--network=host"),
	},
	{
		"no --oci-seccomp", "not every gVisor applies the profile unasked",
		withoutSeccompFlag,
	},
	{
		"a host file on a descriptor", "the flag --pass-fd is not on the allowlist",
		withHostFile,
	},
	{
		"a hook",
		"a hook can connect the task's network namespace, as Docker's does\nan OCI hook runs on the host, as root",
		inSpec(func(c *specs.Spec) { c.Hooks = hook }),
	},
	{
		"root", "the task runs as root",
		inSpec(func(c *specs.Spec) { c.Process.User.UID = 0 }),
	},
	{
		"no seccomp", "the task runs with no seccomp profile",
		inSpec(func(c *specs.Spec) { c.Linux.Seccomp = nil }),
	},
	{
		"a writable root", "the root file system is writable",
		inSpec(func(c *specs.Spec) { c.Root.Readonly = false }),
	},
	{"a capability", "the task has capabilities: CAP_SYS_ADMIN", inSpec(func(c *specs.Spec) {
		c.Process.Capabilities.Ambient = []string{"CAP_SYS_ADMIN"}
	})},
	{
		"a secret", "the class does not declare API_TOKEN with this value",
		inSpec(func(c *specs.Spec) { c.Process.Env = append(c.Process.Env, "API_TOKEN=never-print-me") }),
	},
	{"an unknown field", "sandvet does not check future, which can weaken the sandbox", withUnknownField},
	{
		"a larger volume", "the size of /workspace is limited to 4GiB, above the class's 256MiB",
		func(h *fakeHost) { h.replace(gofer+"/mountinfo", "8192k", "4194304k") },
	},
	{
		"a host file over the engine's /etc/hostname",
		"the host path /var/lib/engine/containers/ID/hostname is mounted on /etc/hostname",
		func(h *fakeHost) { h.replace(gofer+"/mountinfo", h.hostnameFile(), "/etc/shadow") },
	},
}

// A short task can be over before it is read as a running one.
func TestAfterTheEnd(t *testing.T) {
	ended := func(t testing.TB) *fakeHost {
		h := underSandvet(t)
		assert.Equal(t, h.differences(), "")
		h.sandbox.KeepReadable()
		t.Cleanup(h.sandbox.Release)
		h.start()
		for _, folder := range []string{gofer, sentry, parking} {
			h.makeExiting(folder)
		}
		return h
	}
	trySabotages(t, ended, (*fakeHost).differences, inTheLimits, inTheQuota, []sabotage{
		{"nothing", "", func(*fakeHost) {}},
		{"a late host mount", hiddenKeys, func(h *fakeHost) { h.add(gofer+"/mountinfo", hostMount) }},
		{"a grown volume", notOurs + "/workspace", func(h *fakeHost) { h.replace(gofer+"/mountinfo", "8192k", "1g") }},
		{"a late interface", "the sandbox's network namespace has the interface eth0", addInterface},
		{"a late file", imageAt + "/key", func(h *fakeHost) { h.write(h.upper+"/key", "") }},
		{"a late hook", specAt + "/hooks (added)", inSpec(func(c *specs.Spec) { c.Hooks = hook })},
		{"a helper that stays", sleeps, func(h *fakeHost) { h.addChild(helper, "/bin/sleep", "sleep") }},
		{
			"a damaged record", "UNREAD runsc's record of the sandbox cannot be read: unexpected end of JSON input",
			func(h *fakeHost) { h.write(h.recordFile(h.id), "{") },
		},
		{"a launcher that has gone too", "", func(h *fakeHost) { h.remove(parent) }},
	})
}

func TestWhatFixturesAsk(t *testing.T) {
	h := startedBySandvet(t)
	assert.Equal(t, testkit.Must(h.sandbox.Executable(h.build)), "gvisor-bin/gvisor_sentry")
	assert.Equal(t, strings.Join(testkit.Must(h.sandbox.IsolationFlags()), " "), "--network=none --oci-seccomp=true")
	assert.Equal(t, h.sandbox.HostProcesses(h.id), 2)
	assert.Equal(t, h.sandbox.CPU().Milliseconds(), int64(3*70), "with no counter, the processes are added up")
	assert.Equal(t, h.sandbox.UDPSockets(), -1)
	h.write(sentry+"/net/udp", "  sl  local_address rem_address\n 1: 0100007F:0035 00000000:0000\n")
	assert.Equal(t, h.sandbox.UDPSockets(), 1)

	h.link(gofer+"/exe", "/bin/sleep")
	_, err := h.sandbox.Executable(h.build)
	assert.ErrorIs(t, err, witness.ErrUnpinned)
	h.remove(gofer + "/exe")
	_, err = h.sandbox.Executable(h.build)
	assert.ErrorContains(t, err, "cannot be read")
}

func TestWhatTheAgentAsks(t *testing.T) {
	h := inAPod(t)
	assert.Equal(t, testkit.Must(h.sandbox.RootPath()), h.Root+parent+"/root"+h.rootfs)
	assert.Equal(t, testkit.Must(h.sandbox.RunscPath("")), h.Root+runscFile)
	assert.Check(t, h.FindContainer(strings.Repeat("e", 64)) == nil)
	assert.Check(t, !h.sandbox.Ended())
	h.makeExiting(gofer)
	assert.Check(t, h.sandbox.Ended(), "a Pod's sandbox outlives its container")

	// A container on the host's kernel is found by its cgroup.
	h.addChild(helper, "/bin/sleep", "sleep")
	h.setCgroup(helper, h.cgroup+"/"+strings.Repeat("e", 64))
	_, err := h.FindContainer(strings.Repeat("e", 64)).Executable(h.build)
	assert.ErrorIs(t, err, witness.ErrUnpinned)
}

// BenchmarkReading measures the witness's own work. Files in /proc take longer to read than these do.
func BenchmarkReading(b *testing.B) {
	h := startedBySandvet(b)
	for b.Loop() {
		assert.Equal(b, h.differences(), "")
	}
}
