package witness_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// This file lays out one sandbox as each engine does, and points the witness at it as that engine would.

const podUID = "ae7a5881-7cd1-4f80-8431-8c0716dd045d"

func bind(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: options}
}

// configWith returns the class's config, with its volume bound from a source, and more mounts.
func (h *fakeHost) configWith(volume string, more ...specs.Mount) specs.Spec {
	config := h.launch.Clone().OCI
	config.Process.Args, config.Process.Env = []string{"/task", "never-print-me"}, h.launch.Environment(nil)
	config.Linux.CgroupsPath = h.cgroup
	at := slices.IndexFunc(config.Mounts, func(mount specs.Mount) bool { return mount.Type == spec.Volume })
	config.Mounts[at] = bind(volume, "/workspace", "rbind", "rw", "nosuid", "nodev")
	config.Mounts = append(config.Mounts, more...)
	return config
}

// underSandvet has cgroup v1, and a task that has not been started.
func underSandvet(t testing.TB) *fakeHost {
	h := newHost(t, false)
	h.id, h.sandboxID, h.status = "sandvet-5nbxbifp", "sandvet-5nbxbifp", "created"
	scratch := "/var/lib/sandvet/runs/" + h.id + "/scratch"
	h.state, h.bundle, h.upper = scratch+"/runtime", scratch+"/bundle", scratch+"/upper"
	h.rootfs, h.cgroup, h.flags = h.bundle+"/rootfs", "/"+h.id+"/task", []string{"--network=none", "--oci-seccomp=true"}
	const guest = "/var/lib/sandvet/guests/068a7ed8"
	h.config = h.configWith(scratch+"/volumes/0", bind(guest, spec.GuestPath, "bind", "ro"))
	h.write(h.upper+"/etc/passwd", "task:x:10001:10001::/tmp:/bin/sh\n")
	h.addSandbox("sandvet-guest", "watchdog")
	h.setNamespaces(parent, "watchdog", "mnt", "net")

	declared := witness.Declared{
		Bundle: h.bundle, Overlay: testkit.Must(witness.ListUpperFolder(h.Root + h.upper)),
		Sources: testkit.Must(h.SourcesAt(h.Root+parent, []string{h.rootfs, scratch + "/volumes/0", guest})),
	}
	for _, stream := range []string{"input", "output", "error"} {
		declared.Streams = append(declared.Streams, testkit.Must[fs.FileInfo](os.Stat(h.Root+"/pipes/"+stream)))
	}
	h.watchBelowParent(func(r *witness.Reading, launch *spec.Spec) []string {
		return declared.Differences(r, launch, h.config)
	})
	return h
}

// startedBySandvet is underSandvet once the task runs. It has been read before, so what the witness remembers from one
// reading to the next must hide nothing.
func startedBySandvet(t testing.TB) *fakeHost {
	h := underSandvet(t)
	assert.Equal(t, h.differences(), "")
	h.start()
	return h
}

func (h *fakeHost) start() {
	h.status = "running"
	h.writeRecord(h.id, 101, h.config)
}

func (h *fakeHost) watchBelowParent(compare func(*witness.Reading, *spec.Spec) []string) {
	isOwn := func(path string) bool { return path == h.cgroup }
	h.sandbox = &witness.Sandbox{
		Proc: h.Root + sentry, Digests: runtimes.NewDigests(nil), Compare: compare,
		Processes: func() []string { return h.ProcessesUnderShim(h.Root+parent, h.sandboxID) },
		Cgroup:    testkit.Must(h.cgroups().GroupWhere(h.Root+sentry, isOwn)),
	}
	h.sandbox.CheckOwnNetwork = h.sandbox.CheckNotHostNetwork
	h.Adopt(h.sandbox)
}

func (h *fakeHost) hostnameFile() string { return "/var/lib/engine/containers/" + h.id + "/hostname" }

