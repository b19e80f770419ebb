package witness

import (
	"slices"
	"sync"
)

// Table is the host's processes at one moment.
type Table struct {
	host     host
	all      []process
	children map[string][]process
	// mounts has every mount of every mount namespace. It is read when it is first needed.
	mounts func() map[device][]hostMount
}

// ReadTable reads every process of this machine once.
func ReadTable() *Table { return host{}.readTable(processAt) }

func (h host) readTable(read func(folder string) process) *Table {
	table := &Table{host: h, all: readLive(h.processFolders(), read), children: map[string][]process{}}
	for _, each := range table.all {
		table.children[each.parentFolder()] = append(table.children[each.parentFolder()], each)
	}
	table.mounts = sync.OnceValue(table.readMounts)
	return table
}

// matching returns the processes that pass a test.
func (t *Table) matching(test func(process) bool) []process {
	return slices.DeleteFunc(slices.Clone(t.all), func(p process) bool { return !test(p) })
}

// withDescendants returns the /proc folders of the roots that are in the table, and of all their descendants.
func (t *Table) withDescendants(roots ...process) (folders []string) {
	queue := t.matching(func(p process) bool {
		return slices.ContainsFunc(roots, func(root process) bool { return root.folder == p.folder })
	})
	// A pid that was given out again while the table was read could make a loop.
	for i := 0; i < len(queue) && i < len(t.all); i++ {
		queue, folders = append(queue, t.children[queue[i].folder]...), append(folders, queue[i].folder)
	}
	return folders
}

// ProcessesUnderShim returns the /proc folders of all that a container's shim has started. It leaves out the runtime's
// commands that the shim is running just now, which name the container and are no part of its sandbox.
func ProcessesUnderShim(shim, id string) []string { return host{}.processesUnderShim(shim, id) }

func (h host) processesUnderShim(shim, id string) []string {
	table := h.readTable(processWithoutArgs)
	return table.withDescendants(slices.DeleteFunc(slices.Clone(table.children[shim]), func(child process) bool {
		child = processAt(child.folder)
		if child.name() == sandboxName || child.name() == goferName {
			return false
		}
		return len(child.args) == 0 || slices.Contains(child.args, id) || slices.Equal(child.args, processAt(shim).args)
	})...)
}
