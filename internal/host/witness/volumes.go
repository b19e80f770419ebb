package witness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// HostMounts has every mount of every mount namespace on the host. It reads them when it is first asked.
type HostMounts struct {
	byDevice func() map[[2]int][]hostMount
}

type hostMount struct {
	*mountinfo.Info
	// in is one process of the namespace.
	in process
}

// Mounts returns those of the table's processes.
func (t *Table) Mounts() HostMounts {
	return HostMounts{sync.OnceValue(func() map[[2]int][]hostMount {
		mounts, seen := map[[2]int][]hostMount{}, map[string]bool{}
		for _, each := range t.all {
			if namespace, err := os.Readlink(each.folder + "/ns/mnt"); err == nil && !seen[namespace] {
				table, err := MountsOf(each.folder)
				seen[namespace] = err == nil
				for _, mount := range table {
					device := [2]int{mount.Major, mount.Minor}
					mounts[device] = append(mounts[device], hostMount{mount, each})
				}
			}
		}
		return mounts
	})}
}

// SharedVolumes finds each volume that looks like the container's own, and that is also mounted somewhere else: on the
// host, or in another container under any runtime. A path says only what its starter meant it to be.
func (r *Reading) SharedVolumes(host HostMounts) (found []verdict.Consequence) {
	for _, mount := range r.Config.Mounts {
		if volume := r.asVolume(mount); volume.Type != spec.Volume || volume.Source != "" {
			continue
		}
		served := r.Served[mount.Destination].Mount
		// The place where the starter keeps it is in many namespaces, and in some under another root.
		home := filepath.Join(filepath.Base(filepath.Dir(mount.Source)), filepath.Base(mount.Source))
		isElsewhere := func(other hostMount) bool {
			isSame := strings.HasPrefix(other.Root+"/", strings.TrimSuffix(served.Root, "/")+"/")
			return isSame && !strings.HasSuffix(other.Mountpoint, "/"+home) && !r.isOwnGofer(other.in)
		}
		others := host.byDevice()[[2]int{served.Major, served.Minor}]
		if at := slices.IndexFunc(others, isElsewhere); at >= 0 {
			found = append(found, verdict.Consequence{Control: "mounts", Finding: verdict.Finding{
				Rule: control.MountsShared.Name(), Result: verdict.Fail, Fix: "give each sandbox a volume of its own",
				SharedVolume: mount.Destination,
				Message: fmt.Sprintf("the volume on %s is not its own: the process %s of the host has it too, on %s",
					mount.Destination, filepath.Base(others[at].in.folder), others[at].Mountpoint),
			}})
		}
	}
	return found
}

// isOwnGofer is also true of the gofers of a Pod's other containers.
func (r *Reading) isOwnGofer(p process) bool {
	if SameNamespace(p.folder+"/ns/mnt", r.gofer+"/ns/mnt") {
		return true
	}
	return p.isNamed(goferName) && p.Parent == r.sandbox.Parent && r.Config.Annotations[criSandbox] != ""
}
