package witness

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// readPlacement notes each process that is outside the cgroup, is real-time, or is in a namespace of the host.
func (s *Sandbox) readPlacement(r *Reading, processes []process, build spec.Build, eachThread bool) (unread error) {
	for _, each := range processes {
		name := "a process of the sandbox"
		if each.name() == goferName {
			name = "the gofer"
		} else if each.folder != s.Proc {
			// Under cgroup v2, runsc leaves this helper in its caller's cgroup. It only waits for the sandbox to end,
			// and it is known by its digest, since any process can take its name.
			if filepath.Base(pinnedName(r.programs, each.folder, build)) != "runsc-fd-parking" {
				s.checkLimitsApply(r, each, name)
			}
			continue
		}
		s.checkLimitsApply(r, each, name)
		unread = cmp.Or(unread, r.checkNamespaces(each, name))
		if !eachThread {
			continue
		}
		// Under cgroup v1, a thread can be moved by itself.
		threads, err := sys.ReadDir(each.folder + "/task")
		for _, thread := range threads {
			s.checkLimitsApply(r, processWithoutArgs(each.folder+"/task/"+thread.Name()), name)
		}
		unread = cmp.Or(unread, unlessGone(each.folder, "the threads of "+name, err))
	}
	return unread
}

// checkLimitsApply notes a process or a thread that the cgroup's limits do not reach.
func (s *Sandbox) checkLimitsApply(r *Reading, p process, name string) {
	if p.RealTime {
		r.noteUnlessGone(p, control.CPURealTime, name+" has a real-time priority, which no quota holds")
	}
	if !s.Cgroup.Contains(p.folder) {
		r.noteUnlessGone(p, control.MemoryOutside, name+" is outside the cgroup that has the limits")
	}
}

// checkNamespaces notes each namespace that a process shares with its parent or with us. It leaves out the pid
// namespace: older gVisor stays in the host's, and gives the task its own.
func (r *Reading) checkNamespaces(p process, name string) error {
	for _, kind := range []string{"mnt", "ipc", "uts"} {
		own := p.folder + "/ns/" + kind
		isOurs, err := sameFile(own, r.host.proc("self/ns/"+kind))
		if err != nil {
			return unlessGone(p.folder, "the namespaces of "+name, err)
		}
		if isOurs || SameNamespace(own, p.parentFolder()+"/ns/"+kind) {
			r.noteUnlessGone(p, control.Unjailed.Of(control.Namespaces), name+" is in the host's "+kind+" namespace")
		}
	}
	return nil
}

// noteUnlessGone notes a violation once. A process that is exiting has already left its cgroup and its namespaces.
func (r *Reading) noteUnlessGone(p process, rule control.Rule, message string) {
	if !slices.Contains(r.violations, Violation{rule, message}) && !isGone(p.folder) {
		r.note(rule, message)
	}
}

// checkJail notes a sandbox whose root is not the empty one that runsc makes. That tells gVisor from a task that only
// gives itself the name.
func (r *Reading) checkJail() error {
	mounts, err := MountsOf(r.sandbox.folder)
	isJail := func(mount *mountinfo.Info) bool { return mount.Mountpoint == "/" && mount.Source == "runsc-root" }
	if err == nil && !slices.ContainsFunc(mounts, isJail) {
		r.note(control.Unjailed.Of(control.Runtime), "the sandbox's process is not in gVisor's own jail")
	}
	return unlessGone(r.sandbox.folder, "the sandbox's mounts", err)
}
