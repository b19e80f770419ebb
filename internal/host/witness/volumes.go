package witness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// device is the major and minor number of a file system.
type device [2]int

func deviceOf(mount *mountinfo.Info) device { return device{mount.Major, mount.Minor} }

// hostMount is a mount, with one process of its namespace.
type hostMount struct {
	*mountinfo.Info
	in process
}

// readMounts reads the mount table of each mount namespace once.
func (t *Table) readMounts() map[device][]hostMount {
	mounts, seen := map[device][]hostMount{}, map[string]bool{}
	for _, each := range t.all {
		if namespace, err := os.Readlink(each.folder + "/ns/mnt"); err == nil && !seen[namespace] {
			table, err := MountsOf(each.folder)
			seen[namespace] = err == nil
			for _, mount := range table {
				mounts[deviceOf(mount)] = append(mounts[deviceOf(mount)], hostMount{mount, each})
			}
		}
	}
	return mounts
}

// SharedVolumes finds each volume that looks like the container's own, and that is also mounted somewhere else: on the
// host, or in another container under any runtime. A path says only what its starter meant it to be.
func (r *Reading) SharedVolumes(table *Table) (found []verdict.Consequence) {
	for _, mount := range r.Config.Mounts {
		served := r.served[mount.Destination].mount
		if volume := r.asVolume(mount); served == nil || volume.Type != spec.Volume || volume.Source != "" {
			continue
		}
		// The place where the starter keeps it is in many namespaces, and in some under another root.
		home := filepath.Join(filepath.Base(filepath.Dir(mount.Source)), filepath.Base(mount.Source))
		isElsewhere := func(other hostMount) bool {
			isSame := strings.HasPrefix(other.Root+"/", strings.TrimSuffix(served.Root, "/")+"/")
			return isSame && !strings.HasSuffix(other.Mountpoint, "/"+home) && !r.isOwnGofer(other.in)
		}
		others := table.mounts()[deviceOf(served)]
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

// isOwnGofer reports whether a process is in the gofer's mount namespace, or is another gofer of the same Pod.
func (r *Reading) isOwnGofer(p process) bool {
	return SameNamespace(p.folder+"/ns/mnt", r.Gofer+"/ns/mnt") ||
		p.name() == goferName && p.Parent == r.sandbox.Parent && r.Config.Annotations[criSandbox] != ""
}
