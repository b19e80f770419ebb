package witness

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
)

// withoutEngineDefaults returns a copy of the config without what its starter gives every container. Nothing that is
// taken out gives the task more than gVisor's defaults do.
func (r *Reading) withoutEngineDefaults() specs.Spec {
	config := (&spec.Spec{OCI: r.Config}).Clone().OCI
	for i, mount := range config.Mounts {
		// From release 25, Docker writes rro for ro. Not every gVisor knows that, so the gofer's own mount decides.
		served := r.served[mount.Destination].mount
		if slices.Contains(mount.Options, "rro") && served != nil && strings.HasPrefix(served.Options+",", "ro,") {
			config.Mounts[i].Options = append(config.Mounts[i].Options, "ro")
		}
	}
	config.Mounts = slices.DeleteFunc(config.Mounts, r.isEngineFile)
	for i, mount := range config.Mounts {
		config.Mounts[i] = r.asVolume(mount)
	}
	r.removePodLinks(&config)
	if r.starter() == byHand || r.starter() == bySandvet {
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

// removePodLinks takes out the annotations and namespace paths that join a container to its own Pod's sandbox.
func (r *Reading) removePodLinks(config *specs.Spec) {
	delete(config.Annotations, podCgroup) // the limits are read from that cgroup
	if config.Annotations[criSandbox] != r.Sandbox.ID {
		return
	}
	delete(config.Annotations, criSandbox)
	for i, namespace := range config.Linux.Namespaces {
		isOwn := filepath.Dir(namespace.Path) == fmt.Sprintf("/proc/%d/ns", r.Sandbox.Pid) &&
			namespace.Path == filepath.Clean(namespace.Path)
		if isOwn || SameNamespace(pathThrough(r.view, namespace.Path), r.sandbox.folder+"/ns/net") {
			config.Linux.Namespaces[i].Path = ""
		}
	}
}

var procExe = regexp.MustCompile(`^/proc/\d+/exe$`)

// isDockersHook reports whether a hook is the daemon calling itself, to hand over the network namespace. What that
// namespace then holds is read separately.
func (r *Reading) isDockersHook(hook specs.Hook) bool {
	return r.starter() == byDocker && procExe.MatchString(hook.Path) && len(hook.Args) > 0 &&
		hook.Args[0] == "libnetwork-setkey" && slices.Contains(hook.Args, r.ID)
}

// opensNoDevice reports whether a rule allows only mknod, or only terminals, which are gVisor's own.
func opensNoDevice(rule specs.LinuxDeviceCgroup) bool {
	const pseudoTerminals = 136
	return rule.Access == "m" || rule.Type == "c" && rule.Major != nil && *rule.Major == pseudoTerminals
}

var (
	// engineFiles are made for each container, in a folder that is named after it or its Pod.
	engineFiles = strings.Fields(`/etc/hosts /etc/hostname /etc/resolv.conf /etc/passwd /etc/group
		/run/.containerenv /dev/termination-log`)
	initPrograms = map[string]string{
		"/sbin/docker-init": "docker-init", "/usr/sbin/docker-init": "docker-init", "/run/podman-init": "catatonit",
	}
	guestFile = regexp.MustCompile(`/guests/[^/]+$`)
)

// engineEdits are what each starter writes into a container's root, beside mount points.
var engineEdits = map[string][]string{
	byDocker:  {"/.dockerenv", "/etc", "/etc/mtab", "/dev/console"},
	byPodman:  {"/etc", "/etc/passwd", "/etc/group", "/etc/mtab"},
	bySandvet: {"/etc", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/hostname"},
}

// isEngineFile reports whether a mount is a file that the starter gives every container, such as /etc/hosts. It goes by
// what the gofer really serves, so a host file that is mounted over the starter's does not pass.
func (r *Reading) isEngineFile(mount specs.Mount) bool {
	served, isServed := r.served[mount.Destination]
	if !isServed || !spec.IsBind(mount) || !served.file.Mode().IsRegular() {
		return false
	}
	readOnly := slices.Contains(mount.Options, "ro") && !slices.Contains(mount.Options, "rw")
	switch program := initPrograms[mount.Destination]; {
	case mount.Destination == spec.GuestPath:
		return readOnly && guestFile.MatchString(served.mount.Root)
	case program != "":
		return readOnly && filepath.Base(mount.Source) == program && served.file.Mode()&0o001 != 0
	default:
		return slices.Contains(engineFiles, mount.Destination) && r.isInOwnFolder(served.mount.Root) &&
			sys.InodeOf(served.file).Links <= 1
	}
}

// isPodMount reports whether a mount is one that the kubelet, gVisor's shim or a probe adds to a Pod's own spec.
func (r *Reading) isPodMount(mount specs.Mount, facts EngineFacts) bool {
	served, isServed := r.served[mount.Destination]
	switch {
	// gVisor's shim keeps this one inside the sandbox, where the memory limit counts it.
	case mount.Destination == "/dev/shm":
		return facts.HasProbe && !spec.IsBind(mount) && mount.Type == spec.Tmpfs && r.isInOwnFolder(mount.Source)
	case !isServed:
		return false
	case mount.Destination == facts.TerminationLog:
		return served.file.Mode().IsRegular() && r.isInOwnFolder(mount.Source)
	default:
		return facts.HasProbe && mount.Destination == spec.ScaffoldDir &&
			!slices.ContainsFunc(r.Config.Mounts, func(written specs.Mount) bool {
				return written.Destination == mount.Destination && !slices.Contains(written.Options, "ro")
			})
	}
}

// isInOwnFolder reports whether a path is below a folder that is named after the container or its Pod.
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
	served, isServed := r.served[mount.Destination]
	if !isServed || !spec.IsBind(mount) || r.starter() == byHand {
		return mount
	}
	volume := specs.Mount{Type: spec.Volume, Destination: mount.Destination}
	if served.isWholeFileSystem(spec.Tmpfs) {
		volume.Options = []string{"size=" + served.option("size")}
	}
	switch named := namedVolume.FindStringSubmatch(mount.Source); {
	case mount.Destination == "/dev/shm" && r.isInOwnFolder(mount.Source) && served.isWholeFileSystem(spec.Tmpfs):
		volume.Type = spec.Tmpfs
	case freshVolume.MatchString(mount.Source):
	case named != nil:
		volume.Source = named[1]
	default:
		return mount
	}
	return volume
}
