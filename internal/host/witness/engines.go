package witness

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Monitored is a container of Podman or containerd, as its conmon or its shim describes it. Neither engine needs to be
// asked, and Podman has no daemon to ask.
type Monitored struct {
	ID, Name, Runtime, Image string
	Pid                      int
	// Digests are those that the engine knows the image by.
	Digests []string
}

// enginePrograms returns the processes whose program's name has this prefix. Any task can give itself a name, so they
// must also be root's, and in our own pid namespace.
func (t *Table) enginePrograms(prefix string) []process {
	return t.matching(func(p process) bool {
		if !strings.HasPrefix(filepath.Base(p.name()), prefix) {
			return false
		}
		info, err := os.Stat(p.folder)
		return err == nil && sys.InodeOf(info).UID == t.host.rootUID &&
			SameNamespace(p.folder+"/ns/pid", t.host.proc("self/ns/pid"))
	})
}

const shimProgram = "containerd-shim"

// isForDocker reports whether a shim is in Docker's namespace of containerd. That is moby, unless users are remapped.
func isForDocker(shim process) bool { return strings.HasPrefix(shim.option("-namespace"), "moby") }

// HasDockerContainers reports whether any container of Docker's is running, with or without its daemon.
func (t *Table) HasDockerContainers() bool {
	return slices.ContainsFunc(t.enginePrograms(shimProgram), isForDocker)
}

// DockerSockets returns, for each Docker daemon, the paths at which it may take requests.
func (t *Table) DockerSockets() (daemons [][]string) {
	for _, each := range t.enginePrograms("dockerd") {
		var sockets []string
		for _, socket := range listenersOf(each.folder, each.folder) {
			// The daemon's other sockets are for its own hooks and plugins.
			if !filepath.IsAbs(socket) || strings.Contains(socket, "/libnetwork/") ||
				strings.HasSuffix(socket, "/metrics.sock") {
				continue
			}
			// A socket's path must be short, so the daemon's own is kept if it works for us too.
			if works, _ := sameFile(socket, pathThrough(each.folder, socket)); !works {
				socket = pathThrough(each.folder, socket)
			}
			sockets = append(sockets, socket)
		}
		if filepath.Base(each.name()) == "dockerd" && !isGone(each.folder) {
			daemons = append(daemons, sockets)
		}
	}
	return daemons
}

// Monitored returns the containers of Podman and of containerd, apart from Docker's.
func (t *Table) Monitored() (all []Monitored) {
	for _, conmon := range t.enginePrograms("conmon") {
		pid, isRunning := t.childInPidFile(conmon, conmon.option("-p"))
		if isRunning && !slices.Contains(conmon.args, "--exec") && !slices.Contains(conmon.args, "-e") {
			all = append(all, Monitored{
				ID: conmon.option("-c"), Name: conmon.option("-n"), Runtime: conmon.option("-r"), Pid: pid,
				Digests: podmanImageDigests(conmon),
			})
		}
	}
	for _, shim := range slices.DeleteFunc(t.enginePrograms(shimProgram), isForDocker) {
		all = append(all, t.containersOfShim(shim)...)
	}
	return all
}

// childInPidFile returns the pid in a file, and whether that is a child of the process.
func (t *Table) childInPidFile(parent process, file string) (pid int, isChild bool) {
	text, _ := readSmallFile(pathThrough(parent.folder, file))
	pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	return pid, slices.ContainsFunc(t.children[parent.folder], func(child process) bool {
		return filepath.Base(child.folder) == strconv.Itoa(pid)
	})
}

// podmanImageDigests returns what Podman's store knows the image of a container by, or nil if it cannot be read.
func podmanImageDigests(conmon process) []string {
	// The bundle is STORE/DRIVER-containers/ID/userdata.
	store := strings.TrimSuffix(filepath.Dir(filepath.Dir(conmon.option("-b"))), "-containers")
	var containers []struct{ ID, Image string }
	var images []struct {
		ID      string
		Digests map[string]string `json:"big-data-digests"`
	}
	_ = readJSON(pathThrough(conmon.folder, store+"-containers/containers.json"), &containers)
	_ = readJSON(pathThrough(conmon.folder, store+"-images/images.json"), &images)
	for _, container := range containers {
		for _, image := range images {
			if container.ID == conmon.option("-c") && image.ID == container.Image {
				return append(slices.Collect(maps.Values(image.Digests)), "sha256:"+image.ID)
			}
		}
	}
	return nil
}

// containersOfShim returns the running containers of a shim. A Pod's shim has several.
func (t *Table) containersOfShim(shim process) (all []Monitored) {
	first, err := os.Readlink(shim.folder + "/cwd")
	if err != nil {
		return nil
	}
	bundles, _ := os.ReadDir(pathThrough(shim.folder, filepath.Dir(first))) // one that has gone has none
	for _, entry := range bundles {
		r := Reading{Record: Record{ID: entry.Name(), view: shim.folder}}
		r.Bundle = filepath.Join(filepath.Dir(first), r.ID)
		pid, isRunning := t.childInPidFile(shim, r.Bundle+"/init.pid")
		if !isRunning {
			continue
		}
		_ = readJSON(r.path("config.json"), &r.Config) // without it, the ID is the name
		program, _ := readSmallFile(r.path("runtime"))
		all = append(all, Monitored{
			ID: r.ID, Name: r.name(), Pid: pid, Image: r.Config.Annotations[criImage],
			Runtime: cmp.Or(string(program), filepath.Base(shim.name())),
		})
	}
	return all
}
