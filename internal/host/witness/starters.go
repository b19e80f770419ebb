package witness

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// The programs that start sandboxes, as reports call them.
const (
	ByDocker     = "Docker"
	ByContainerd = "containerd"
	ByPodman     = "Podman"
	BySandvet    = "sandvet"
	ByHand       = "runsc"
)

// Starter goes by where each program keeps its bundles. It chooses a name, and which additions are expected. No control
// passes because of it.
func (r *Reading) Starter() string {
	switch {
	case strings.HasSuffix(r.Bundle, "/moby/"+r.ID):
		return ByDocker
	case strings.Contains(r.Bundle, "/io.containerd.runtime."):
		return ByContainerd
	case strings.HasSuffix(r.Bundle, "-containers/"+r.ID+"/userdata"):
		return ByPodman
	case strings.HasSuffix(r.Bundle, "/runs/"+r.ID+"/scratch/bundle"):
		return BySandvet
	default:
		return ByHand
	}
}

// These annotations are the Kubernetes runtime interface's, and gVisor's shim's.
const (
	criPrefix    = "io.kubernetes.cri."
	criSandbox   = criPrefix + "sandbox-id"
	podCgroup    = "dev.gvisor.spec.cgroup-parent"
	criContainer = criPrefix + "container-name"
)

// Name is what the container's starter calls it.
func (r *Reading) Name() string {
	labels := r.Config.Annotations
	if pod := labels[criPrefix+"sandbox-name"]; pod != "" {
		return filepath.Join(labels[criPrefix+"sandbox-namespace"], pod, labels[criContainer])
	}
	switch r.Starter() {
	case ByDocker:
		return cmp.Or(r.dockerName(), r.ID)
	case ByPodman:
		return cmp.Or(processAt(r.sandbox.parentFolder()).after("-n"), r.ID)
	}
	return cmp.Or(labels["nerdctl/name"], r.ID)
}

// dockerName needs no daemon: Docker keeps a container's settings beside its /etc/hostname.
func (r *Reading) dockerName() string {
	var settings struct{ Name string }
	for _, mount := range r.Config.Mounts {
		if mount.Destination == "/etc/hostname" && r.isStartersFile(mount) {
			data, _ := readSmall(r.path(filepath.Join(filepath.Dir(mount.Source), "config.v2.json")))
			_ = json.Unmarshal(data, &settings) // the ID will do
		}
	}
	return strings.TrimPrefix(settings.Name, "/")
}

// IsPause reports whether the container is the one that only holds a Pod's sandbox open.
func (r *Reading) IsPause() bool {
	return r.HasConfig() && r.Config.Annotations[criPrefix+"container-type"] == "sandbox" &&
		slices.Equal(r.Config.Process.Args, []string{"/pause"})
}

// lessStarter returns a copy of the config without what its starter gives every container. Nothing here reaches the
// task with more than gVisor's defaults do.
func (r *Reading) lessStarter() specs.Spec {
	config := (&spec.Spec{OCI: r.Config}).Clone().OCI
	for i, mount := range config.Mounts {
		// From release 25, Docker writes rro for ro. Not every gVisor knows that, so the gofer's own mount decides.
		served := r.Served[mount.Destination].Mount
		if slices.Contains(mount.Options, "rro") && served != nil && strings.HasPrefix(served.Options+",", "ro,") {
			config.Mounts[i].Options = append(config.Mounts[i].Options, "ro")
		}
	}
	config.Mounts = slices.DeleteFunc(config.Mounts, r.isStartersFile)
	for i, mount := range config.Mounts {
		config.Mounts[i] = r.asVolume(mount)
	}
	r.lessPod(&config)
	if r.Starter() == ByHand || r.Starter() == BySandvet {
		return config
	}
	if hooks := config.Hooks; hooks != nil {
		for _, list := range []*[]specs.Hook{&hooks.Prestart, &hooks.CreateRuntime} { //nolint:staticcheck // Docker's
			*list = slices.DeleteFunc(*list, r.isDockersHook)
			if len(*list) == 0 {
				*list = nil
			}
		}
	}
	delete(config.Annotations, "io.kubernetes.cri-o.Created") // Podman's own notes
	delete(config.Annotations, "io.kubernetes.cri-o.TTY")
	// These two let any user bind a low port and ping, inside the task's own network.
	delete(config.Linux.Sysctl, "net.ipv4.ip_unprivileged_port_start")
	delete(config.Linux.Sysctl, "net.ipv4.ping_group_range")
	if resources := config.Linux.Resources; resources != nil {
		resources.Devices = slices.DeleteFunc(resources.Devices, opensNoDevice)
	}
	// Older default profiles allow io_uring, which gVisor has only with a flag that is off the allowlist.
	for i, rule := range cmp.Or(config.Linux.Seccomp, &specs.LinuxSeccomp{}).Syscalls {
		config.Linux.Seccomp.Syscalls[i].Names = slices.DeleteFunc(rule.Names, func(name string) bool {
			return strings.HasPrefix(name, "io_uring_")
		})
	}
	return config
}

