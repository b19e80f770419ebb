package docker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/spec"
)

// editor returns the edits that Docker has a setting for. All else in the request stays in the user's own words.
func (r *request) editor(daemon *Daemon) foreign.Editor {
	return foreign.Editor{
		Runtime: func(name string, flags []string) (err error) {
			r.host.Runtime, err = daemon.runtimeWith(name, flags)
			return err
		},
		Image:           func(reference string) { r.config.Image = reference },
		User:            func(uid, gid uint32) { r.config.User = fmt.Sprintf("%d:%d", uid, gid) },
		Capabilities:    func(names []string) { r.host.CapAdd = names },
		NoNewPrivileges: func(on bool) { r.setSecurityOption("no-new-privileges", strconv.FormatBool(on)) },
		Variable:        func(entry string) { r.config.Env = append(r.config.Env, entry) },
		Rlimit: func(limit specs.POSIXRlimit) {
			name := strings.ToLower(strings.TrimPrefix(limit.Type, "RLIMIT_"))
			r.setUlimit(&units.Ulimit{Name: name, Soft: int64(limit.Soft), Hard: int64(limit.Hard)})
		},
		ReadOnlyRoot: func(on bool) { r.host.ReadonlyRootfs = on },
		NoSeccomp:    func() { r.setSecurityOption("seccomp", "unconfined") },
		HostPIDs: func() {
			r.host.PidMode = "host"
			// Docker's AppArmor profile stops a signal to any process outside it, and gVisor is never under it.
			r.setSecurityOption("apparmor", "unconfined")
		},
		CPU: r.setQuota,
		Memory: func(limit, withSwap int64) bool {
			r.host.Memory, r.host.MemorySwap = limit, withSwap
			return true
		},
		Pids:   func(limit int64) { r.host.PidsLimit = &limit },
		Resize: r.resize,
		Bind: func(bind specs.Mount) {
			r.host.Mounts = append(r.host.Mounts, mount.Mount{
				Type: mount.TypeBind, Source: bind.Source, Target: bind.Destination,
				ReadOnly: slices.Contains(bind.Options, "ro"),
			})
		},
	}
}

func (r *request) setSecurityOption(key, value string) {
	same := func(option string) bool { return strings.HasPrefix(option, key) }
	r.host.SecurityOpt = append(slices.DeleteFunc(r.host.SecurityOpt, same), key+"="+value)
}

// setQuota sets the CPU limit in the form that the user gave it, since the daemon treats the two forms differently.
func (r *request) setQuota(quota int64) bool {
	if r.host.NanoCPUs != 0 {
		r.host.NanoCPUs = quota * (1e9 / spec.CPUPeriod)
	} else {
		r.host.CPUQuota, r.host.CPUPeriod = quota, spec.CPUPeriod
	}
	return true
}

func (r *request) resize(resized specs.Mount) bool {
	options := strings.Join(resized.Options, ",")
	volume := slices.IndexFunc(r.host.Mounts, func(m mount.Mount) bool { return m.Target == resized.Destination })
	switch _, isTmpfs := r.host.Tmpfs[resized.Destination]; {
	case isTmpfs:
		r.host.Tmpfs[resized.Destination] = options
	case volume >= 0:
		r.host.Mounts[volume].VolumeOptions.DriverConfig.Options["o"] = options
	case resized.Destination == shmPath:
		r.host.ShmSize = int64(spec.MountSize(resized))
	default:
		return false
	}
	return true
}
