package docker

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
)

// editor carries a fixture's edits over to a request, so that all else stays in the user's own words. Each step makes
// its edit twice: in the request, and in launched. Whatever launched still lacks at the end was not expressed.
type editor struct {
	*request
	launched, asked *spec.Spec
}

// edit changes the request from the one for base to the one for asked, or returns engine.ErrCannotExpress.
func (r *request) edit(base, asked *spec.Spec) error {
	e := editor{r, base.Clone(), asked}
	// The sandbox chooses the runtime, and keeps the deadline.
	e.launched.Runtime.Path, e.launched.Runtime.Flags = asked.Runtime.Path, asked.Runtime.Flags
	e.launched.Supervision = asked.Supervision
	r.config.Image, e.launched.Image = asked.Image, asked.Image
	e.editUser()
	e.editIsolation()
	e.editProcess()
	e.editCPU()
	e.editLimits()
	e.editMounts()
	return engine.RequireExpressed(e.launched, asked)
}

func (e editor) editUser() {
	have, want := &e.launched.OCI.Process.User, e.asked.Process().User
	if have.UID != want.UID || have.GID != want.GID {
		e.config.User, have.UID, have.GID = fmt.Sprintf("%d:%d", want.UID, want.GID), want.UID, want.GID
	}
	// Docker gives capabilities to no user but root.
	if granted := e.asked.Process().Capabilities; granted != nil && want.UID == 0 {
		e.host.CapAdd = granted.Bounding
		e.launched.Grant(granted.Bounding...)
	}
}

func (e editor) editIsolation() {
	if root := e.asked.OCI.Root; root != nil {
		e.host.ReadonlyRootfs, e.launched.OCI.Root.Readonly = root.Readonly, root.Readonly
	}
	if e.asked.Linux().Seccomp == nil {
		e.setSecurityOption("seccomp", "unconfined")
		e.launched.OCI.Linux.Seccomp = nil
	}
	if e.asked.NamespaceIndex(specs.PIDNamespace) < 0 {
		e.host.PidMode = "host"
		// Docker's AppArmor profile stops a signal to any process outside it, and gVisor is never under that profile.
		e.setSecurityOption("apparmor", "unconfined")
		e.launched.DropNamespace(specs.PIDNamespace)
	}
}

func (e editor) setSecurityOption(key, value string) {
	same := func(option string) bool { return strings.HasPrefix(option, key) }
	e.host.SecurityOpt = append(slices.DeleteFunc(e.host.SecurityOpt, same), key+"="+value)
}

func (e editor) editProcess() {
	have, want := e.launched.OCI.Process, e.asked.Process()
	if have.NoNewPrivileges != want.NoNewPrivileges {
		e.setSecurityOption("no-new-privileges", strconv.FormatBool(want.NoNewPrivileges))
		have.NoNewPrivileges = want.NoNewPrivileges
	}
	e.config.Env = append(e.config.Env, e.asked.Inherited()...)
	e.launched.Secrets.Inherit = e.asked.Secrets.Inherit
	for _, limit := range want.Rlimits {
		if !slices.Contains(have.Rlimits, limit) {
			name := strings.ToLower(strings.TrimPrefix(limit.Type, "RLIMIT_"))
			e.setUlimit(&units.Ulimit{Name: name, Soft: int64(limit.Soft), Hard: int64(limit.Hard)})
			e.launched.SetRlimit(limit)
		}
	}
}

// editCPU keeps the limit in the form that the user gave it, since the daemon treats the two differently.
func (e editor) editCPU() {
	want := e.asked.Resources().CPU
	if want == nil || want.Quota == nil || *want.Quota == *e.launched.Resources().CPU.Quota {
		return
	}
	if e.host.NanoCPUs != 0 {
		e.host.NanoCPUs = *want.Quota * (1e9 / spec.CPUPeriod)
	} else {
		e.host.CPUQuota, e.host.CPUPeriod = *want.Quota, spec.CPUPeriod
	}
	e.launched.SetQuota(*want.Quota)
}

func (e editor) editLimits() {
	have, want := e.launched.Resources(), e.asked.Resources()
	if memory := want.Memory; memory != nil && memory.Limit != nil && memory.Swap != nil {
		e.host.Memory, e.host.MemorySwap = *memory.Limit, *memory.Swap
		have.Memory.Limit, have.Memory.Swap = memory.Limit, memory.Swap
	}
	if pids := want.Pids; pids != nil && pids.Limit != nil {
		e.host.PidsLimit, have.Pids.Limit = pids.Limit, pids.Limit
	}
}

// editMounts can give one of the container's own mounts another size, and can add a bind mount after them.
func (e editor) editMounts() {
	own := len(e.launched.OCI.Mounts)
	for i, want := range e.asked.OCI.Mounts {
		switch {
		case i < own && !reflect.DeepEqual(e.launched.OCI.Mounts[i], want):
			e.resize(&e.launched.OCI.Mounts[i], spec.MountSize(want))
		case i >= own && want.Type == "bind":
			e.bind(want)
		}
	}
}

func (e editor) resize(have *specs.Mount, size spec.Size) {
	resized := spec.Resized(*have, size)
	options := strings.Join(resized.Options, ",")
	volume := slices.IndexFunc(e.host.Mounts, func(m mount.Mount) bool { return m.Target == have.Destination })
	switch _, isTmpfs := e.host.Tmpfs[have.Destination]; {
	case isTmpfs:
		e.host.Tmpfs[have.Destination] = options
	case volume >= 0:
		e.host.Mounts[volume].VolumeOptions.DriverConfig.Options["o"] = options
	case have.Destination == shmPath:
		e.host.ShmSize = int64(size)
	default:
		return
	}
	*have = resized
}

// bindOptions includes nosuid and nodev, though Docker has no way to set them. Only our own canaries and the guest are
// ever bound, and none of them is a device or a setuid file.
var bindOptions = []string{"bind", "ro", "rw", "nosuid", "nodev"}

func (e editor) bind(want specs.Mount) {
	e.host.Mounts = append(e.host.Mounts, mount.Mount{
		Type: mount.TypeBind, Source: want.Source, Target: want.Destination,
		ReadOnly: slices.Contains(want.Options, "ro"),
	})
	unknown := func(option string) bool { return !slices.Contains(bindOptions, option) }
	e.launched.OCI.Mounts = append(e.launched.OCI.Mounts, specs.Mount{
		Type: want.Type, Source: want.Source, Destination: want.Destination,
		Options: slices.DeleteFunc(slices.Clone(want.Options), unknown),
	})
}
