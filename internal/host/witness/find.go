package witness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// Table is the host's processes at one moment.
type Table struct {
	all      []process
	children map[string][]process
}

// ReadTable reads every process once.
func ReadTable() *Table {
	table := &Table{children: map[string][]process{}}
	folders, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, folder := range folders {
		if each := processAt(folder); !each.Gone {
			table.all = append(table.all, each)
			table.children[each.parentFolder()] = append(table.children[each.parentFolder()], each)
		}
	}
	return table
}

// below returns the folders of some processes, and of all their descendants.
func (t *Table) below(roots []process) (folders []string) {
	for i := 0; i < len(roots) && i < len(t.all); i++ {
		roots, folders = append(roots, t.children[roots[i].folder]...), append(folders, roots[i].folder)
	}
	return folders
}

// ProcessesUnderShim returns the folders of all that a container's shim has below it, less the runtime's commands that the
// shim is running just now. Those name the container, and are no part of its sandbox.
func ProcessesUnderShim(shim, id string) []string {
	t := ReadTable()
	return t.below(slices.DeleteFunc(slices.Clone(t.children[shim]), func(p process) bool {
		isCommand := len(p.args) == 0 || slices.Contains(p.args, id) || slices.Equal(p.args, processAt(shim).args)
		return isCommand && !p.isNamed(sandboxName) && !p.isNamed(goferName)
	}))
}

// Sandboxes returns each gVisor sandbox on the host, whoever started it.
func (t *Table) Sandboxes(digests *runtimes.Digests) (found []*Sandbox) {
	for _, each := range t.all {
		// The processes that stand for a task's own can have their sandbox's command line.
		if !each.isNamed(sandboxName) || slices.Equal(processAt(each.parentFolder()).args, each.args) {
			continue
		}
		sandbox := &Sandbox{Proc: each.folder, Digests: digests, Cgroup: &cgroup.Group{}, table: t, id: sandboxID(each)}
		sandbox.Processes = func() []string { return t.below([]process{each}) }
		sandbox.CheckOwnNetwork = sandbox.CheckNotHostNetwork
		found = append(found, sandbox)
	}
	return found
}

// Is reports whether this is the sandbox that an engine knows by a pid and an ID.
func (s *Sandbox) Is(pid int, id string) bool {
	return s.Proc == fmt.Sprint("/proc/", pid) && s.id == id
}

// Holds is Is, and once Containers has been called, is also true for a later container of a Pod.
func (s *Sandbox) Holds(pid int, id string) bool {
	return s.Is(pid, id) || slices.Contains(s.later, id)
}

// EndsSoon gives a container that may be on its way out a moment to go.
func (r *Reading) EndsSoon(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if sys.ProcessAt(r.sandbox.folder).Gone || r.gofer != "" && sys.ProcessAt(r.gofer).Gone {
			return true
		}
	}
	return false
}

// Containers reads each container that is running in a sandbox that Sandboxes found. One that ends meanwhile is left
// out, and one that cannot be read is not.
func (s *Sandbox) Containers(ctx context.Context, cgroups *cgroup.Hierarchy) []*Reading {
	// A sandbox has no record until it is made, and none once it is being deleted.
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		readings := s.containers(cgroups)
		if s.Ended() {
			return nil
		} else if !slices.ContainsFunc(readings, func(r *Reading) bool { return r.Unread != nil }) {
			return readings
		}
		select {
		case <-ctx.Done():
			return readings
		case <-time.After(patience / 20):
			s.table = ReadTable()
		}
	}
}

func (s *Sandbox) containers(cgroups *cgroup.Hierarchy) (readings []*Reading) {
	sandbox := processAt(s.Proc)
	if len(sandbox.args) == 0 {
		return []*Reading{{Unread: errGone, sandbox: sandbox}}
	}
	first, err := firstRecord(sandbox)
	if err == nil {
		err = s.place(first, cgroups)
	}
	if err != nil {
		return []*Reading{{Unread: err, sandbox: sandbox}}
	}
	files, _ := os.ReadDir(first.path(sandbox.option("root"))) // the first record is there
	s.isPod = slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		return strings.HasSuffix(file.Name(), stateFile("", first.ID)) && file.Name() != stateFile(first.ID, first.ID)
	})
	for _, file := range files {
		id, isOwn := strings.CutSuffix(file.Name(), stateFile("", first.Sandbox.ID))
		if !isOwn {
			continue
		}
		s.later = append(s.later, id)
		record, err := readRecord(first.view, filepath.Join(sandbox.option("root"), file.Name()))
		record.ID = id
		if errors.Is(err, fs.ErrNotExist) || err == nil && record.Status != "running" && record.Status != "paused" {
			continue
		}
		gofers := slices.DeleteFunc(slices.Clone(s.table.all), func(p process) bool { return !record.isGofer(p) })
		// Of a Pod's containers, one that has ended keeps its record until it is deleted, and loses its gofer.
		if err == nil && id != first.ID && record.GoferPid != 0 && len(gofers) == 0 && ReadTable().lacksGofer(record) {
			continue
		}
		s.Processes = func() []string { return s.table.below(append([]process{sandbox}, gofers...)) }
		reading := s.read(func(process) (Record, error) { return record, err }, nil, true)
		reading.brokered = s.Link != ""
		reading.requireJail()
		readings = append(readings, reading)
	}
	return readings
}

func (t *Table) lacksGofer(record Record) bool { return !slices.ContainsFunc(t.all, record.isGofer) }

// BrokerLink is the interface that leads from a task of `sandvet run` to its broker.
const BrokerLink = "broker0"

// place finds the sandbox's own cgroup. Limits on any other are shared with whatever else is in it.
func (s *Sandbox) place(first Record, cgroups *cgroup.Hierarchy) error {
	config, _, err := decodeConfig(first.Spec)
	if err != nil {
		return err
	}
	asked := config.Linux.CgroupsPath
	if pod := config.Annotations[podCgroup]; pod != "" {
		asked = pod
	}
	// systemd's form is SLICE:PREFIX:NAME, which becomes PREFIX-NAME.scope. Without its flag, runsc keeps the colons.
	names := []string{asked}
	if parts := strings.Split(asked, ":"); len(parts) == 3 {
		names = append(names, parts[1]+"-"+parts[2]+".scope")
	}
	s.Cgroup, err = cgroups.GroupWhere(s.Proc, func(path string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return name != "" && strings.HasSuffix(path, filepath.Clean("/"+name))
		})
	})
	if err != nil {
		s.Cgroup = &cgroup.Group{}
	}
	reading := Reading{Record: first}
	if reading.Starter() == BySandvet && hasInterface(s.Proc, BrokerLink) {
		s.Link = BrokerLink
	}
	return err
}

func hasInterface(process, name string) bool {
	devices, _ := os.ReadFile(process + "/net/dev")
	return slices.Contains(strings.Fields(string(devices)), name+":")
}

// Cgroup names the one that holds the container's limits, or is empty.
func (r *Reading) Cgroup() string { return r.cgroup }

// requireJail tells gVisor from a task that only gives itself the name: its root is an empty one that runsc made.
func (r *Reading) requireJail() {
	table, err := MountsOf(r.sandbox.folder)
	if err == nil && !slices.ContainsFunc(table, func(m *mountinfo.Info) bool {
		return m.Mountpoint == "/" && m.Source == "runsc-root"
	}) {
		r.Violations = append(r.Violations, Violation{control.Unjailed.Of(control.Runtime),
			"the sandbox's process is not in gVisor's own jail"})
	}
}
