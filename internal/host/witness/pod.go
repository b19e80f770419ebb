package witness

import (
	"errors"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// FindContainer finds a Pod's container by its ID, with or without gVisor. It returns nil if nothing of it is running.
// The caller sets Cgroup and Compare.
func FindContainer(id string, digests *runtimes.Digests) *Sandbox {
	return ReadTable().findContainer(id, digests)
}

func (t *Table) findContainer(id string, digests *runtimes.Digests) *Sandbox {
	s := &Sandbox{container: id, fromAgent: true, isPod: true}
	var own []process
	for _, each := range t.Sandboxes(digests) {
		if record, err := t.host.recordOf(each.process, id); err == nil {
			own = append([]process{each.process}, t.matching(record.isGofer)...)
			s.gofer = own[len(own)-1].folder
			break
		}
	}
	if own == nil {
		own = t.matching(func(p process) bool {
			cgroups, _ := sys.ReadFile(p.folder + "/cgroup") // one that has gone is in none
			return strings.Contains(string(cgroups), id)
		})
	}
	if len(own) == 0 {
		return nil
	}
	s.fillIn(t.host, own[0], digests)
	s.Processes = func() []string { return s.host.readTable(processWithoutArgs).withDescendants(own...) }
	return s
}

// RootPath returns the path by which we reach the root file system of a container that runsc has a record of.
func (s *Sandbox) RootPath() (string, error) {
	record, err := s.host.recordOf(processAt(s.Proc), s.container)
	if err != nil {
		return "", err
	}
	if err := record.decodeSpec(s.last); err != nil {
		return "", err
	}
	return record.path(record.Config.Root.Path), nil
}

// RunscPath returns the path, below the node's root, of the program that made the sandbox, or "" if that is not
// gVisor's. The gofer runs that program, but its own link has lost the path, so its siblings are asked too.
func (s *Sandbox) RunscPath(root string) (string, error) {
	processes := s.processes()
	at := slices.IndexFunc(processes, func(p process) bool { return p.name() == goferName })
	if at < 0 {
		return "", nil
	}
	gofer := processes[at]
	for _, each := range s.host.readTable(processWithoutArgs).children[gofer.parentFolder()] {
		path := program{process: each.folder}.path()
		if isRunsc, _ := sameFile(gofer.folder+"/exe", root+path); isRunsc {
			return path, nil
		}
	}
	return "", errors.New("the runsc that started the Pod is no longer on the node; it may be being replaced")
}
