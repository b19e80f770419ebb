package witness

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// runsc gives its two main processes these names.
const sandboxName, goferName = "runsc-sandbox", "runsc-gofer"

// process is one of the host's, as it was when it was read.
type process struct {
	sys.Process
	folder string
	// args is empty for the ones that stand for the task's own.
	args []string
}

func processAt(folder string) process {
	args := sys.ArgumentsAt(folder) // first, since an exit would explain their lack
	return process{Process: sys.ProcessAt(folder), folder: folder, args: args}
}

func (s *Sandbox) processes() (found []process) {
	for _, folder := range s.Processes() {
		if each := processAt(folder); !each.Gone {
			found = append(found, each)
		}
	}
	return found
}

func (p process) isNamed(name string) bool { return len(p.args) > 0 && p.args[0] == name }

func (p process) parentFolder() string {
	return filepath.Join(filepath.Dir(p.folder), strconv.Itoa(p.Parent))
}

// hasPid takes a pid from any namespace that the process is in, since runsc records those of its own.
func (p process) hasPid(pid int) bool {
	status, _ := sys.ReadFile(p.folder + "/status")
	_, pids, _ := strings.Cut(string(status), "\nNSpid:")
	pids, _, _ = strings.Cut(pids, "\n")
	return slices.Contains(strings.Fields(pids), strconv.Itoa(pid))
}

// option returns the value of --name=VALUE or --name VALUE.
func (p process) option(name string) string {
	for i, argument := range p.args {
		if value, found := strings.CutPrefix(argument, "--"+name+"="); found {
			return value
		} else if argument == "--"+name && i+1 < len(p.args) {
			return p.args[i+1]
		}
	}
	return ""
}

// program is a file that a process of the sandbox runs.
type program struct{ process, digest string }

func (s *Sandbox) programs(processes []process) (programs []program, err error) {
	for _, each := range processes {
		digest, err := s.Digests.Of(each.folder + "/exe")
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
			continue // it has just finished
		} else if err != nil {
			return programs, fmt.Errorf("the sandbox's executable cannot be read: %w", err)
		}
		programs = append(programs, program{each.folder, digest})
	}
	return programs, nil
}

// ErrUnpinned means that a process of the sandbox was seen to run a file that is not part of the build.
var ErrUnpinned = errors.New("not a pinned file")

func (p program) path() string {
	target, _ := os.Readlink(p.process + "/exe") // only ever a label
	return target
}

// nameIn returns what a build calls the program.
func (p program) nameIn(build spec.Build) (string, error) {
	for _, name := range slices.Sorted(maps.Keys(build)) {
		if build[name] == p.digest {
			return name, nil
		}
	}
	return "", fmt.Errorf("the runtime started %s (%s), which is %w", p.path(), spec.ShortDigest(p.digest), ErrUnpinned)
}

var errGone = errors.New("the sandbox's process is gone")

// Executable returns the name of the pinned file that the sandbox's process is running. It is an error if that
// process, or any other that the runtime left, such as its gofer, runs a file outside the build.
func (s *Sandbox) Executable(build spec.Build) (own string, err error) {
	programs, unread := s.programs(s.processes())
	for _, each := range programs {
		name, err := each.nameIn(build)
		if err != nil {
			return "", err
		} else if each.process == s.Proc {
			own = name
		}
	}
	if unread == nil && own == "" {
		return "", errGone
	}
	return own, unread
}

// Violation is something that no spec could have asked for, and the control that it defeats.
type Violation struct {
	Rule    control.Rule
	Message string
}

// parked returns the processes that run gVisor's helper that only waits for the sandbox to end. Under cgroup v2 runsc
// leaves that in its caller's cgroup. It is known by its pinned digest, since any process can take its name.
func parked(programs []program, build spec.Build) (folders []string) {
	for _, each := range programs {
		if name, _ := each.nameIn(build); filepath.Base(name) == "runsc-fd-parking" {
			folders = append(folders, each.process)
		}
	}
	return folders
}

// lapsesOf looks at where each process really is.
func (s *Sandbox) lapsesOf(processes []process, parked []string, eachThread bool) (lapses []Violation) {
	add := func(folder string, found []Violation) {
		for _, lapse := range found {
			// One that is exiting is already out of its cgroup and its namespaces.
			if !slices.Contains(lapses, lapse) && !sys.ProcessAt(folder).Gone {
				lapses = append(lapses, lapse)
			}
		}
	}
	for _, each := range processes {
		name := "a process of the sandbox"
		if each.isNamed(goferName) {
			name = "the gofer"
		}
		isHelper := each.folder != s.Proc && !each.isNamed(goferName)
		if !isHelper || !slices.Contains(parked, each.folder) {
			add(each.folder, s.pastTheLimits(each.folder, each.Process, name))
		}
		if isHelper {
			continue
		}
		add(each.folder, sharedNamespaces(each, name))
		if eachThread {
			threads, _ := sys.ReadDir(each.folder + "/task") // one that has gone has none
			for _, entry := range threads {
				thread := each.folder + "/task/" + entry.Name()
				add(thread, s.pastTheLimits(thread, sys.ProcessAt(thread), name))
			}
		}
	}
	return lapses
}

func (s *Sandbox) pastTheLimits(folder string, has sys.Process, name string) (lapses []Violation) {
	if has.RealTime {
		lapses = append(lapses, Violation{control.CPURealTime, name + " has a real-time priority, which no quota holds"})
	}
	if !s.Cgroup.Holds(folder) {
		lapses = append(lapses, Violation{control.MemoryOutside, name + " is outside the cgroup that has the limits"})
	}
	return lapses
}

// sharedNamespaces leaves out the pid namespace: older gVisor stays in the host's, and gives the task its own.
func sharedNamespaces(p process, name string) (lapses []Violation) {
	for _, kind := range []string{"mnt", "ipc", "uts"} {
		own := p.folder + "/ns/" + kind
		if SameNamespace(own, p.parentFolder()+"/ns/"+kind) || SameNamespace(own, "/proc/self/ns/"+kind) {
			lapses = append(lapses, Violation{control.Unjailed.Of(control.Namespaces),
				name + " is in the host's " + kind + " namespace"})
		}
	}
	return lapses
}
