package witness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Record is runsc's own state file for one container. Its spec is what runsc read, even if the bundle's config.json
// has been changed back since.
type Record struct {
	ID       string
	Bundle   string `json:"bundleDir"`
	Status   string
	GoferPid int
	Sandbox  struct {
		ID                string
		Pid               int
		ControlSocketPath string
	}
	Spec json.RawMessage
	// Config is Spec once it is decoded, without what runsc itself adds.
	Config specs.Spec `json:"-"`

	// unknownFields are those of Spec that Config has no place for.
	unknownFields []string
	// view is the /proc folder of a process that has the mount table that runsc was started in.
	view string
	// file is where that process sees the record.
	file string
}

// These are the statuses of a container whose task has not been started, and of one whose task has ended.
const created, stopped = "created", "stopped"

// HasConfig reports whether runsc's record was read and decoded.
func (r *Record) HasConfig() bool { return r.Config.Process != nil }

// path returns the path by which we reach a file that runsc calls theirs.
func (r *Record) path(theirs string) string { return pathThrough(r.view, r.absolute(theirs)) }

// absolute makes a path of the spec absolute, as runsc does.
func (r *Record) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Bundle, path)
}

// isGofer reports whether a process is the gofer that the record names.
func (r *Record) isGofer(p process) bool {
	return p.name() == goferName && p.option("--bundle") == r.Bundle && p.hasPid(r.GoferPid)
}

// stateFile returns runsc's name for the record of a container.
func stateFile(container, sandbox string) string { return container + "_sandbox:" + sandbox + ".state" }

// recordOf returns the record of one container of a sandbox. With no ID, that is the sandbox's first container.
func (h host) recordOf(sandbox process, container string) (Record, error) {
	first, err := h.firstRecord(sandbox)
	if err != nil || container == "" || container == sandbox.sandboxID() {
		return first, err
	}
	return first.sibling(container)
}

// firstRecord finds the record of the container that a sandbox was made for. The sandbox has left runsc's mount table,
// so this looks through its ancestors (a shim, conmon or sandvet's watchdog), and then through this process.
func (h host) firstRecord(sandbox process) (Record, error) {
	const mostAncestors = 4
	id := sandbox.sandboxID()
	file, reason := filepath.Join(sandbox.option("--root"), stateFile(id, id)), fs.ErrNotExist
	for view, tried := sandbox, 0; view.folder != h.proc("self"); tried++ {
		if view.Parent > 0 && tried < mostAncestors {
			view = processWithoutArgs(view.parentFolder())
		} else {
			view.folder = h.proc("self")
		}
		record, err := readRecord(view.folder, file)
		switch {
		case err == nil && sandbox.hasPid(record.Sandbox.Pid):
			return record, nil
		case err == nil:
			reason = errors.New("it is of another process")
		case !errors.Is(err, fs.ErrNotExist):
			reason = err
		}
	}
	return Record{}, fmt.Errorf("runsc's record of the sandbox cannot be read from %s: %w", file, reason)
}

// sibling returns the record of another container in the same sandbox.
func (r *Record) sibling(id string) (Record, error) {
	record, err := readRecord(r.view, filepath.Join(filepath.Dir(r.file), stateFile(id, r.Sandbox.ID)))
	record.ID = id
	if err != nil {
		return record, fmt.Errorf("runsc's record of the container cannot be read: %w", err)
	}
	return record, nil
}

// readRecord reads a state file as the process with the /proc folder view sees it.
func readRecord(view, file string) (Record, error) {
	record := Record{view: view, file: file}
	err := readJSON(pathThrough(view, file), &record)
	return record, err
}

func readJSON(path string, into any) error {
	data, err := readSmallFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// readSmallFile reads the start of a regular file, and opens nothing else. Any user can start a process whose command
// line names a device, a FIFO or a huge file.
func readSmallFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := sys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, document.MaxBytes))
}

// decodeSpec fills in Config. Decoding is the slowest part of a reading, so an unchanged spec is taken from the last
// reading, which may be nil.
func (r *Record) decodeSpec(last *Reading) error {
	if last != nil && last.Bundle == r.Bundle && bytes.Equal(last.Spec, r.Spec) {
		r.Config, r.unknownFields = last.Config, last.unknownFields
		return nil
	}
	config, unknown, err := decodeConfig(r.Spec)
	if err != nil {
		return fmt.Errorf("runsc's record of the sandbox cannot be read: %w", err)
	}
	removeRunscAdditions(&config, r.Bundle)
	r.Config, r.unknownFields = config, unknown
	return nil
}

// decodeConfig decodes an OCI spec, and names each field that is set and that our copy of the specification lacks.
func decodeConfig(data []byte) (config specs.Spec, unknown []string, err error) {
	// The decoder's own words could hold a secret.
	errNoSpec := errors.New("it is not the OCI spec of a Linux process")
	root, err := document.FromJSON(data)
	if err != nil {
		return config, nil, errNoSpec
	}
	entries, err := document.DecodeForeign(root, &config)
	if err != nil || config.Process == nil || config.Root == nil || config.Linux == nil {
		return config, nil, errNoSpec
	}
	for _, entry := range entries {
		if !entry.Value.IsZero() {
			unknown = append(unknown, entry.Key.Text)
		}
	}
	return config, unknown, nil
}

// removeRunscAdditions undoes what runsc itself does to a spec. It makes paths absolute, and for direct file access it
// adds a user namespace that maps each ID to itself.
func removeRunscAdditions(config *specs.Spec, bundle string) {
	config.Root.Path = strings.TrimPrefix(config.Root.Path, bundle+"/")
	for i, mount := range config.Mounts {
		if !spec.IsBind(mount) {
			config.Mounts[i].Source = strings.TrimPrefix(mount.Source, bundle+"/")
		}
	}
	linux := config.Linux
	last := len(linux.Namespaces) - 1
	remaps := func(mapping specs.LinuxIDMapping) bool { return mapping.ContainerID != mapping.HostID }
	if last >= 0 && linux.Namespaces[last] == (specs.LinuxNamespace{Type: specs.UserNamespace}) &&
		!slices.ContainsFunc(slices.Concat(linux.UIDMappings, linux.GIDMappings), remaps) {
		linux.Namespaces, linux.UIDMappings, linux.GIDMappings = linux.Namespaces[:last], nil, nil
	}
}
