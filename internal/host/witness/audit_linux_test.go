package witness_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// fakeTask is a process inside the sandbox. With no status, gVisor refuses to show its files, as older builds do.
type fakeTask struct {
	UID, PID, PPID  int
	status, environ string
}

const plainStatus = "Gid:\t10001\t10001\nGroups:\t\nCapEff:\t0\nCapPrm:\t0\nCapBnd:\t0\n"

// dialSentry answers as gVisor's kernel does on its control socket.
func (h *fakeHost) dialSentry(socket string) (net.Conn, error) {
	assert.Check(h.t, filepath.Base(socket) == "runsc-"+h.sandboxID+".sock", socket)
	var ends []*net.UnixConn
	for _, descriptor := range testkit.Must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)) {
		file := os.NewFile(uintptr(descriptor), "socket")
		ends = append(ends, testkit.Must(net.FileConn(file)).(*net.UnixConn))
		file.Close()
	}
	go func() {
		defer ends[1].Close()
		request, rights := make([]byte, 1024), make([]byte, 64)
		for {
			size, rightsSize, _, _, err := ends[1].ReadMsgUnix(request, rights)
			if err != nil || size == 0 {
				return
			}
			_ = json.NewEncoder(ends[1]).Encode(h.answer(string(request[:size]), rights[:rightsSize]))
		}
	}()
	return ends[0], nil
}

func (h *fakeHost) answer(request string, rights []byte) map[string]any {
	tasks := append([]fakeTask{{10001, 1, 0, plainStatus, strings.Join(h.config.Process.Env, "\x00")}}, h.tasks...)
	if strings.Contains(request, "containerManager.Processes") {
		return map[string]any{"success": true, "result": tasks}
	}
	message := testkit.Must(syscall.ParseSocketControlMessage(rights))[0]
	output := os.NewFile(uintptr(testkit.Must(syscall.ParseUnixRights(&message))[0]), "pipe")
	defer output.Close()
	for _, task := range tasks {
		for name, text := range map[string]string{"status": task.status, "environ": task.environ} {
			if task.status != "" && strings.Contains(request, fmt.Sprintf("/proc/%d/%s", task.PID, name)) {
				testkit.Must(output.WriteString(text))
				return map[string]any{"success": true}
			}
		}
	}
	return map[string]any{"err": "unknown method"}
}

func (h *fakeHost) judge() []running.Judged {
	judged, _ := running.JudgeIn(once(), h.ReadTable(),
		running.Request{Class: h.class, Cgroups: h.cgroups(), Digests: runtimes.NewDigests(nil)})
	return judged
}

// audit returns each fault of the host's one container, after the name of its control.
func (h *fakeHost) audit() string {
	judged := h.judge()
	assert.Assert(h.t, len(judged) == 1, "%d containers", len(judged))
	var faults []string
	for _, control := range judged[0].Controls {
		for _, finding := range control.Findings {
			if isFault(finding) {
				faults = append(faults, control.ID+": "+finding.Message)
			}
		}
	}
	return h.summary(faults)
}

// Each sabotage that an engine's own reading finds, an audit finds with no engine, and in the same words.
func TestAnAuditFindsWhatALaunchDoes(t *testing.T) {
	for _, each := range slices.Concat(harmless, inEverySandbox, outsideAPod, whileRunning, againstTheControls) {
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			h := underDocker(t)
			each.edit(h)
			found := h.audit()
			assert.Equal(t, found == "", each.want == "", found)
			if each.name == "a command line that is cut short" {
				return // an audit needs the flags to find the record, and says that it cannot
			}
			for message := range strings.SplitSeq(strings.TrimPrefix(each.want, "UNREAD "), "\n") {
				assert.Assert(t, strings.Contains(found, message), found)
			}
		})
	}
}

func withTask(task fakeTask) func(*fakeHost) {
	return func(h *fakeHost) { h.tasks = append(h.tasks, task) }
}

