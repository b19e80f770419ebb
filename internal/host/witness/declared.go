package witness

import (
	"bytes"
	"encoding/json"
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
	// Streams are the task's three.
	Streams []fs.FileInfo
}

// Differences holds a reading to the config that was written for a launch, and to all that went with it.
func (d *Declared) Differences(r *Reading, launch *spec.Spec, config specs.Spec) []string {
	if r.Flags == nil {
		return nil
	}
	found := FlagDifferences(r.Flags, launch)
	if !r.HasConfig() {
		return found
	}
	recorded := slices.Concat(ConfigDifferences(config, r.Config), listing("the spec has unknown fields", r.Unknown))
	if len(recorded) == 0 {
		recorded = d.bundleDifferences(r, config)
	}
	return slices.Concat(found, recorded, d.sourceDifferences(r), d.streamDifferences(r),
		listing("the image has been changed at", r.changedSince(d.Overlay)))
}

// bundleDifferences finds a field that this build of runsc dropped without a word. The next one may act on it.
func (d *Declared) bundleDifferences(r *Reading, config specs.Spec) []string {
	if r.Bundle != d.Bundle {
		return []string{"the runtime was given another bundle, " + r.Bundle}
	}
	written, _ := json.Marshal(config) // plain data
	data, err := readSmall(r.path(d.Bundle + "/config.json"))
	// With its launcher gone there is no file, and no task either.
	if bytes.Equal(data, written) || err != nil && sys.ProcessAt(r.sandbox.folder).Gone {
		return nil
	}
	inFile, unknown, err := decodeConfig(data)
	if err != nil {
		return []string{"the bundle's config.json has been removed or damaged"}
	}
	return slices.Concat(ConfigDifferences(config, inFile), listing("the spec has unknown fields", unknown))
}

// sourceDifferences finds a path that is the right one, and leads somewhere else.
func (d *Declared) sourceDifferences(r *Reading) []string {
	paths := map[string]string{"/": r.Config.Root.Path}
	for _, mount := range r.Config.Mounts {
		paths[mount.Destination] = mount.Source
	}
	var swapped, filled []string
	for _, destination := range slices.Sorted(maps.Keys(r.Served)) {
		served := r.Served[destination]
		made, isOurs := d.Sources[r.absolute(paths[destination])]
		// A file system that is mounted again can get its old number, and one that is remounted keeps it.
		if !isOurs || !os.SameFile(made.File, served.File) ||
			made.Mount != nil && made.Mount.VFSOptions != served.Mount.VFSOptions {
			swapped = append(swapped, destination)
		} else if r.Status == created && made.isWhole(spec.Tmpfs) && r.wasFilled(destination, made, served) {
			filled = append(filled, destination)
		}
	}
	return slices.Concat(
		listing("the gofer serves something that sandvet did not make, or with another size, on", swapped),
		listing("before the task, something has put files in, or taken them from", filled))
}

// wasFilled allows for the mount points that the runtime makes in a volume, which take no blocks.
func (r *Reading) wasFilled(destination string, then, now Source) bool {
	isInside := func(point string) bool { return strings.HasPrefix(point, destination+"/") }
	return then.usage.Blocks != now.usage.Blocks ||
		then.usage.Files != now.usage.Files && !slices.ContainsFunc(r.mountPoints, isInside)
}

// streamDifferences finds a wrapper that feeds the task a file of the host, or takes its output past the budget.
func (d *Declared) streamDifferences(r *Reading) []string {
	if r.Status != created || r.Unread != nil {
		return nil // a task may close its own
	}
	// A sandbox that is still booting moves each to another number, once. One look can fall in between, and two cannot.
	open := append(openFiles(r.sandbox.folder), openFiles(r.sandbox.folder)...)
	var lost []string
	for i, stream := range d.Streams {
		if !slices.ContainsFunc(open, func(file fs.FileInfo) bool { return os.SameFile(file, stream) }) {
			lost = append(lost, []string{"input", "output", "error"}[i])
		}
	}
	if sys.ProcessAt(r.sandbox.folder).Gone {
		return nil
	}
	return listing("these standard streams are not the supervisor's", lost)
}

func openFiles(process string) (open []fs.FileInfo) {
	descriptors, _ := sys.ReadDir(process + "/fd") // one that has gone has none
	for _, descriptor := range descriptors {
		if info, err := os.Stat(process + "/fd/" + descriptor.Name()); err == nil {
			open = append(open, info)
		}
	}
	return open
}
