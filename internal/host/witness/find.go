package witness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Found is a sandbox that was found in a Table.
type Found struct {
	Sandbox
	table   *Table
	process process
	// containers has the ID of each container that runsc has a record of.
	containers []string
}

// Sandboxes returns each gVisor sandbox on the host, whoever started it.
func (t *Table) Sandboxes(digests *runtimes.Digests) (found []*Found) {
	for _, each := range t.all {
		// gVisor's stubs can have their sandbox's command line.
		if each.name() != sandboxName || slices.Equal(sys.ArgumentsAt(each.parentFolder()), each.args) {
			continue
		}
		sandbox := &Found{table: t, process: each}
		sandbox.fillIn(t.host, each, digests)
		found = append(found, sandbox)
	}
	return found
}

// fillIn sets up a sandbox that somebody else started. The caller sets Processes.
func (s *Sandbox) fillIn(h host, own process, digests *runtimes.Digests) {
	s.host, s.Proc, s.Digests = h, own.folder, digests
	s.Cgroup, s.CheckOwnNetwork = &cgroup.Group{}, s.CheckNotHostNetwork
}

// Is reports whether this is the sandbox that an engine knows by a pid and an ID.
func (f *Found) Is(pid int, id string) bool {
	return f.Proc == f.host.proc(strconv.Itoa(pid)) && f.process.sandboxID() == id
}

// HasContainer reports whether ReadContainers found a record of this container.
func (f *Found) HasContainer(id string) bool { return slices.Contains(f.containers, id) }

// EndsSoon waits up to a second for the container to end, and reports whether it did.
func (r *Reading) EndsSoon(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if isGone(r.sandbox.folder) || r.Gofer != "" && isGone(r.Gofer) {
			return true
		}
	}
	return false
}

// ReadContainers reads each container that is running in the sandbox. A container that ends meanwhile is left out. One
// that cannot be read is returned, with the reason.
func (f *Found) ReadContainers(ctx context.Context, cgroups *cgroup.Hierarchy) []*Reading {
	// A sandbox has no record until it is made, and none once it is being deleted.
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		readings := f.readContainersOnce(cgroups)
		if f.Ended() {
			return nil
		} else if !slices.ContainsFunc(readings, func(r *Reading) bool { return r.Unread != nil }) {
			return readings
		}
		select {
		case <-ctx.Done():
			return readings
		case <-time.After(patience / 20):
			f.table = f.host.readTable(processAt)
		}
	}
}

func (f *Found) readContainersOnce(cgroups *cgroup.Hierarchy) (readings []*Reading) {
	first, err := f.locate(cgroups)
	if err != nil {
		return []*Reading{{Unread: err, sandbox: f.process}}
	}
	for _, id := range f.containers {
		record, err := first.sibling(id)
		gofers := f.table.matching(record.isGofer)
		if errors.Is(err, fs.ErrNotExist) || err == nil && f.hasNoTask(record, gofers) {
			continue
		}
		f.container = id
		f.Processes = func() []string { return f.table.withDescendants(append(gofers, f.process)...) }
		reading := f.read(nil, true)
		reading.Unread = errors.Join(reading.Unread, reading.checkJail())
		readings = append(readings, reading)
	}
	return readings
}

// hasNoTask reports whether a container has not been started, or has ended. A record that says "stopped" is not
// believed while its gofer runs.
func (f *Found) hasNoTask(record Record, gofers []process) bool {
	switch {
	case record.Status == "creating" || record.Status == created:
		return true
	case len(gofers) > 0:
		return false
	case record.Status == stopped:
		return true
	default:
		// Of a Pod's later containers, one that has ended keeps its record until it is deleted, and loses its gofer.
		return record.ID != record.Sandbox.ID && record.GoferPid != 0 &&
			len(f.host.readTable(processAt).matching(record.isGofer)) == 0
	}
}

// BrokerLink is the interface that leads from a task of `sandvet run` to its broker.
const BrokerLink = "broker0"

// locate finds the sandbox's containers, its own cgroup and its link to a broker. It returns the first record.
func (f *Found) locate(cgroups *cgroup.Hierarchy) (Record, error) {
	first, err := f.host.firstRecord(processAt(f.Proc))
	if err != nil {
		return first, err
	}
	files, err := os.ReadDir(pathThrough(first.view, filepath.Dir(first.file)))
	f.containers = nil
	for _, file := range files {
		if id, isOwn := strings.CutSuffix(file.Name(), stateFile("", first.Sandbox.ID)); isOwn {
			f.containers = append(f.containers, id)
		}
	}
	if !f.HasContainer(first.ID) {
		return first, cmp.Or(err, errors.New("runsc's record of the sandbox has another ID than its file"))
	}
	f.isPod = len(f.containers) > 1
	if first.starter() == bySandvet && hasInterface(f.Proc, BrokerLink) {
		f.Link = BrokerLink
	}
	f.Cgroup, err = cgroups.GroupWhere(f.Proc, first.isOwnCgroup())
	return first, err
}

// isOwnCgroup returns a test for the cgroup that the spec asks for. Limits on any other cgroup are shared with whatever
// else is in it.
func (r *Record) isOwnCgroup() func(path string) bool {
	var config struct {
		Annotations map[string]string
		Linux       struct{ CgroupsPath string }
	}
	_ = json.Unmarshal(r.Spec, &config) // decodeSpec reports the failure
	asked := cmp.Or(config.Annotations[podCgroup], config.Linux.CgroupsPath)
	// systemd's form is SLICE:PREFIX:NAME, which becomes PREFIX-NAME.scope. Without its flag, runsc keeps the colons.
	parts := strings.Split(asked, ":")
	return func(path string) bool {
		return asked != "" && strings.HasSuffix(path, filepath.Clean("/"+asked)) ||
			len(parts) == 3 && strings.HasSuffix(path, "/"+parts[1]+"-"+parts[2]+".scope")
	}
}

// hasInterface reports whether the network namespace of a process has an interface with this name.
func hasInterface(process, name string) bool {
	return slices.ContainsFunc(rowsOf(process+"/net/dev"), func(row []string) bool { return row[0] == name+":" })
}
