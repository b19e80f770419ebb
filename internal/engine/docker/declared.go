package docker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine/local"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// compare cannot be field by field, since the daemon wrote the bundle. It holds the sandbox to the controls, with the
// container's own settings as the ceilings, and then looks for each setting that is no control's business.
func (s *sandbox) compare(reading *witness.Reading, launch *spec.Spec) (found []string) {
	// A baseline fails a control on purpose. One that may run the image's code must still get nothing of the host.
	isEdited := !local.IsUnedited(s.launcher.base, launch)
	if !reading.HasConfig() || reading.Unread != nil || isEdited && !s.onlyLifts(launch) {
		return nil
	}
	class := s.launcher.ceilings()
	known := witness.EngineFacts{Image: class.Image, ImageEnv: s.task.Env, AppliesSeccomp: true}
	for _, each := range s.launcher.objections(reading.Judge(class, known)) {
		// Differences has held the programs to this host's own build.
		if each.Rule != verdict.RuleUnapproved && (!isEdited || slices.Contains(ofTheHost, each.Control)) {
			found = append(found, each.Message)
		}
	}
	if isEdited {
		return found
	}
	return slices.Concat(found, s.processDifferences(*reading.Config.Process), s.launcher.lostSettings(reading.Config))
}

// ofTheHost are the controls that no lift of a user's denial breaks.
var ofTheHost = []string{"namespaces", "network", "mounts", "sockets"}

// onlyLifts reports whether all that was edited is the task's own rights and limits.
func (s *sandbox) onlyLifts(launch *spec.Spec) bool {
	base, rest := s.launcher.base, launch.Clone()
	rest.OCI.Process, rest.OCI.Linux.Seccomp = base.OCI.Process, base.Linux().Seccomp
	rest.OCI.Linux.Resources = base.Linux().Resources
	rest.Runtime.Flags = slices.DeleteFunc(rest.Runtime.Flags, func(flag string) bool { return flag == "--allow-suid" })
	if len(rest.Runtime.Flags) == 0 {
		rest.Runtime.Flags = base.Runtime.Flags
	}
	return local.IsUnedited(base, rest)
}

// ceilings returns the class that allows just what the container asks for.
func (l *launcher) ceilings() *spec.Class {
	class, asked := *l.class, l.base.Resources()
	class.Limits.CPU = float64(*asked.CPU.Quota) / spec.CPUPeriod
	class.Limits.Memory, class.Limits.HostPids = spec.Size(*asked.Memory.Limit), *asked.Pids.Limit
	class.Writable, class.Env = nil, map[string]string{}
	for _, mount := range l.base.OCI.Mounts {
		// The kernel gives a volume whole pages.
		const page = 64 * spec.KiB
		size := (spec.MountSize(mount) + page - 1) / page * page
		class.Writable = append(class.Writable, spec.Writable{Path: mount.Destination, Kind: mount.Type, Size: size})
	}
	for _, entry := range l.base.Process().Env {
		name, value, _ := strings.Cut(entry, "=")
		class.Env[name] = value
	}
	return &class
}

func (s *sandbox) processDifferences(has specs.Process) []string {
	// With --init, the daemon puts its own program and "--" first.
	if args := has.Args; len(args) > 2 && strings.HasSuffix(args[0], "/docker-init") && args[1] == "--" {
		has.Args = args[2:]
	}
	want, sent := *s.launcher.base.Process(), s.sent.config
	want.Args, want.Env = slices.Concat(sent.Entrypoint, sent.Cmd), slices.Concat(s.task.Env, sent.Env)
	return local.ProcessDifferences(want, has)
}

func (l *launcher) lostSettings(has specs.Spec) (found []string) {
	for _, want := range l.base.OCI.Mounts {
		at := slices.IndexFunc(has.Mounts, func(m specs.Mount) bool { return m.Destination == want.Destination })
		if at < 0 {
			found = append(found, "nothing is mounted on "+want.Destination)
		} else if slices.Contains(want.Options, "noexec") && want.Type == spec.Tmpfs &&
			(!slices.Contains(has.Mounts[at].Options, "noexec") || slices.Contains(has.Mounts[at].Options, "exec")) {
			found = append(found, want.Destination+" has lost its noexec")
		}
	}
	// The daemon's built-in profile is not to be had from it, so that one is held only to the control.
	if own := l.base.Linux().Seccomp; own != nil && len(own.Syscalls) > 0 {
		listed := allowedCalls(own)
		for _, name := range allowedCalls(has.Linux.Seccomp) {
			if !slices.Contains(listed, name) {
				found = append(found, "the seccomp profile also allows "+name)
			}
		}
	}
	return found
}

func allowedCalls(profile *specs.LinuxSeccomp) (names []string) {
	for _, rule := range cmp.Or(profile, &specs.LinuxSeccomp{}).Syscalls {
		if rule.Action == specs.ActAllow || rule.Action == specs.ActLog {
			names = append(names, rule.Names...)
		}
	}
	return names
}
