package witness_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// These are the /proc folders of a fake host. The parent is a shim, or sandvet's watchdog.
const (
	parent  = "/proc/100"
	gofer   = "/proc/101"
	sentry  = "/proc/102"
	parking = "/proc/103"
	helper  = "/proc/104"
)

const (
	runscFile   = "/usr/local/bin/runsc"
	sentryFile  = "/usr/local/bin/gvisor-bin/gvisor_sentry"
	parkingFile = "/usr/local/bin/gvisor-bin/runsc-fd-parking"

	unixHeading   = "Num       RefCount Protocol Flags    Type St Inode Path\n"
	packetHeading = "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n"
)

// fakeHost is a folder with what /proc, the cgroups and runsc's state show while one sandbox runs. Links stand for the
// kernel's mounts, namespaces and descriptors.
type fakeHost struct {
	witness.StandIn
	t testing.TB
	// id is the container's that is read, and sandboxID its sandbox's. They differ only in a Pod.
	id, sandboxID string
	// These are paths as the host has them.
	state, bundle, rootfs, upper, cgroup string
	isV2                                 bool

	class  *spec.Class
	launch *spec.Spec
	build  spec.Build
	config specs.Spec
	status string
	flags  []string

	sandbox *witness.Sandbox
	tasks   []fakeTask
}

// newHost returns a host that has cgroups and gVisor's programs, and no sandbox yet.
func newHost(t testing.TB, isV2 bool) *fakeHost {
	h := &fakeHost{t: t, isV2: isV2, status: "running", class: &profile.Defaults().Class, build: spec.Build{}}
	h.Root, h.Dial = folderInMemory(t), h.dialSentry
	h.Interfaces = []net.Interface{{Name: "lo", Flags: net.FlagLoopback | net.FlagUp}, {Name: "tunl0"}}
	for _, file := range []string{runscFile, sentryFile, parkingFile, "/bin/sleep"} {
		h.write(file, "the program "+file)
		if name, isGVisors := strings.CutPrefix(file, "/usr/local/bin/"); isGVisors {
			h.build[name] = testkit.Must(runtimes.NewDigests(nil).Of(h.Root + file))
		}
	}
	h.class.Image += "@sha256:" + strings.Repeat("1", 64)
	h.class.Runtime.Builds = []spec.Build{h.build}
	h.launch = h.class.Spec()
	h.write("/proc/meminfo", "MemTotal: 8000000 kB\nSwapTotal: 0 kB\n")
	h.write("/sys/fs/cgroup/cgroup.controllers", "cpu memory pids\n")
	h.addProcess("/proc/50", 0, "/bin/sleep", "sandvet")
	h.link("/proc/self", "/proc/50")
	h.link("/proc/thread-self", "/proc/50")
	return h
}

