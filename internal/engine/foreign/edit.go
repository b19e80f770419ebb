package foreign

import (
	"reflect"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
)

// Editor has a function for each edit that an engine can make to the user's own settings. An edit is
// engine.ErrCannotExpress if its function is nil or returns false, so the zero Editor allows none.
type Editor struct {
	// Runtime chooses the runtime that has this name, with these flags added.
	Runtime func(name string, flags []string) error
	Image   func(reference string)

	User func(uid, gid uint32)
	// Capabilities is called only for root. Any other user would get them only in its bounding set.
	Capabilities    func(names []string)
	NoNewPrivileges func(on bool)
	// Variable adds one, as NAME=value.
	Variable func(entry string)
	Rlimit   func(limit specs.POSIXRlimit)

	ReadOnlyRoot        func(on bool)
	NoSeccomp, HostPIDs func()

	// CPU takes a quota for each spec.CPUPeriod. Memory takes its second limit for memory and swap together.
	CPU    func(quota int64) bool
	Memory func(limit, withSwap int64) bool
	Pids   func(limit int64)

	// Resize is given one of the user's mounts with its new size. Bind and Volume add a mount after the user's.
	Resize       func(mount specs.Mount) bool
	Bind, Volume func(mount specs.Mount)
}

// Apply makes the edits that turn base into asked, or returns engine.ErrCannotExpress. It repeats each edit that the
// engine has made in a copy of base, so whatever that copy lacks at the end was not expressed.
func (e Editor) Apply(base, asked *spec.Spec) error {
	launched := base.Clone()
	launched.Supervision = asked.Supervision // the gate and the supervisor keep the budgets
	have, want := &launched.Runtime, asked.Runtime
	if e.Runtime != nil && (have.Path != want.Path || !slices.Equal(have.Flags, want.Flags)) {
		if err := e.Runtime(want.Path, want.Flags); err != nil {
			return err
		}
		have.Path, have.Flags = want.Path, want.Flags
	} else if len(have.Flags)+len(want.Flags) == 0 {
		have.Flags = want.Flags // an empty list and none are the same
	}
	change(&launched.Image, asked.Image, e.Image)
	e.editProcess(launched, asked)
	e.editIsolation(launched, asked)
	e.editLimits(launched, asked)
	e.editMounts(launched, asked)
	return engine.RequireExpressed(launched, asked)
}

// change makes an edit to one value, if the value differs and the engine has a function for it.
func change[T comparable](have *T, want T, set func(T)) {
	if *have != want && set != nil {
		set(want)
		*have = want
	}
}

func (e Editor) editProcess(launched, asked *spec.Spec) {
	have, want := launched.OCI.Process, asked.Process()
	uid, gid := want.User.UID, want.User.GID
	if (have.User.UID != uid || have.User.GID != gid) && e.User != nil {
		e.User(uid, gid)
		have.User.UID, have.User.GID = uid, gid
	}
	if granted := want.Capabilities; granted != nil && uid == 0 && e.Capabilities != nil {
		e.Capabilities(granted.Bounding)
		launched.Grant(granted.Bounding...)
	}
	change(&have.NoNewPrivileges, want.NoNewPrivileges, e.NoNewPrivileges)
	if e.Variable != nil {
		for _, entry := range asked.Inherited() {
			e.Variable(entry)
		}
		launched.Secrets.Inherit = asked.Secrets.Inherit
	}
	for _, limit := range want.Rlimits {
		if !slices.Contains(have.Rlimits, limit) && e.Rlimit != nil {
			e.Rlimit(limit)
			launched.SetRlimit(limit)
		}
	}
}

func (e Editor) editIsolation(launched, asked *spec.Spec) {
	if root := asked.OCI.Root; root != nil {
		change(&launched.OCI.Root.Readonly, root.Readonly, e.ReadOnlyRoot)
	}
	if asked.Linux().Seccomp == nil && e.NoSeccomp != nil {
		e.NoSeccomp()
		launched.OCI.Linux.Seccomp = nil
	}
	if asked.NamespaceIndex(specs.PIDNamespace) < 0 && e.HostPIDs != nil {
		e.HostPIDs()
		launched.DropNamespace(specs.PIDNamespace)
	}
}

func (e Editor) editLimits(launched, asked *spec.Spec) {
	have, want := launched.Resources(), asked.Resources()
	if cpu := want.CPU; cpu != nil && differs(have.CPU.Quota, cpu.Quota) && e.CPU != nil && e.CPU(*cpu.Quota) {
		launched.SetQuota(*cpu.Quota)
	}
	if memory := want.Memory; memory != nil && memory.Limit != nil && memory.Swap != nil {
		isEdited := differs(have.Memory.Limit, memory.Limit) || differs(have.Memory.Swap, memory.Swap)
		if isEdited && e.Memory != nil && e.Memory(*memory.Limit, *memory.Swap) {
			have.Memory.Limit, have.Memory.Swap = memory.Limit, memory.Swap
		}
	}
	if pids := want.Pids; pids != nil && pids.Limit != nil {
		change(have.Pids.Limit, *pids.Limit, e.Pids)
	}
}

// differs reports whether a limit is asked for, and is not the one that the sandbox has.
func differs(have, want *int64) bool { return want != nil && (have == nil || *have != *want) }

// bindOptions includes nosuid and nodev, though no such engine can set them. Only our own canaries and the guest are
// ever bound, and none of them is a device or a setuid file.
var bindOptions = []string{"bind", "ro", "rw", "nosuid", "nodev"}

func (e Editor) editMounts(launched, asked *spec.Spec) {
	own := len(launched.OCI.Mounts)
	isUnknown := func(option string) bool { return !slices.Contains(bindOptions, option) }
	for i, want := range asked.OCI.Mounts {
		switch {
		case i < own:
			have := &launched.OCI.Mounts[i]
			resized := spec.Resized(*have, spec.MountSize(want))
			if !reflect.DeepEqual(*have, want) && e.Resize != nil && e.Resize(resized) {
				*have = resized
			}
		case want.Type == "bind" && !slices.ContainsFunc(want.Options, isUnknown) && e.Bind != nil:
			e.Bind(want)
			launched.OCI.Mounts = append(launched.OCI.Mounts,
				specs.Mount{Type: want.Type, Source: want.Source, Destination: want.Destination, Options: want.Options})
		case want.Type == spec.Volume && want.Source == "" && e.Volume != nil:
			e.Volume(want)
			launched.OCI.Mounts = append(launched.OCI.Mounts, want)
		}
	}
}
