package witness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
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

	// view is the /proc folder of a process that has the mount table that runsc was started in.
	view string
}

// created is the status of a container whose task has not been let run.
const created = "created"

// path returns our way to a path that runsc used.
func (r Record) path(theirs string) string {
	// The kernel would follow a link such as /var/run from our own root.
	ours, _ := securejoin.SecureJoin(r.view+"/root", theirs) // opening it reports the failure
	return ours
}

// views lists the processes that may have runsc's mount table. The sandbox has left it, but is handed to the nearest
// reaper above runsc: a shim, conmon, or sandvet's watchdog.
func views(sandbox process) (folders []string) {
	const mostAncestors = 4
	for each := sandbox; each.Parent > 0 && len(folders) < mostAncestors; {
		each = processAt(each.parentFolder())
		folders = append(folders, each.folder)
	}
	return append(folders, "/proc/self")
}

func sandboxID(sandbox process) string { return sandbox.args[len(sandbox.args)-1] }

// stateFile is what runsc calls the record of a container.
func stateFile(container, sandbox string) string { return container + "_sandbox:" + sandbox + ".state" }

// firstRecord returns that of the container that the sandbox was made for.
func firstRecord(sandbox process) (Record, error) {
	id := sandboxID(sandbox)
	file, reason := filepath.Join(sandbox.option("root"), stateFile(id, id)), fs.ErrNotExist
	for _, view := range views(sandbox) {
		record, err := readRecord(view, file)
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

func readRecord(view, file string) (Record, error) {
	record := Record{view: view}
	data, err := readSmall(record.path(file))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	return record, err
}

// readSmall is careful, since any user can start a process whose command line names a file.
func readSmall(path string) ([]byte, error) {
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

// decodeConfig also names each field that is set, and that our copy of the OCI specification lacks.
func decodeConfig(data []byte) (config specs.Spec, unknown []string, err error) {
	var entries []document.Entry
	root, err := document.FromJSON(data)
	if err == nil {
		entries, err = document.DecodeForeign(root, &config)
	}
	if err != nil || config.Process == nil || config.Root == nil || config.Linux == nil {
		// The decoder's own words could hold a value.
		return config, nil, errors.New("it is not the OCI spec of a Linux process")
	}
	for _, entry := range entries {
		if !entry.Value.IsZero() {
			unknown = append(unknown, entry.Key.Text)
		}
	}
	return config, unknown, nil
}

// undoRunsc takes out all that runsc itself adds to a spec. It makes paths absolute, and for direct file access it adds
// a user namespace that maps each ID to itself.
func undoRunsc(config *specs.Spec, bundle string) {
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

// absolute undoes undoRunsc for one path.
func (r Record) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Bundle, path)
}

func (r Record) isGofer(p process) bool {
	return p.isNamed(goferName) && p.option("bundle") == r.Bundle && p.hasPid(r.GoferPid)
}