// folderInMemory returns a temporary folder. On a disk, making a host's files takes ten times as long as reading them.
func folderInMemory(t testing.TB) string {
	folder, err := os.MkdirTemp("/dev/shm", "sandvet-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(folder)) })
	return folder
}

func (h *fakeHost) write(path, text string) {
	h.mkdir(filepath.Dir(path))
	testkit.Check(os.WriteFile(h.Root+path, []byte(text), 0o644))
}

func (h *fakeHost) read(path string) string { return string(testkit.Must(os.ReadFile(h.Root + path))) }
func (h *fakeHost) add(path, text string)   { h.write(path, h.read(path)+text) }
func (h *fakeHost) mkdir(path string)       { testkit.Check(os.MkdirAll(h.Root+path, 0o755)) }

func (h *fakeHost) remove(path string) {
	testkit.Must(os.Lstat(h.Root + path))
	testkit.Check(os.RemoveAll(h.Root + path))
}

func (h *fakeHost) replace(path, old, with string) {
	assert.Assert(h.t, strings.Contains(h.read(path), old), "%s has no %q", path, old)
	h.write(path, strings.Replace(h.read(path), old, with, 1))
}

// link makes or moves a link. A target that is no absolute path, such as socket:[1], is left as it is.
func (h *fakeHost) link(path, target string) {
	if filepath.IsAbs(target) {
		target = filepath.Join(h.Root, target)
	}
	h.mkdir(filepath.Dir(path))
	testkit.Check(os.RemoveAll(h.Root + path))
	testkit.Check(os.Symlink(target, h.Root+path))
}

// addProcess adds a process in the host's own namespaces, and in the sandbox's cgroup once there is one.
func (h *fakeHost) addProcess(folder string, parentPid int, program string, args ...string) {
	pid := filepath.Base(folder)
	h.write(folder+"/cmdline", strings.Join(args, "\x00")+"\x00")
	h.write(folder+"/stat", fmt.Sprintf("%s (a) b) S %d 1 1 0 -1 4194560 912 0 0 0 2 5 0 0 20 0 6 0 744486 1300393984 "+
		"3989 18446744073709551615 4194304 10160529 1407368216 0 0 0 0 0 2143420159 0 0 0 17 0 0 0 0 0 0 17309696 "+
		"17498144 557223936 1407368201 1407368758 1407368758 1407368905 0\n", pid, parentPid))
	h.write(folder+"/status", "Name:\ta\nPid:\t"+pid+"\nNSpid:\t"+pid+"\nThreads:\t6\n")
	h.write(folder+"/net/unix", unixHeading)
	h.setCgroup(folder, h.cgroup)
	h.link(folder+"/exe", program)
	h.link(folder+"/root", "/")
	h.setNamespaces(folder, "host", "mnt", "ipc", "uts", "net", "pid")
}

// addChild adds a process that the runtime left behind.
func (h *fakeHost) addChild(folder, program string, args ...string) {
	h.addProcess(folder, 100, program, args...)
}

func (h *fakeHost) setNamespaces(folder, owner string, kinds ...string) {
	h.write("/namespaces/"+owner, "")
	for _, kind := range kinds {
		h.link(folder+"/ns/"+kind, "/namespaces/"+owner)
	}
}

func (h *fakeHost) setCgroup(folder, path string) {
	if h.isV2 {
		h.write(folder+"/cgroup", "0::"+filepath.Join("/", path)+"\n")
	} else {
		h.write(folder+"/cgroup", fmt.Sprintf("8:pids:%[1]s\n4:memory:%[1]s\n1:cpu,cpuacct:%[1]s\n0::/\n",
			filepath.Join("/", path)))
	}
}

// setStat sets a field of /proc/PID/stat, by its number in proc(5).
func (h *fakeHost) setStat(folder string, field int, value string) {
	fields := strings.Fields(h.read(folder + "/stat"))
	fields[field] = value // the name has two words
	h.write(folder+"/stat", strings.Join(fields, " "))
}

func (h *fakeHost) makeRealTime(folder string) { h.setStat(folder, 41, "1") }
func (h *fakeHost) makeExiting(folder string)  { h.setStat(folder, 9, "4194564") }

// setLimit writes the first file and value under cgroup v1, and the second under v2.
func (h *fakeHost) setLimit(v1File, v1Value, v2File, v2Value string) {
	controller, _, _ := strings.Cut(v1File, ".")
	if h.isV2 {
		h.write("/sys/fs/cgroup"+h.cgroup+"/"+v2File, v2Value+"\n")
	} else {
		h.write("/sys/fs/cgroup/"+controller+h.cgroup+"/"+v1File, v1Value+"\n")
	}
}

func (h *fakeHost) setMemory(bytes, swap int64) {
	h.setLimit("memory.limit_in_bytes", fmt.Sprint(bytes), "memory.max", fmt.Sprint(bytes))
	h.setLimit("memory.memsw.limit_in_bytes", fmt.Sprint(bytes+swap), "memory.swap.max", fmt.Sprint(swap))
}

func (h *fakeHost) setCPU(quota, period int) {
	h.setLimit("cpu.cfs_quota_us", fmt.Sprint(quota), "cpu.max", "")
	h.setLimit("cpu.cfs_period_us", fmt.Sprint(period), "cpu.max",
		strings.Replace(fmt.Sprint(quota, period), "-1", "max", 1))
}

func (h *fakeHost) setPids(limit string) { h.setLimit("pids.max", limit, "pids.max", limit) }

func (h *fakeHost) cgroups() *cgroup.Hierarchy {
	table := "139 138 0:29 / /sys/fs/cgroup rw - tmpfs tmpfs rw,mode=755\n" +
		"140 139 0:30 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n" +
		"143 139 0:33 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n" +
		"147 139 0:37 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n"
	if h.isV2 {
		table = "139 138 0:29 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n"
	}
	mounts := testkit.Must(mountinfo.GetMountsFromReader(strings.NewReader(table), nil))
	return testkit.Must(cgroup.DetectAt(h.Root, mounts))
}

// addSandbox does what `runsc create` does with h.config, below a parent with this command line.
func (h *fakeHost) addSandbox(parentArgs ...string) {
	h.addProcess(parent, 50, "/bin/sleep", parentArgs...)
	h.setCgroup(parent, "/system.slice")
	h.write(parent+"/mountinfo", "135 134 254:0 / / rw,relatime - ext4 /dev/vda rw\n")
	h.add(parent+"/net/unix", "00000000268: 00000002 00000000 00010000 0001 01 710 /proc/self/fd/16/runsc-"+
		h.sandboxID+".sock\n")
	h.write(h.bundle+"/config.json", string(testkit.Must(json.Marshal(h.config))))
	asked := h.launch.Resources()
	h.setCPU(int(*asked.CPU.Quota), spec.CPUPeriod)
	h.setLimit("cpu.cfs_burst_us", "0", "cpu.max.burst", "0")
	h.setMemory(*asked.Memory.Limit, 0)
	h.setPids(fmt.Sprint(*asked.Pids.Limit))

	flags := append([]string{"--root=" + h.state, "--panic-log=/var/log/gvisor_panic.log"}, h.flags...)
	h.addChild(gofer, runscFile, slices.Concat([]string{"runsc-gofer"}, flags, strings.Fields(
		"gofer --bundle "+h.bundle+" --spec-fd=3 --mounts-fd=4 --io-fds=5 --io-fds=6 "+h.id))...)
	h.addChild(sentry, sentryFile, slices.Concat([]string{"runsc-sandbox"}, flags, strings.Fields(
		"--panic-log-fd=4 boot --bundle="+h.bundle+" --setup-root --cpu-num 2 --io-fds=5 --io-fds=6 --dev-io-fd=-1 "+
			"--controller-fd=10 --stdio-fds=13 --stdio-fds=14 --stdio-fds=15 "+h.sandboxID))...)
	h.addChild(parking, parkingFile, parkingFile)
	for _, folder := range []string{gofer, sentry} {
		h.setNamespaces(folder, filepath.Base(folder), "mnt", "ipc", "uts", "net", "pid")
		h.write(folder+"/task/900/stat", h.read(folder+"/stat"))
		h.setCgroup(folder+"/task/900", h.cgroup)
	}
	h.write(sentry+"/mountinfo", "238 339 0:104 / / ro,nosuid,nodev,noexec,relatime - tmpfs runsc-root rw\n")
	h.write(sentry+"/net/packet", packetHeading)
	h.link(sentry+"/fd/3", "pipe:[9]")
	for _, number := range []int{5, 6, 10} {
		h.link(sentry+"/fd/"+strconv.Itoa(number), fmt.Sprintf("socket:[%d]", 700+number))
	}
	for i, stream := range []string{"/pipes/input", "/pipes/output", "/pipes/error"} {
		h.write(stream, "")
		h.link(sentry+"/fd/"+strconv.Itoa(253+i), stream)
	}
	h.serveFiles()
	h.writeRecord(h.id, 101, h.config)
}

// serveFiles gives the gofer its root and its binds.
func (h *fakeHost) serveFiles() {
	h.mkdir(h.rootfs)
	h.link(gofer+"/root", h.rootfs)
	layers := " - overlay overlay rw,lowerdir=/var/lib/images/230b059c/rootfs,upperdir=" + h.upper
	h.write(gofer+"/mountinfo", "304 260 0:53 / / ro,nosuid,nodev,relatime"+layers+"\n")
	h.add(parent+"/mountinfo", "208 135 0:53 / "+h.rootfs+" rw,nodev,relatime"+layers+"\n")
	for i, mount := range h.config.Mounts {
		isVolume := strings.Contains(mount.Source, "/volumes/")
		switch {
		case !spec.IsBind(mount):
			h.mkdir(h.upper + "/" + strings.Split(mount.Destination, "/")[1])
			continue
		case isVolume:
			h.mkdir(h.upper + mount.Destination)
			h.mkdir(h.rootfs + mount.Destination)
			line := fmt.Sprintf("%d 304 0:%d / %%s rw,nosuid,nodev - tmpfs tmpfs rw,size=8192k\n", 310+i, 60+i)
			h.add(gofer+"/mountinfo", fmt.Sprintf(line, mount.Destination))
			h.add(parent+"/mountinfo", fmt.Sprintf(line, mount.Source))
		default:
			h.write(h.upper+mount.Destination, "")
			h.write(h.rootfs+mount.Destination, "")
			h.add(gofer+"/mountinfo", fmt.Sprintf("%d 304 254:0 %s %s ro,nosuid,nodev - ext4 /dev/vda rw\n",
				310+i, mount.Source, mount.Destination))
		}
		h.link(mount.Source, h.rootfs+mount.Destination)
	}
}

func (h *fakeHost) recordFile(id string) string {
	return h.state + "/" + id + "_sandbox:" + h.sandboxID + ".state"
}

// writeRecord writes runsc's state file, with what runsc adds to a spec.
func (h *fakeHost) writeRecord(id string, goferPid int, config specs.Spec) {
	config = (&spec.Spec{OCI: config}).Clone().OCI
	bundle := strings.Replace(h.bundle, h.id, id, 1)
	if !filepath.IsAbs(config.Root.Path) {
		config.Root.Path = bundle + "/" + config.Root.Path
	}
	for i, mount := range config.Mounts {
		if !filepath.IsAbs(mount.Source) {
			config.Mounts[i].Source = bundle + "/" + mount.Source
		}
	}
	everyID := []specs.LinuxIDMapping{{Size: 1<<32 - 1}}
	config.Linux.UIDMappings, config.Linux.GIDMappings = everyID, everyID
	config.Linux.Namespaces = append(config.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	h.write(h.recordFile(id), string(testkit.Must(json.Marshal(map[string]any{
		"id": id, "spec": config, "bundleDir": bundle, "status": h.status, "goferPid": goferPid,
		"sandbox": map[string]any{
			"id": h.sandboxID, "pid": 102, "controlSocketPath": h.state + "/runsc-" + h.sandboxID + ".sock",
		},
	}))))
}

// inSpec returns an edit of the spec that runsc read. The bundle's config.json stays as it was written.
func inSpec(edit func(config *specs.Spec)) func(*fakeHost) {
	return func(h *fakeHost) {
		config := (&spec.Spec{OCI: h.config}).Clone().OCI
		edit(&config)
		h.writeRecord(h.id, 101, config)
	}
}

// withFlag returns an edit that gives runsc one more flag.
func withFlag(flag string) func(*fakeHost) {
	return func(h *fakeHost) {
		for _, folder := range []string{gofer, sentry} {
			h.replace(folder+"/cmdline", "--root=", flag+"\x00--root=")
		}
	}
}

// once is a context that has ended, so that the witness reads once and does not wait for what it cannot read.
func once() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// differences asks the witness, as a supervisor does before the start or while it watches.
func (h *fakeHost) differences() string {
	started := h.status != "created"
	answer := h.sandbox.Differences(once(),
		witness.Question{Launch: h.launch, Build: h.build, Started: started, Watching: started})
	if answer.Unread != nil && answer.Differences == nil {
		answer.Differences = []string{"UNREAD " + answer.Unread.Error()}
	}
	assert.Check(h.t, answer.Unpinned == strings.Contains(answer.Problem(), witness.ErrUnpinned.Error()))
	return h.summary(answer.Differences)
}

var digest = regexp.MustCompile(`\((sha256:)?[0-9a-f]{8,}[^)]*\)`)

// summary puts each message on a line, once, with short names for what differs from host to host.
func (h *fakeHost) summary(messages []string) string {
	text := strings.Join(slices.Compact(slices.Sorted(slices.Values(messages))), "\n")
	assert.Check(h.t, !strings.Contains(text, "never-print-me"), "a message has a secret")
	text = digest.ReplaceAllString(strings.ReplaceAll(text, h.Root, ""), "(DIGEST)")
	return strings.NewReplacer(h.recordFile(h.sandboxID), "RECORD", h.upper, "UPPER", h.id, "ID").Replace(text)
}

// sabotage is one edit of a good host, and all that the witness then says.
type sabotage struct {
	name, want string
	edit       func(h *fakeHost)
}

func trySabotages(t *testing.T, good func(testing.TB) *fakeHost, ask func(*fakeHost) string, tables ...[]sabotage) {
	for _, each := range slices.Concat(tables...) {
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			h := good(t)
			each.edit(h)
			assert.Equal(t, ask(h), each.want)
		})
	}
}
