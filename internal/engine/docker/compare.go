package docker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
)

// compare holds the sandbox to the controls, with the container's own settings as the ceilings.
func (s *sandbox) compare(reading *witness.Reading, launch *spec.Spec) []string {
	l := s.launcher
	return foreign.Comparison{
		Base: l.base, Class: l.ceilings(), Unwaived: l.unwaived, EditsKeepImage: true,
		Facts: witness.EngineFacts{Image: l.class.Image, ImageEnv: s.Task.Env, AppliesSeccomp: true},
		Settings: func(has specs.Spec) []string {
			return append(s.processDifferences(*has.Process), l.lostSettings(has)...)
		},
	}.Differences(reading, launch)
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
	want := *s.launcher.base.Process()
	want.Env = s.sent.config.Env
	return s.ProcessDifferences(want, has)
}

// lostSettings says which of the container's mounts and seccomp rules the bundle lacks.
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
