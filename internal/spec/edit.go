package spec

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// These setters change one restriction each, on a spec that Class.Spec made. Fixtures make baselines with them.

// SetQuota sets the CPU limit, in microseconds per CPUPeriod.
func (s *Spec) SetQuota(quota int64) {
	s.OCI.Linux.Resources.CPU = &specs.LinuxCPU{Quota: &quota, Period: new(uint64(CPUPeriod))}
}

// SetMemory sets the memory limit. OCI's swap value is memory and swap together, so equal values mean no swap.
func (s *Spec) SetMemory(limit Size) {
	s.OCI.Linux.Resources.Memory = &specs.LinuxMemory{Limit: new(int64(limit)), Swap: new(int64(limit))}
}

// SetPids sets the task's own process limit and the host's ceiling.
func (s *Spec) SetPids(task, host int64) {
	s.setRlimit(RlimitProcesses, task)
	s.SetHostPids(host)
}

// SetHostPids sets the host's ceiling alone.
func (s *Spec) SetHostPids(host int64) { s.OCI.Linux.Resources.Pids = &specs.LinuxPids{Limit: &host} }

// SetFileSize sets the largest file that the task can write and that is collected from it.
func (s *Spec) SetFileSize(limit Size) {
	s.Supervision.FileSize = limit
	s.setRlimit(RlimitFileSize, int64(limit))
}

func (s *Spec) setRlimit(kind string, limit int64) {
	s.SetRlimit(specs.POSIXRlimit{Type: kind, Hard: uint64(limit), Soft: uint64(limit)})
}

// SetRlimit replaces the limit of that kind, or adds it.
func (s *Spec) SetRlimit(rlimit specs.POSIXRlimit) {
	if _, index := s.Rlimit(rlimit.Type); index >= 0 {
		s.OCI.Process.Rlimits[index] = rlimit
		return
	}
	s.OCI.Process.Rlimits = append(s.OCI.Process.Rlimits, rlimit)
}

// Grant puts capabilities in all five sets, which is what a user other than root needs to keep them across exec.
func (s *Spec) Grant(names ...string) {
	s.OCI.Process.Capabilities = &specs.LinuxCapabilities{
		Bounding: names, Effective: names, Inheritable: names, Permitted: names, Ambient: names,
	}
}

// DropNamespace makes the task share a kind of namespace with whoever starts the runtime.
func (s *Spec) DropNamespace(kind specs.LinuxNamespaceType) {
	s.OCI.Linux.Namespaces = slices.DeleteFunc(s.OCI.Linux.Namespaces,
		func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
}

// Bind mounts a host path into the sandbox.
func (s *Spec) Bind(source, destination string, options ...string) {
	s.OCI.Mounts = append(s.OCI.Mounts, specs.Mount{
		Destination: destination, Type: "bind", Source: source,
		Options: append([]string{"bind", "nosuid", "nodev"}, options...),
	})
}
