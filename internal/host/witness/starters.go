package witness

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
)

// The programs that start sandboxes, as reports call them.
const (
	byDocker     = "Docker"
	byContainerd = "containerd"
	byPodman     = "Podman"
	bySandvet    = "sandvet"
	byHand       = "runsc"
)

// starter returns the program that started the container, going by where each keeps its bundles. That chooses a name,
// and which additions are expected. No control passes because of it.
func (r *Record) starter() string {
	switch {
	case strings.HasSuffix(r.Bundle, "/moby/"+r.ID):
		return byDocker
	case strings.Contains(r.Bundle, "/io.containerd.runtime."):
		return byContainerd
	case strings.HasSuffix(r.Bundle, "-containers/"+r.ID+"/userdata"):
		return byPodman
	case strings.HasSuffix(r.Bundle, "/runs/"+r.ID+"/scratch/bundle"):
		return bySandvet
	default:
		return byHand
	}
}

// These annotations are the Kubernetes runtime interface's, and gVisor's shim's.
const (
	criPrefix    = "io.kubernetes.cri."
	criSandbox   = criPrefix + "sandbox-id"
	podCgroup    = "dev.gvisor.spec.cgroup-parent"
	criImage     = criPrefix + "image-name"
	criContainer = criPrefix + "container-name"
)

// name returns what the container's starter calls it.
func (r *Reading) name() string {
	labels := r.Config.Annotations
	if pod := labels[criPrefix+"sandbox-name"]; pod != "" {
		return filepath.Join(labels[criPrefix+"sandbox-namespace"], pod, labels[criContainer])
	}
	switch r.starter() {
	case byDocker:
		return cmp.Or(r.dockerName(), r.ID)
	case byPodman:
		return cmp.Or(processAt(r.sandbox.parentFolder()).option("-n"), r.ID)
	}
	return cmp.Or(labels["nerdctl/name"], r.ID)
}

// dockerName reads a container's name with no daemon: Docker keeps its settings beside its /etc/hostname.
func (r *Reading) dockerName() string {
	var settings struct{ Name string }
	for _, mount := range r.Config.Mounts {
		if mount.Destination == "/etc/hostname" && r.isEngineFile(mount) {
			_ = readJSON(r.path(filepath.Dir(mount.Source)+"/config.v2.json"), &settings) // the ID will do
		}
	}
	return strings.TrimPrefix(settings.Name, "/")
}

// IsPause reports whether the container is the one that only holds a Pod's sandbox open.
func (r *Reading) IsPause() bool {
	return r.HasConfig() && r.Config.Annotations[criPrefix+"container-type"] == "sandbox" &&
		slices.Equal(r.Config.Process.Args, []string{"/pause"})
}

// fixFormat returns the format whose words the fixes use.
func (r *Reading) fixFormat() string {
	switch {
	case r.Config.Annotations[criSandbox] != "":
		return format.Kubernetes
	case r.starter() == byDocker || r.starter() == byPodman:
		return format.Inspect
	default:
		return format.OCI
	}
}
