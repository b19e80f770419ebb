package cgroup

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// DetectThrough is Detect for a container that shares its host's processes. It takes the host's mounts, and the /proc
// folder of a process that has them.
func DetectThrough(process string, mounts []*mountinfo.Info) (*Hierarchy, error) {
	h, err := hierarchyOf(mounts, process+"/root", "/proc")
	if err != nil {
		return nil, err
	}
	h.anchors = map[string]string{}
	for controller, own := range h.own {
		if mount := h.mounts[controller]; mount != nil && strings.HasPrefix(mount.Root, "/..") {
			if h.anchors[controller], err = anchorIn(mount, own); err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

// anchorIn finds the root of our cgroup namespace in a mount. It looks for this process, at the depth that the mount's
// own root gives away.
func anchorIn(mount *mountinfo.Info, own string) (string, error) {
	anyAtThatDepth := strings.Repeat("/*", strings.Count(mount.Root, "/.."))
	lists, _ := filepath.Glob(path.Join(mount.Mountpoint, anyAtThatDepth, own, "cgroup.procs"))
	for _, list := range lists {
		if slices.Contains(readFields(list), strconv.Itoa(os.Getpid())) {
			return strings.TrimSuffix(strings.TrimPrefix(list, mount.Mountpoint), path.Join(own, "cgroup.procs")), nil
		}
	}
	return "", fmt.Errorf("this process is in none of the cgroups at %s", mount.Mountpoint)
}

// GroupOfPod returns the cgroup of a whole Pod, if the process is in it. Under gVisor no other has any effect.
func (h *Hierarchy) GroupOfPod(process, uid string) (*Group, error) {
	group, err := h.GroupWhere(process, func(cgroup string) bool {
		// systemd's names have underscores.
		return strings.Contains(strings.ReplaceAll(path.Base(cgroup), "_", "-"), "pod"+uid)
	})
	group.isPod = true
	return group, err
}

// SetPids lowers the pids limit of a probe's Pod. A Pod cannot ask for its own ceiling, and a node's is too high to be
// reached safely. It does nothing for a process that is outside its group.
func (g *Group) SetPids(limit int64) error {
	if g.folders["pids"] == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(g.folders["pids"], "pids.max"), fmt.Append(nil, limit), 0o644)
}