// lessPod takes out what joins a container to its own sandbox.
func (r *Reading) lessPod(config *specs.Spec) {
	delete(config.Annotations, podCgroup) // the limits are read from that cgroup
	if config.Annotations[criSandbox] != r.Sandbox.ID {
		return
	}
	delete(config.Annotations, criSandbox)
	for i, namespace := range config.Linux.Namespaces {
		if SameNamespace(r.path(namespace.Path), r.sandbox.folder+"/ns/net") || r.isSandboxs(namespace.Path) {
			config.Linux.Namespaces[i].Path = ""
		}
	}
}

var procNamespace = regexp.MustCompile(`^/proc/(\d+)/ns/\w+$`)

func (r *Reading) isSandboxs(namespace string) bool {
	parts := procNamespace.FindStringSubmatch(namespace)
	return parts != nil && parts[1] == strconv.Itoa(r.Sandbox.Pid)
}

var procExe = regexp.MustCompile(`^/proc/\d+/exe$`)

// isDockersHook matches the daemon calling itself, to hand over the network namespace. What is then in that is read.
func (r *Reading) isDockersHook(hook specs.Hook) bool {
	return r.Starter() == ByDocker && procExe.MatchString(hook.Path) && len(hook.Args) > 0 &&
		hook.Args[0] == "libnetwork-setkey" && slices.Contains(hook.Args, r.ID)
}

// opensNoDevice matches a rule that allows only mknod, or only terminals, which are gVisor's own.
func opensNoDevice(rule specs.LinuxDeviceCgroup) bool {
	const pseudoTerminals = 136
	return rule.Access == "m" || rule.Type == "c" && rule.Major != nil && *rule.Major == pseudoTerminals
}

var (
	// startersFiles are made for each container, in a folder that is named after it or its Pod.
	startersFiles = strings.Fields(`/etc/hosts /etc/hostname /etc/resolv.conf /etc/passwd /etc/group
		/run/.containerenv /dev/termination-log`)
	initPrograms = map[string]string{
		"/sbin/docker-init": "docker-init", "/usr/sbin/docker-init": "docker-init", "/run/podman-init": "catatonit",
	}
	guestFile = regexp.MustCompile(`/guests/[^/]+$`)
)

// startersEdits are what each starter writes into a container's root, beside mount points.
var startersEdits = map[string][]string{
	ByDocker:  {"/.dockerenv", "/etc", "/etc/mtab", "/dev/console"},
	ByPodman:  {"/etc", "/etc/passwd", "/etc/group", "/etc/mtab"},
	BySandvet: {"/etc", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/hostname"},
}

// isStartersFile goes by what the gofer really serves, so a host file that is mounted over the starter's earns nothing.
func (r *Reading) isStartersFile(mount specs.Mount) bool {
	served, isServed := r.Served[mount.Destination]
	if !isServed || !spec.IsBind(mount) || !served.File.Mode().IsRegular() {
		return false
	}
	readOnly := slices.Contains(mount.Options, "ro") && !slices.Contains(mount.Options, "rw")
	switch program := initPrograms[mount.Destination]; {
	case mount.Destination == spec.GuestPath:
		return readOnly && guestFile.MatchString(served.Mount.Root)
	case program != "":
		return readOnly && filepath.Base(mount.Source) == program && served.File.Mode()&0o001 != 0
	default:
		return slices.Contains(startersFiles, mount.Destination) && r.isInOwnFolder(served.Mount.Root) &&
			sys.InodeOf(served.File).Links <= 1
	}
}

func (r *Reading) isInOwnFolder(path string) bool {
	const shortestID = 32 // a short one, such as "etc", could be any folder's name
	return slices.ContainsFunc([]string{r.ID, r.Sandbox.ID, r.Config.Annotations[criPrefix+"sandbox-uid"]},
		func(id string) bool { return len(id) >= shortestID && strings.Contains(path, "/"+id+"/") })
}

var (
	// freshVolume matches where sandvet, Docker, Podman and the kubelet make a volume for one task.
	freshVolume = regexp.MustCompile(
		`/scratch/volumes/\d+$|/volumes/[0-9a-f]{64}/_data$|/volumes/kubernetes\.io~empty-dir/[^/]+$`)
	namedVolume = regexp.MustCompile(`/volumes/([^/]+)/_data$`)
)

// asVolume turns the bind that a starter makes of a volume back into one, with the size that it really has.
func (r *Reading) asVolume(mount specs.Mount) specs.Mount {
	served, isServed := r.Served[mount.Destination]
	if !isServed || !spec.IsBind(mount) || r.Starter() == ByHand {
		return mount
	}
	volume := specs.Mount{Type: spec.Volume, Destination: mount.Destination}
	if served.isWhole(spec.Tmpfs) {
		volume.Options = []string{"size=" + served.option("size")}
	}
	switch named := namedVolume.FindStringSubmatch(mount.Source); {
	case mount.Destination == "/dev/shm" && r.isInOwnFolder(mount.Source) && served.isWhole(spec.Tmpfs):
		volume.Type = spec.Tmpfs
	case freshVolume.MatchString(mount.Source):
	case named != nil:
		volume.Source = named[1]
	default:
		return mount
	}
	return volume
}

// wording picks the format whose words the fixes are in.
func (r *Reading) wording() string {
	switch {
	case r.Config.Annotations[criSandbox] != "":
		return format.Kubernetes
	case r.Starter() == ByDocker || r.Starter() == ByPodman:
		return format.Inspect
	default:
		return format.OCI
	}
}