// underDocker has cgroup v2.
func underDocker(t testing.TB) *fakeHost {
	h := newHost(t, true)
	h.id, h.sandboxID = strings.Repeat("d", 64), strings.Repeat("d", 64)
	h.state, h.bundle = "/run/docker/runtime-runc/moby", "/run/containerd/io.containerd.runtime.v2.task/moby/"+h.id
	h.rootfs, h.upper = "/var/lib/docker/overlay2/641d11/merged", "/var/lib/docker/overlay2/641d11/diff"
	h.cgroup, h.flags = "/system.slice/docker-"+h.id+".scope", []string{"--log-format=json", "--oci-seccomp=true"}
	own := filepath.Dir(h.hostnameFile())
	h.config = h.configWith("/var/lib/docker/volumes/"+strings.Repeat("0", 64)+"/_data",
		bind(own+"/hostname", "/etc/hostname", "rbind", "rro"), bind(own+"/hosts", "/etc/hosts", "rbind", "rro"))
	h.config.Root.Path, h.config.Linux.CgroupsPath = h.rootfs, "system.slice:docker:"+h.id
	h.config.Linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	h.config.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{
		{Path: "/proc/11/exe", Args: []string{"libnetwork-setkey", "-exec-root=/run/docker", h.id, "6dca590710bb"}},
	}}
	h.write(own+"/config.v2.json", `{"Name": "/agent"}`)
	h.write(h.upper+"/.dockerenv", "")
	h.addSandbox("/usr/bin/containerd-shim-runc-v2", "-namespace", "moby", "-id", h.id)
	h.watchBelowParent(h.byTheControls())
	return h
}

// inAPod has cgroup v2. The container that is read is the Pod's second, after the pause container.
func inAPod(t testing.TB) *fakeHost {
	h := newHost(t, true)
	h.id, h.sandboxID = strings.Repeat("c", 64), strings.Repeat("5", 64)
	h.state, h.bundle = "/run/containerd/runsc/k8s.io", "/run/containerd/io.containerd.runtime.v2.task/k8s.io/"+h.id
	h.rootfs, h.upper = h.bundle+"/rootfs", "/var/lib/containerd/snapshots/5/fs"
	h.cgroup, h.flags = "/kubepods/pod"+podUID, []string{"--log-format=json", "--oci-seccomp=true"}
	own := "/var/lib/kubelet/pods/" + podUID
	h.config = h.configWith(own+"/volumes/kubernetes.io~empty-dir/work", bind(own+"/etc-hosts", "/etc/hosts", "rbind"),
		bind(own+"/containers/task/5a47bc9f", "/dev/termination-log", "rbind", "rw"),
		bind(h.hostnameFile(), "/etc/hostname", "rbind", "ro"))
	h.config.Linux.CgroupsPath += "/" + h.id
	h.config.Linux.Namespaces = []specs.LinuxNamespace{
		{Type: "pid"}, {Type: "ipc", Path: "/proc/102/ns/ipc"}, {Type: "uts", Path: "/proc/102/ns/uts"},
		{Type: "mount"}, {Type: "network", Path: "/proc/102/ns/net"},
	}
	const cri = "io.kubernetes.cri."
	h.config.Annotations = map[string]string{
		cri + "container-name": "task", cri + "container-type": "container", cri + "image-name": h.class.Image,
		cri + "sandbox-id": h.sandboxID, cri + "sandbox-name": "agent", cri + "sandbox-namespace": "tasks",
		cri + "sandbox-uid": podUID,
	}
	h.addSandbox("/usr/bin/containerd-shim-runsc-v1", "-namespace", "k8s.io", "-id", h.sandboxID)
	h.add(sentry+"/net/packet", "000000000fabfce2 3      3    0003   2     1 0      0      722\n")
	h.link(sentry+"/fd/22", "socket:[722]")
	h.link(sentry+"/fd/37", "socket:[737]") // the later container's gofer
	pause := h.launch.Clone().OCI
	pause.Process.Args, pause.Mounts = []string{"/pause"}, nil
	pause.Annotations = map[string]string{cri + "container-type": "sandbox", "dev.gvisor.spec.cgroup-parent": h.cgroup}
	h.writeRecord(h.sandboxID, 99, pause)

	h.sandbox = h.FindContainer(h.id)
	h.sandbox.Cgroup = testkit.Must(h.cgroups().GroupOfPod(h.sandbox.Proc, podUID))
	h.sandbox.Compare = h.byTheControls()
	return h
}

// byTheControls compares as the engines do that did not write the bundle. It leaves the limits and the build to
// Differences, which has its own words for them.
func (h *fakeHost) byTheControls() func(*witness.Reading, *spec.Spec) []string {
	facts := witness.EngineFacts{Image: h.class.Image}
	return func(r *witness.Reading, _ *spec.Spec) (found []string) {
		if !r.HasConfig() || r.Unread != nil {
			return nil
		}
		for _, control := range r.Judge(h.class, facts).Controls {
			for _, finding := range control.Findings {
				isLimit := slices.Contains([]string{"cpu", "memory", "pids"}, control.ID)
				if isFault(finding) && !isLimit && finding.Rule != verdict.RuleUnapproved {
					found = append(found, finding.Message)
				}
			}
		}
		return found
	}
}

func isFault(finding verdict.Finding) bool {
	return finding.Result == verdict.Fail || finding.Result == verdict.NotShown
}
