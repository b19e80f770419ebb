package witness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// FindContainer finds a Pod's container by its ID, with or without gVisor. It returns nil if nothing of it is running.
// The caller sets Cgroup and Compare.
func FindContainer(id string, digests *runtimes.Digests) *Sandbox {
	table := ReadTable()
	for _, sandbox := range table.Sandboxes(digests) {
		sandbox.container, sandbox.isPod = id, true
		first := processAt(sandbox.Proc)
		if len(first.args) == 0 {
			continue
		}
		if record, err := sandbox.ownRecord(first); err == nil {
			gofers := slices.DeleteFunc(slices.Clone(table.all), func(p process) bool { return !record.isGofer(p) })
			if len(gofers) > 0 {
				sandbox.gofer = gofers[0].folder
			}
			sandbox.Processes = func() []string { return stillBelow(append(gofers, first)) }
			return sandbox
		}
	}
	own := slices.DeleteFunc(slices.Clone(table.all), func(p process) bool {
		cgroups, _ := sys.ReadFile(p.folder + "/cgroup") // one that has gone is in none
		return !strings.Contains(string(cgroups), id)
	})
	if len(own) == 0 {
		return nil
	}
	sandbox := &Sandbox{Proc: own[0].folder, Digests: digests, Cgroup: &cgroup.Group{}, container: id}
	sandbox.Processes, sandbox.CheckOwnNetwork = func() []string { return stillBelow(own) }, sandbox.CheckNotHostNetwork
	return sandbox
}

func stillBelow(roots []process) []string {
	return ReadTable().below(slices.DeleteFunc(slices.Clone(roots), func(p process) bool {
		return processAt(p.folder).Gone
	}))
}

// ownRecord returns that of the container that is to be read.
func (s *Sandbox) ownRecord(sandbox process) (Record, error) {
	first, err := firstRecord(sandbox)
	if err != nil || s.container == "" {
		return first, err
	}
	record, err := readRecord(first.view, filepath.Join(sandbox.option("root"), stateFile(s.container, first.ID)))
	if err != nil {
		return record, fmt.Errorf("runsc's record of the container cannot be read: %w", err)
	}
	record.ID = s.container
	return record, nil
}

// RootPath returns our way to the root file system of a container that runsc has a record of.
func (s *Sandbox) RootPath() (string, error) {
	r := &Reading{sandbox: processAt(s.Proc)}
	if len(r.sandbox.args) == 0 {
		return "", errGone
	} else if err := r.readConfig(s.ownRecord, nil); err != nil {
		return "", err
	}
	return r.path(r.absolute(r.Config.Root.Path)), nil
}

// RunscPath returns the path, below the host's root, of the program that made the sandbox, or "" if that is not gVisor's.
// The gofer runs it, but its own link loses the way there, so what else its shim has started is asked too.
func (s *Sandbox) RunscPath(root string) (string, error) {
	processes := s.processes()
	at := slices.IndexFunc(processes, func(p process) bool { return p.isNamed(goferName) })
	if at < 0 {
		return "", nil
	}
	gofer := processes[at]
	running, err := os.Stat(gofer.folder + "/exe")
	for _, each := range ReadTable().children[gofer.parentFolder()] {
		path := program{process: each.folder}.path()
		if installed, _ := os.Stat(root + path); err == nil && os.SameFile(running, installed) {
			return path, nil
		}
	}
	return "", errors.New("the runsc that started the Pod is no longer on the node; it may be being replaced")
}

// secondInterface needs no right to enter the namespace. gVisor holds a packet socket on each interface that it uses.
func (s *Sandbox) secondInterface() error {
	const interfaceColumn = 4
	table, err := sys.ReadFile(s.Proc + "/net/packet")
	if err != nil {
		return fmt.Errorf("%w: %w", errNetworkUnread, err)
	}
	used := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > interfaceColumn && fields[0] != "sk" {
			used[fields[interfaceColumn]] = true
		}
	}
	if len(used) > 1 {
		return errors.New("the Pod has more than one network interface, and a NetworkPolicy covers only the first")
	}
	return nil
}

// isKnownMount matches what the Pod of a probe has beyond its own spec.
func (r *Reading) isKnownMount(mount specs.Mount, known EngineFacts) bool {
	served, isServed := r.Served[mount.Destination]
	switch {
	// gVisor's shim keeps this one inside the sandbox, where the memory limit counts it.
	case mount.Destination == "/dev/shm":
		return known.HasProbe && !spec.IsBind(mount) && mount.Type == spec.Tmpfs && r.isInOwnFolder(mount.Source)
	case !isServed:
		return false
	case mount.Destination == known.TerminationLog:
		return served.File.Mode().IsRegular() && r.isInOwnFolder(mount.Source)
	default:
		return known.HasProbe && mount.Destination == spec.ScaffoldDir &&
			!slices.ContainsFunc(r.Config.Mounts, func(written specs.Mount) bool {
				return written.Destination == mount.Destination && !slices.Contains(written.Options, "ro")
			})
	}
}
