package spec

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// CPUPeriod is the length of a CPU accounting period, in microseconds.
const CPUPeriod = 100_000

// EvidenceExpiry lets a nightly run be half a day late before its evidence goes stale.
const EvidenceExpiry = Duration(36 * time.Hour)

// The rlimits that a class sets.
const (
	RlimitProcesses = "RLIMIT_NPROC"
	RlimitFileSize  = "RLIMIT_FSIZE"
)

// Class is a trusted kind of task: the values that its spec is made from, and the ceilings that controls hold any
// spec to.
type Class struct {
	Name, Policy string
	// Image is the reference, with its digest once it is pinned.
	Image string
	// Manifests are the digests of each platform within it.
	Manifests                 []string
	Runtime                   Runtime
	UID, GID                  uint32
	WritableRoot, HostNetwork bool
	Egress                    *Egress
	Writable                  []Writable
	Limits                    Limits
	Env                       map[string]string
	Kubernetes                Kubernetes `json:",omitzero"`
	// UserNamespaces lets a task make namespaces and mounts of its own, inside gVisor.
	UserNamespaces bool `json:",omitempty"`
	// Probe is the image that brings the guest into a Pod, if the lock has one. No task's launch depends on it.
	Probe string `json:"-"`
}

// Kubernetes says where a class's Pods go. Each key may be empty.
type Kubernetes struct {
	Namespace    string `json:"namespace"`
	RuntimeClass string `json:"runtimeClass"`
	// Nodes is a label selector.
	Nodes string `json:"nodes"`
}

// Writable is a place where the task may write.
type Writable struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
	Size Size   `json:"size"`
}

// Limits are a class's ceilings.
type Limits struct {
	CPU    float64 `json:"cpu"`
	Memory Size    `json:"memory"`
	// Pids is the task's own process limit. HostPids is the host cgroup's, which also counts gVisor's threads.
	Pids     int64 `json:"pids"`
	HostPids int64 `json:"hostPids"`
	Supervision
}

// Quota returns the CPU limit in microseconds per CPUPeriod.
func (l Limits) Quota() int64 { return int64(math.Round(l.CPU * CPUPeriod)) }

// Spec returns the class's launch spec.
func (c *Class) Spec() *Spec {
	spec := &Spec{
		Schema:      Schema,
		Name:        c.Name,
		Policy:      c.Policy,
		Runtime:     c.Runtime,
		Fallback:    FallbackRefuse,
		Image:       c.Image,
		Supervision: c.Limits.Supervision,
		Evidence:    Evidence{Record: true, ArtifactHashes: true, Expiry: EvidenceExpiry, Cleanup: true},
		OCI: specs.Spec{
			Version:  "1.0.2", // the newest that Debian's runc 1.1 knows; nothing here needs a later one
			Hostname: "sandbox",
			Root:     &specs.Root{Path: "rootfs", Readonly: !c.WritableRoot},
			Process:  c.process(),
			Mounts:   systemMounts(),
			Linux: &specs.Linux{
				Resources: &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}},
				Seccomp:   defaultSeccomp(),
				Namespaces: []specs.LinuxNamespace{
					{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
					{Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
				},
			},
		},
	}
	// The class's flags go first, so that the index of each is the same here as in the profile.
	spec.Runtime.Flags = WithLauncherFlags(c.Runtime.Flags, NoNetwork)
	if c.Egress != nil {
		spec.Egress, spec.Runtime.Flags = new(*c.Egress), WithLauncherFlags(c.Runtime.Flags, OwnStack)
	}
	spec.Runtime.Builds = append([]Build{}, c.Runtime.Builds...)
	for _, writable := range c.Writable {
		spec.OCI.Mounts = append(spec.OCI.Mounts, writable.Mount())
	}
	spec.SetQuota(c.Limits.Quota())
	spec.SetMemory(c.Limits.Memory)
	spec.SetPids(c.Limits.Pids, c.Limits.HostPids)
	spec.SetFileSize(c.Limits.FileSize)
	if c.UserNamespaces {
		spec.OCI.Linux.Seccomp.Syscalls = append(spec.OCI.Linux.Seccomp.Syscalls, namespaceRules()...)
	}
	if c.HostNetwork {
		spec.DropNamespace(specs.NetworkNamespace)
	}
	return spec
}

func (c *Class) process() *specs.Process {
	const openFiles = 4096
	process := &specs.Process{
		User:            specs.User{UID: c.UID, GID: c.GID},
		Cwd:             "/",
		Capabilities:    &specs.LinuxCapabilities{},
		NoNewPrivileges: true,
		Rlimits: []specs.POSIXRlimit{
			{Type: "RLIMIT_NOFILE", Hard: openFiles, Soft: openFiles}, {Type: "RLIMIT_CORE"},
		},
	}
	if first := slices.IndexFunc(c.Writable, func(w Writable) bool { return w.Kind == Volume }); first >= 0 {
		process.Cwd = c.Writable[first].Path
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		process.Env = append(process.Env, name+"="+c.Env[name])
	}
	return process
}
