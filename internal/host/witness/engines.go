package witness

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Monitored is a container of Podman or containerd, as the process that watches over it has it. Neither engine needs to
// be asked, and Podman has no daemon to ask.
type Monitored struct {
	ID, Name, Runtime, Image string
	Pid                      int
	// Digests are those that the engine knows the image by.
	Digests []string
}

// isEngines reports whether a process is root's, on this host itself, and runs a program whose name starts so. Any task
// can give itself a name.
func (p process) isEngines(program string) bool {
	if len(p.args) == 0 || !strings.HasPrefix(filepath.Base(p.args[0]), program) {
		return false
	}
	info, err := os.Stat(p.folder)
	return err == nil && sys.InodeOf(info).UID == 0 && SameNamespace(p.folder+"/ns/pid", "/proc/self/ns/pid")
}

// after returns the word that follows another in the arguments.
func (p process) after(word string) string {
	if at := slices.Index(p.args, word); at >= 0 && at+1 < len(p.args) {
		return p.args[at+1]
	}
	return ""
}

const shimProgram = "containerd-shim"

// isDockersShim goes by the namespace, which is moby unless the daemon remaps users.
func (p process) isDockersShim() bool {
	return p.isEngines(shimProgram) && strings.HasPrefix(p.after("-namespace"), "moby")
}

// HasDockerContainers reports whether any is running, with or without its daemon.
func (t *Table) HasDockerContainers() bool { return slices.ContainsFunc(t.all, process.isDockersShim) }

// DockerSockets returns, for each Docker daemon, the paths at which it may take requests.
func (t *Table) DockerSockets() (daemons [][]string) {
	for _, each := range t.all {
		if !each.isEngines("dockerd") || filepath.Base(each.args[0]) != "dockerd" {
			continue
		}
		var sockets []string
		for _, socket := range listenersOf(each.folder, each.folder) {
			// The daemon's other sockets are for its own hooks and plugins.
			if filepath.IsAbs(socket) && !strings.Contains(socket, "/libnetwork/") &&
				!strings.HasSuffix(socket, "/metrics.sock") {
				sockets = append(sockets, each.wayTo(socket))
			}
		}
		if !sys.ProcessAt(each.folder).Gone {
			daemons = append(daemons, sockets)
		}
	}
	return daemons
}

// wayTo returns our way to a path of the process's. It is the same path if it can be: a socket's must be short.
func (p process) wayTo(path string) string {
	if theirs := (Record{view: p.folder}).path(path); !SameNamespace(theirs, path) {
		return theirs
	}
	return path
}

// Monitored returns the containers of Podman and of containerd, apart from Docker's.
func (t *Table) Monitored() (all []Monitored) {
	for _, each := range t.all {
		if each.isEngines("conmon") && !slices.Contains(each.args, "--exec") && !slices.Contains(each.args, "-e") {
			all = append(all, t.ofConmon(each)...)
		} else if each.isEngines(shimProgram) && !each.isDockersShim() {
			all = append(all, t.ofShim(each)...)
		}
	}
	return all
}

// readJSON leaves into as it is for a file that cannot be read.
func (p process) readJSON(path string, into any) {
	data, _ := readSmall(p.wayTo(path))
	_ = json.Unmarshal(data, into)
}

// childIn returns the pid in a file, if that is one of the process's children.
func (t *Table) childIn(parent process, file string) (pid int, isChild bool) {
	text, _ := readSmall(parent.wayTo(file))
	pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	return pid, slices.ContainsFunc(t.children[parent.folder], func(child process) bool {
		return filepath.Base(child.folder) == strconv.Itoa(pid)
	})
}

func (t *Table) ofConmon(conmon process) []Monitored {
	pid, isRunning := t.childIn(conmon, conmon.after("-p"))
	if !isRunning {
		return nil
	}
	found := Monitored{ID: conmon.after("-c"), Name: conmon.after("-n"), Runtime: conmon.after("-r"), Pid: pid}
	// The bundle is STORE/DRIVER-containers/ID/userdata.
	store := strings.TrimSuffix(filepath.Dir(filepath.Dir(conmon.after("-b"))), "-containers")
	var containers []struct{ ID, Image string }
	var images []struct {
		ID      string
		Digests map[string]string `json:"big-data-digests"`
	}
	conmon.readJSON(store+"-containers/containers.json", &containers)
	conmon.readJSON(store+"-images/images.json", &images)
	for _, container := range containers {
		for _, image := range images {
			if container.ID == found.ID && image.ID == container.Image {
				found.Digests = append(slices.Collect(maps.Values(image.Digests)), "sha256:"+image.ID)
			}
		}
	}
	return []Monitored{found}
}

// ofShim returns several for a Pod.
func (t *Table) ofShim(shim process) (all []Monitored) {
	first, err := os.Readlink(shim.folder + "/cwd")
	if err != nil {
		return nil
	}
	bundles, _ := os.ReadDir(shim.wayTo(filepath.Dir(first))) // one that has gone has none
	for _, entry := range bundles {
		bundle := filepath.Join(filepath.Dir(first), entry.Name())
		pid, isRunning := t.childIn(shim, bundle+"/init.pid")
		if !isRunning {
			continue
		}
		reading := Reading{Record: Record{ID: entry.Name(), Bundle: bundle}}
		shim.readJSON(bundle+"/config.json", &reading.Config)
		program, _ := readSmall(shim.wayTo(bundle + "/runtime"))
		all = append(all, Monitored{
			ID: entry.Name(), Name: reading.Name(), Pid: pid, Image: reading.Config.Annotations[criPrefix+"image-name"],
			Runtime: cmp.Or(string(program), filepath.Base(shim.args[0])),
		})
	}
	return all
}
