package witness

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Declared is what sandvet's own launcher handed the runtime, noted before the runtime or a wrapper could touch it.
type Declared struct {
	Bundle string
	// Sources has the root and the source of each bind, by their paths on the host.
	Sources map[string]Source
	Overlay Files
	// Streams are the task's standard input, output and error.
	Streams []fs.FileInfo
}

// Differences names each way in which a reading differs from the config that was written for a launch, and from the
// files and streams that went with it.
func (d *Declared) Differences(r *Reading, launch *spec.Spec, config specs.Spec) []string {
	if r.flags == nil {
		return nil
	}
	found := FlagDifferences(r.flags, launch)
	if !r.HasConfig() {
		return found
	}
	recorded := specDifferences(config, r.Config, r.unknownFields)
	if len(recorded) == 0 {
		recorded = d.bundleDifferences(r, config)
	}
	return slices.Concat(found, recorded, d.sourceDifferences(r), d.streamDifferences(r),
		listing("the image has been changed at", r.changedSince(d.Overlay)))
}

// bundleDifferences compares the bundle's config.json with what was written. That finds a field which this build of
// runsc dropped without a word, and the next build may act on.
func (d *Declared) bundleDifferences(r *Reading, config specs.Spec) []string {
	if r.Bundle != d.Bundle {
		return []string{"the runtime was given another bundle, " + r.Bundle}
	}
	written, _ := json.Marshal(config) // plain data
	data, err := readSmallFile(r.path("config.json"))
	// With its launcher gone there is no file, and no task either.
	if bytes.Equal(data, written) || err != nil && isGone(r.sandbox.folder) {
		return nil
	}
	inFile, unknown, err := decodeConfig(data)
	if err != nil {
		return []string{"the bundle's config.json has been removed or damaged"}
	}
	return specDifferences(config, inFile, unknown)
}

// specDifferences names the fields in which two specs differ, and the fields that we do not know.
func specDifferences(want, have specs.Spec, unknown []string) []string {
	return append(ConfigDifferences(want, have), listing("the spec has unknown fields", unknown)...)
}

// sourceDifferences finds a root or a bind that has the right path and leads somewhere else, and a volume that was
// filled before the start.
func (d *Declared) sourceDifferences(r *Reading) []string {
	paths := map[string]string{"/": r.Config.Root.Path}
	for _, mount := range r.Config.Mounts {
		paths[mount.Destination] = mount.Source
	}
	var swapped, filled []string
	for _, destination := range slices.Sorted(maps.Keys(r.served)) {
		served := r.served[destination]
		made, isOurs := d.Sources[r.absolute(paths[destination])]
		// A file system that is mounted again can get its old number, and one that is remounted keeps it.
		if !isOurs || !os.SameFile(made.file, served.file) ||
			made.mount != nil && made.mount.VFSOptions != served.mount.VFSOptions {
			swapped = append(swapped, destination)
		} else if r.Status == created && made.isWholeFileSystem(spec.Tmpfs) && r.wasFilled(destination, made, served) {
			filled = append(filled, destination)
		}
	}
	return slices.Concat(
		listing("the gofer serves something that sandvet did not make, or with another size, on", swapped),
		listing("before the task, something has put files in, or taken them from", filled))
}

// wasFilled reports whether a volume's use has changed. It allows for the mount points that the runtime makes in a
// volume, which take no blocks.
func (r *Reading) wasFilled(destination string, then, now Source) bool {
	isInside := func(point string) bool { return strings.HasPrefix(point, destination+"/") }
	return then.usage.Blocks != now.usage.Blocks ||
		then.usage.Files != now.usage.Files && !slices.ContainsFunc(r.mountPoints, isInside)
}

// streamDifferences finds a standard stream that a wrapper replaced, to feed the task a file of the host or to take its
// output past the budget.
func (d *Declared) streamDifferences(r *Reading) []string {
	if r.Status != created || r.Unread != nil {
		return nil // a task may close its own
	}
	// A sandbox that is still booting moves each to another number, once. One look can fall in between, and two cannot.
	open := openFiles(r.sandbox.folder)
	if len(d.lostStreams(open)) > 0 {
		open = append(open, openFiles(r.sandbox.folder)...)
	}
	if len(open) == 0 {
		// Every sandbox has some. The kernel lists none while a thread other than the first is in an exec.
		r.Unread = errors.New("the sandbox's open files cannot be read")
		return nil
	} else if isGone(r.sandbox.folder) {
		return nil
	}
	return listing("these standard streams are not the supervisor's", d.lostStreams(open))
}

// openFiles returns the files that a process has open.
func openFiles(process string) (open []fs.FileInfo) {
	descriptors, _ := sys.ReadDir(process + "/fd") // then there are none
	for _, descriptor := range descriptors {
		if info, err := os.Stat(process + "/fd/" + descriptor.Name()); err == nil {
			open = append(open, info)
		}
	}
	return open
}

// lostStreams names each declared stream that is not among the open files.
func (d *Declared) lostStreams(open []fs.FileInfo) (lost []string) {
	for i, stream := range d.Streams {
		if !slices.ContainsFunc(open, func(file fs.FileInfo) bool { return os.SameFile(file, stream) }) {
			lost = append(lost, []string{"input", "output", "error"}[i])
		}
	}
	return lost
}
