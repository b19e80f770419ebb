package witness

import (
	"context"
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
	File fs.FileInfo
	// Mount is the one that starts there. It is nil for a plain file.
	Mount *mountinfo.Info
	usage sys.Usage
}

// SourcesAt describes paths as the process with this /proc folder sees them.
func SourcesAt(process string, paths []string) (map[string]Source, error) {
	table, err := MountsOf(process)
	sources := map[string]Source{}
	for _, path := range paths {
		source, failure := sourceAt(process + "/root" + path)
		for _, mount := range table {
			if mount.Mountpoint == path {
				source.Mount = mount
			}
		}
		sources[path], err = source, errors.Join(err, failure)
	}
	return sources, err
}

func sourceAt(path string) (source Source, err error) {
	if source.File, err = os.Stat(path); err == nil {
		source.usage, err = sys.UsageOf(path)
	}
	return source, err
}

// option returns one of the file system's own, such as a tmpfs's size.
func (s Source) option(name string) string {
	for option := range strings.SplitSeq(s.Mount.VFSOptions, ",") {
		if value, found := strings.CutPrefix(option, name+"="); found {
			// The kernel writes a space, for one, as Go's \040.
			unescaped, _ := strconv.Unquote(`"` + strings.ReplaceAll(value, `"`, `\"`) + `"`)
			return unescaped
		}
	}
	return ""
}

// isWhole reports whether it is all of a file system of this type.
func (s Source) isWhole(kind string) bool {
	return s.Mount != nil && s.Mount.FSType == kind && s.Mount.Root == "/"
}

// readServed reads the gofer's mount table. That has host mounts below the root and below each bind, which the task
// can use, and which neither the spec nor gVisor's own table shows.
func (r *Reading) readServed(processes []process) error {
	at := slices.IndexFunc(processes, r.isGofer)
	if at < 0 {
		return errors.New("the sandbox's gofer cannot be found")
	}
	// The gofer may still be setting up when runsc returns. Its last step is to move into the root.
	gofer := processes[at].folder
	r.gofer = gofer
	if !r.goferIsConfined() {
		return errors.New("the gofer is not confined to the sandbox's root")
	}
	table, err := MountsOf(gofer)
	if err != nil {
		return fmt.Errorf("the gofer's mounts cannot be read: %w", err)
	}

	served := map[string]Source{}
	r.mountPoints = []string{r.Config.Process.Cwd, "/proc", "/dev", "/sys", "/tmp"}
	for _, mount := range append([]specs.Mount{{Type: "bind", Destination: "/"}}, r.Config.Mounts...) {
		// A link in the image can move a mount point, as from /var/run to /run.
		path, err := securejoin.SecureJoin(gofer+"/root", mount.Destination)
		if err != nil {
			return fmt.Errorf("the mount point %s cannot be read: %w", mount.Destination, err)
		}
		point := "/" + strings.TrimPrefix(strings.TrimPrefix(path, gofer+"/root"), "/")
		r.mountPoints = append(r.mountPoints, point)
		first := slices.IndexFunc(table, func(each *mountinfo.Info) bool { return each.Mountpoint == point })
		if !spec.IsBind(mount) {
			continue
		}
		source, err := sourceAt(path)
		if err != nil || first < 0 {
			return fmt.Errorf("the gofer does not serve %s", mount.Destination)
		}
		source.Mount = table[first]
		served[mount.Destination] = source
		table = slices.Delete(table, first, first+1)
	}
	for _, stray := range table {
		r.Violations = append(r.Violations, hiddenMount(stray))
	}
	r.Served = served
	return nil
}

func (r *Reading) goferIsConfined() bool {
	root, rootErr := os.Stat(r.gofer + "/root")
	asked, askedErr := os.Stat(r.path(r.absolute(r.Config.Root.Path)))
	return rootErr == nil && askedErr == nil && os.SameFile(root, asked)
}

// awaitGofer gives one that is still setting up some time. Whole readings meanwhile would take that time from it.
func (r *Reading) awaitGofer(ctx context.Context) {
	for range 50 {
		if r.gofer == "" || r.Config.Root == nil || r.goferIsConfined() || ctx.Err() != nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func hiddenMount(stray *mountinfo.Info) Violation {
	return Violation{control.MountsHidden, fmt.Sprintf(
		"the task can reach a host mount on %s (%s of %s), which is not in its spec",
		stray.Mountpoint, stray.Root, stray.Source)}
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
