// Package cgroup reads a sandbox's real limits and counters from the host, under cgroup v1 and v2. Setting a
// limit is the runtime's job, and the thing under test; SetPids is the one exception. Start with Detect.
package cgroup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

const root = "/sys/fs/cgroup"

// unified stands for the v2 hierarchy wherever a controller's name is expected, as it does in /proc/PID/cgroup.
const unified = ""

// Hierarchy is how this host mounts its cgroups.
type Hierarchy struct {
	V2     bool
	mounts map[string]*mountinfo.Info
	own    map[string]string
	// anchors has, for each controller, where the root of our cgroup namespace is in the host's. The kernel gives us
	// every path from there, such as /../../pod1. It is empty unless the mounts are those of another namespace.
	anchors map[string]string
	// proc is the path of /proc.
	proc string
}

// controllers are those that hold a sandbox's limits and counters under v1.
var controllers = []string{"cpu", "cpuacct", "memory", "pids"}

// Detect finds the hierarchy, and checks that it has the controllers that limits need.
func Detect() (*Hierarchy, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, verdict.HostCannot("cannot list mounts: "+err.Error(), "mount /proc")
	}
	return DetectAt("", mounts)
}

// DetectAt is Detect for the host whose files are below a folder, and which has these mounts.
func DetectAt(folder string, mounts []*mountinfo.Info) (*Hierarchy, error) {
	return hierarchyOf(mounts, folder, folder+"/proc")
}

// hierarchyOf picks out the cgroup mounts. We reach them below the folder view.
func hierarchyOf(mounts []*mountinfo.Info, view, proc string) (_ *Hierarchy, err error) {
	h := &Hierarchy{mounts: map[string]*mountinfo.Info{}, proc: proc}
	for _, original := range mounts {
		mount := new(*original)
		switch {
		case !strings.HasPrefix(mount.FSType, "cgroup"):
		case mount.Mountpoint != root && filepath.Dir(mount.Mountpoint) != root:
		case mount.FSType == "cgroup2":
			h.mounts[unified], h.V2 = mount, mount.Mountpoint == root
		default:
			for option := range strings.SplitSeq(mount.VFSOptions, ",") {
				h.mounts[option] = mount
			}
		}
		mount.Mountpoint = view + mount.Mountpoint
	}
	if h.own, err = h.membership(proc + "/self"); err != nil {
		return nil, verdict.HostCannot("this kernel has no cgroups", "use one that has")
	}
	if missing := h.missingControllers(); len(missing) > 0 {
		return nil, verdict.HostCannot(fmt.Sprintf("cgroup %s lacks the controllers %s", h.Mode(),
			strings.Join(missing, ", ")),
			"mount cgroups at "+root+", and check the kernel's cgroup_disable= setting; in a container, run privileged")
	}
	return h, nil
}

func (h *Hierarchy) missingControllers() []string {
	if h.V2 {
		listed := readFields(filepath.Join(h.mounts[unified].Mountpoint, "cgroup.controllers"))
		isListed := func(controller string) bool { return slices.Contains(listed, controller) }
		return slices.DeleteFunc([]string{"cpu", "memory", "pids"}, isListed)
	}
	return slices.DeleteFunc(slices.Clone(controllers), func(c string) bool { return h.mounts[c] != nil })
}

// keyOf returns what /proc/PID/cgroup calls the hierarchy that has a controller.
func (h *Hierarchy) keyOf(controller string) string {
	if h.V2 {
		return unified
	}
	return controller
}

