package witness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Source is a file or a folder of the host that a sandbox is given.
type Source struct {
	file fs.FileInfo
	// mount is the mount that starts there. It is nil for a plain file.
	mount *mountinfo.Info
	usage sys.Usage
}

// SourcesAt describes paths as the process with this /proc folder sees them.
func SourcesAt(process string, paths []string) (map[string]Source, error) {
	return host{}.sourcesAt(process, paths)
}

func (h host) sourcesAt(process string, paths []string) (map[string]Source, error) {
	table, err := MountsOf(process)
	sources := map[string]Source{}
	for _, path := range paths {
		source, failure := h.sourceAt(process + "/root" + path)
		for _, mount := range table {
			if mount.Mountpoint == path {
				source.mount = mount
			}
		}
		sources[path], err = source, errors.Join(err, failure)
	}
	return sources, err
}

func (h host) sourceAt(path string) (Source, error) {
	file, err := os.Stat(path)
	if err != nil {
		return Source{}, err
	}
	usage, err := h.calls().usageOf(path)
	return Source{file: file, usage: usage}, err
}

// option returns the value of one of the file system's own options, such as a tmpfs's size.
func (s Source) option(name string) string {
	for option := range strings.SplitSeq(s.mount.VFSOptions, ",") {
		if value, found := strings.CutPrefix(option, name+"="); found {
			// The kernel writes a space, for one, as Go's \040.
			unescaped, _ := strconv.Unquote(`"` + strings.ReplaceAll(value, `"`, `\"`) + `"`)
			return unescaped
		}
	}
	return ""
}

// isWholeFileSystem reports whether the source is all of a file system of this type.
func (s Source) isWholeFileSystem(kind string) bool {
	return s.mount != nil && s.mount.FSType == kind && s.mount.Root == "/"
}

// readServed reads the gofer's mount table. That has host mounts below the root and below each bind, which the task
// can use, and which neither the spec nor gVisor's own table shows.
func (r *Reading) readServed() error {
	table, err := MountsOf(r.Gofer)
	if err != nil {
		return fmt.Errorf("the gofer's mounts cannot be read: %w", err)
	}

	served := map[string]Source{}
	r.mountPoints = []string{r.Config.Process.Cwd, "/proc", "/dev", "/sys", "/tmp"}
	for _, mount := range append([]specs.Mount{{Type: "bind", Destination: "/"}}, r.Config.Mounts...) {
		// A link in the image can move a mount point, as from /var/run to /run.
		path, err := securejoin.SecureJoin(r.Gofer+"/root", mount.Destination)
		if err != nil {
			return fmt.Errorf("the mount point %s cannot be read: %w", mount.Destination, err)
		}
		point := "/" + strings.TrimPrefix(strings.TrimPrefix(path, r.Gofer+"/root"), "/")
		r.mountPoints = append(r.mountPoints, point)
		first := slices.IndexFunc(table, func(each *mountinfo.Info) bool { return each.Mountpoint == point })
		if !spec.IsBind(mount) {
			continue
		}
		source, err := r.host.sourceAt(path)
		if err != nil || first < 0 {
			return fmt.Errorf("the gofer does not serve %s", mount.Destination)
		}
		source.mount = table[first]
		served[mount.Destination] = source
		table = slices.Delete(table, first, first+1)
	}
	for _, stray := range table {
		r.noteHiddenMount(stray)
	}
	r.served = served
	return nil
}

// awaitGofer waits a moment for the gofer to move into the sandbox's root. That is the last step of its set-up, which
// may still be under way when runsc returns.
func (r *Reading) awaitGofer() error {
	root := r.path(r.Config.Root.Path)
	for range 50 {
		if isConfined, err := sameFile(r.Gofer+"/root", root); isConfined {
			return nil
		} else if err != nil {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return errors.New("the gofer is not confined to the sandbox's root")
}

// noteHiddenMount notes a mount of the gofer's that the spec does not ask for.
func (r *Reading) noteHiddenMount(stray *mountinfo.Info) {
	r.note(control.MountsHidden, fmt.Sprintf(
		"the task can reach a host mount on %s (%s of %s), which is not in its spec",
		stray.Mountpoint, stray.Root, stray.Source))
}

// MountsOf returns the mounts at and below the root of the process that has this /proc folder.
func MountsOf(process string) ([]*mountinfo.Info, error) {
	table, err := sys.Open(process + "/mountinfo")
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return mountsIn(table)
}