func TestWhatOnlyAnAuditReads(t *testing.T) {
	lost := func(limit string) string {
		return limit + ": its spec has a " + limit + " limit, and no cgroup of its own holds it to one"
	}
	trySabotages(t, underDocker, (*fakeHost).audit, []sabotage{
		{
			"more memory", "memory: memory is limited to 4GiB, above the class's 768MiB",
			func(h *fakeHost) { h.setMemory(4<<30, 0) },
		},
		{
			"a pids limit that was lost", lost("pids"),
			func(h *fakeHost) { h.setPids("max") },
		},
		{
			"a CPU quota that was lost", lost("cpu"),
			func(h *fakeHost) { h.setCPU(-1, 100_000) },
		},
		{
			"a cgroup that it did not ask for", lost("cpu") + "\n" + lost("memory") + "\n" + lost("pids"),
			inSpec(func(c *specs.Spec) { c.Linux.CgroupsPath = "/other" }),
		},
		{
			"no jail", "runtime: the sandbox's process is not in gVisor's own jail",
			func(h *fakeHost) { h.write(sentry+"/mountinfo", h.read(parent+"/mountinfo")) },
		},
		{
			"a jail that cannot be read",
			"runtime: the sandbox's mounts cannot be read: open /proc/102/mountinfo" + noSuchFile,
			func(h *fakeHost) { h.remove(sentry + "/mountinfo") },
		},
		{
			"a record that names another sandbox",
			"runtime: runsc's record of the sandbox has another ID than its file",
			func(h *fakeHost) { h.replace(h.recordFile(h.id), `"id":"`+h.id+`","pid"`, `"id":"other","pid"`) },
		},
		{"a record that hides root by saying that it has stopped", "user: the task runs as root", func(h *fakeHost) {
			h.status = "stopped"
			inSpec(func(c *specs.Spec) { c.Process.User.UID = 0 })(h)
		}},
		{
			"a tapped volume",
			"mounts: the volume on /workspace is not its own: the process 100 of the host has it too, on /mnt/tap",
			func(h *fakeHost) {
				h.setNamespaces(parent, "daemon", "mnt")
				h.add(parent+"/mountinfo", "500 135 0:63 / /mnt/tap rw - tmpfs tmpfs rw,size=8192k\n")
			},
		},
		{"a child of the task", "", withTask(fakeTask{10001, 7, 1, plainStatus, "MORE=1"})},
		{
			"a process of root's", "user: a process in it runs as uid 0, and not as 10001",
			withTask(fakeTask{0, 7, 1, plainStatus, ""}),
		},
		{
			"a process in another group", "user: a process in it is in the group 0, and the container is not",
			withTask(fakeTask{10001, 7, 1, "Groups:\t0\n", ""}),
		},
		{
			"a process with a capability",
			"capabilities: a process in it has capabilities that the container was not given",
			withTask(fakeTask{10001, 7, 1, "CapBnd:\t20\n", ""}),
		},
		{
			"a process with a secret",
			"secrets: a process in it has a variable that the container was not given, and " +
				"API_TOKEN is named like a credential",
			withTask(fakeTask{10001, 7, 1, plainStatus, "API_TOKEN=never-print-me"}),
		},
		{
			"an exec with a variable",
			"secrets: an exec was given MORE, which the class does not declare with this value",
			withTask(fakeTask{10001, 7, 0, plainStatus, "MORE=never-print-me"}),
		},
		{
			"an exec that cannot be read",
			"secrets: an exec has a process running in it, and this gVisor does not say with which variables",
			withTask(fakeTask{10001, 7, 0, "", ""}),
		},
		{"a silent kernel", "user: gVisor does not say what is running in it: refused", func(h *fakeHost) {
			h.Dial = func(string) (net.Conn, error) { return nil, errors.New("refused") }
		}},
	})
}

func TestAnAuditLeavesOutAContainerWithNoTask(t *testing.T) {
	assert.Check(t, len(underSandvet(t).judge()) == 0, "it has not been started")
	h := inAPod(t)
	h.makeExiting(gofer)
	h.replace(h.recordFile(h.sandboxID), "running", "stopped")
	assert.Check(t, len(h.judge()) == 0, "it has ended")
}

func TestAnAuditNamesEachEnginesContainer(t *testing.T) {
	for name, good := range map[string]func(testing.TB) *fakeHost{
		"sandvet-5nbxbifp": startedBySandvet, "agent": underDocker, "tasks/agent/task": inAPod,
	} {
		h := good(t)
		assert.Equal(t, h.audit(), "", name)
		assert.Equal(t, h.judge()[0].Name, name)
	}
}

func TestAnAuditOfATaskWithABroker(t *testing.T) {
	h := startedBySandvet(t)
	h.Interfaces = append(h.Interfaces, net.Interface{Name: witness.BrokerLink, Flags: net.FlagUp})
	h.write(sentry+"/net/dev", "Inter-|   Receive\n    lo: 0 0\nbroker0: 0 0\n")
	assert.Equal(t, h.audit(), "network: it has sandvet's broker, and the class has no network")
}

func TestOnlyTheHostsOwnProcessesAreEngines(t *testing.T) {
	h := underDocker(t)
	h.addProcess(helper, 50, "/bin/sleep", "/usr/bin/dockerd")
	for i, socket := range []string{"/run/docker.sock", "/run/docker/metrics.sock"} {
		h.write(socket, "")
		h.link(fmt.Sprint(helper, "/fd/", i), fmt.Sprintf("socket:[%d]", i))
		h.add(helper+"/net/unix", fmt.Sprintf("00000000268: 00000002 00000000 00010000 0001 01 %d %s\n", i, socket))
	}
	assert.Check(t, h.ReadTable().HasDockerContainers())
	assert.DeepEqual(t, h.ReadTable().DockerSockets(), [][]string{{h.Root + helper + "/root/run/docker.sock"}})
	assert.Check(t, h.ReadTable().Monitored() == nil)

	h.setNamespaces(helper, "task", "pid")
	h.setNamespaces(parent, "task", "pid")
	assert.Check(t, !h.ReadTable().HasDockerContainers() && h.ReadTable().DockerSockets() == nil)

	h = inAPod(t)
	testkit.Check(os.Symlink(h.bundle, h.Root+parent+"/cwd"))
	h.write(h.bundle+"/init.pid", "102")
	assert.DeepEqual(t, h.ReadTable().Monitored(), []witness.Monitored{
		{ID: h.id, Name: "tasks/agent/task", Runtime: "containerd-shim-runsc-v1", Image: h.class.Image, Pid: 102},
	})
}