// RequireRoom says why a runtime could make no cgroup with limits here. It has to be asked first: a runtime that tries
// switches on the controllers that it can, and leaves them so.
func (h *Hierarchy) RequireRoom() error {
	for _, controller := range controllers {
		mount := h.mounts[h.keyOf(controller)]
		if mount != nil && slices.Contains(strings.Split(mount.Options, ","), "ro") {
			return verdict.HostCannot(mount.Mountpoint+" is read-only", "in a container, run privileged")
		}
	}
	// Only the machine's own root cgroup has no type. It alone may have both processes and children with limits.
	kind := strings.Join(readFields(filepath.Join(root, "cgroup.type")), " ")
	switch {
	case !h.V2 || kind == "":
		return nil
	case kind != "domain":
		return verdict.HostCannot(
			fmt.Sprintf("this container's root cgroup is %q, so no cgroup below it can limit memory", kind),
			"start a new container, and there "+fixNested)
	case len(readFields(filepath.Join(root, "cgroup.procs"))) > 0:
		return verdict.HostCannot(
			"this container has processes in the root of its cgroup namespace, so no cgroup below that can have limits",
			fixNested)
	default:
		return nil
	}
}

// With the controllers on, the kernel also keeps a later `docker exec` out of the root.
const fixNested = "first move its processes down, with `cd " + root + " && mkdir init && " +
	"for p in $(cat cgroup.procs); do echo $p >init/cgroup.procs; done; echo +cpu +memory +pids " +
	">cgroup.subtree_control`; or start it with `--cgroupns=host`"

// Mode returns "v1" or "v2".
func (h *Hierarchy) Mode() string {
	if h.V2 {
		return "v2"
	}
	return "v1"
}

// Path returns the OCI cgroupsPath for a run.
//
// Under v1 it is relative, so the sandbox also stays inside the caller's own limits. Under v2 a cgroup with processes
// can have no such children, so it hangs from the root. It is two levels deep because of systemd, which switches off
// controllers that none of its own units use: the kernel refuses that while a child has them switched on.
func (h *Hierarchy) Path(id string) string {
	if h.V2 {
		return path.Join("/", id, "task")
	}
	return path.Join(id, "task")
}

// Folders lists every folder that a runtime may make for Path(id).
func (h *Hierarchy) Folders(id string) []string {
	var folders []string
	for controller, own := range h.own {
		if mount := h.mounts[controller]; mount != nil {
			folders = append(folders, filepath.Join(mount.Mountpoint, id), filepath.Join(folderOf(mount, own), id))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(folders)))
}

func folderOf(mount *mountinfo.Info, cgroup string) string {
	return filepath.Join(mount.Mountpoint, strings.TrimPrefix(cgroup, mount.Root))
}

// membership maps each controller to the cgroup of the process whose /proc folder is given.
func (h *Hierarchy) membership(process string) (map[string]string, error) {
	data, err := readPastExec(process)
	if err != nil {
		return nil, err
	}
	cgroups := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				cgroups[controller] = fields[2]
				if anchor, hasOne := h.anchors[controller]; hasOne {
					cgroups[controller] = path.Join(anchor, fields[2])
				}
			}
		}
	}
	return cgroups, nil
}

var inRoot = regexp.MustCompile(`(cpu|cpuacct|memory|pids):/\n`)

// readPastExec reads a process's cgroup file. Under v1 that gives the root for a first thread that is exiting, as it
// does for a moment when another thread calls exec, and gVisor's do so while they start.
func readPastExec(process string) ([]byte, error) {
	const execTimeout = time.Second
	var last []byte
	for began := time.Now(); ; {
		data, err := sys.ReadFile(filepath.Join(process, "cgroup"))
		if err != nil || !inRoot.Match(data) || bytes.Equal(data, last) || time.Since(began) > execTimeout {
			return data, err
		}
		last = data
		if sys.ProcessAt(process).ChangingThreads {
			last = nil
			time.Sleep(time.Millisecond)
		}
	}
}

// Remove deletes a cgroup and those below it, waiting for processes that are still on their way out.
func Remove(ctx context.Context, dir string) error {
	if !strings.HasPrefix(filepath.Clean(dir), root+"/") {
		return fmt.Errorf("%s is not a cgroup", dir)
	}
	for {
		err := removeTree(dir)
		if !errors.Is(err, syscall.EBUSY) || ctx.Err() != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func removeTree(dir string) error {
	entries, err := sys.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	if err == nil {
		err = os.Remove(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
