package docker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/spec"
)

// request is what the daemon is asked for.
type request struct {
	config container.Config
	host   container.HostConfig
}

func valuesOf(settings *dockerformat.Container, flag string) (values []string) {
	for _, option := range settings.All(flag) {
		values = append(values, option.Value)
	}
	return values
}

// requestFor puts the user's settings as Docker's own client would. They have passed every control, so there is no host
// path, network, device or secret among them, and the controls have read every number.
func requestFor(settings *dockerformat.Container) (*request, error) {
	text := func(flag string) string { return settings.Last(flag).Value }
	integer := func(flag string) int64 {
		value, _ := settings.Last(flag).Integer()
		return value
	}
	size := func(flag string) int64 {
		value, _ := settings.Last(flag).Bytes()
		return value
	}
	cpus, _ := settings.Last("cpus").Number()
	r := &request{
		config: container.Config{
			Image: settings.Image(), User: text("user"), Env: valuesOf(settings, "env"), WorkingDir: text("workdir"),
			Tty: settings.Last("tty").IsOn(), Hostname: text("hostname"), Domainname: text("domainname"),
		},
		host: container.HostConfig{
			Runtime: text("runtime"), NetworkMode: "none", IpcMode: container.IpcMode(text("ipc")),
			CgroupnsMode: container.CgroupnsMode(text("cgroupns")),
			CapDrop:      valuesOf(settings, "cap-drop"), GroupAdd: valuesOf(settings, "group-add"),
			ReadonlyRootfs: settings.Last("read-only").IsOn(), OomScoreAdj: int(integer("oom-score-adj")),
			ShmSize: size("shm-size"), Tmpfs: map[string]string{}, Annotations: map[string]string{},
			Resources: container.Resources{
				NanoCPUs: int64(math.Round(cpus * 1e9)), CPUQuota: integer("cpu-quota"),
				CPUPeriod: integer("cpu-period"), CPUShares: integer("cpu-shares"),
				CpusetCpus: text("cpuset-cpus"), Memory: size("memory"), MemorySwap: size("memory-swap"),
				PidsLimit: new(integer("pids-limit")), CpusetMems: text("cpuset-mems"),
				MemoryReservation: size("memory-reservation"), BlkioWeight: uint16(integer("blkio-weight")),
			},
		},
	}
	if settings.Last("init").Name != "" {
		r.host.Init = new(settings.Last("init").IsOn())
	}
	for _, annotation := range valuesOf(settings, "annotation") {
		key, value, _ := strings.Cut(annotation, "=")
		r.host.Annotations[key] = value
	}
	for _, option := range valuesOf(settings, "security-opt") {
		// The client reads a profile, and sends its content.
		if key, value := dockerformat.SplitSecurityOption(option); key == "seccomp" && value != "builtin" {
			option = "seccomp=" + settings.SeccompProfile(value)
		}
		r.host.SecurityOpt = append(r.host.SecurityOpt, option)
	}
	for _, each := range settings.Mounts() {
		made := each.OCI()
		if made.Type != spec.Tmpfs && (made.Type != spec.Volume || made.Source != "") || spec.IsBind(made) {
			return nil, errors.New("a probe is never given the mount on " + each.Target)
		}
		r.addMount(each)
	}
	for _, text := range valuesOf(settings, "ulimit") {
		limit, err := units.ParseUlimit(text)
		if err != nil {
			return nil, fmt.Errorf("reading a ulimit: %w", err)
		}
		r.setUlimit(limit)
	}
	return r, nil
}

func (r *request) addMount(given dockerformat.Mount) {
	if given.Type == spec.Volume {
		driver := &mount.Driver{Name: given.Driver, Options: given.DriverOptions}
		r.host.Mounts = append(r.host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Target: given.Target, VolumeOptions: &mount.VolumeOptions{DriverConfig: driver},
		})
	} else {
		r.host.Tmpfs[given.Target] = strings.Join(given.Options, ",")
	}
}

func (r *request) setUlimit(limit *units.Ulimit) {
	r.host.Ulimits = append(slices.DeleteFunc(r.host.Ulimits,
		func(other *units.Ulimit) bool { return other.Name == limit.Name }), limit)
}

// rlimits returns the request's own, as a launch spec has them.
func (r *request) rlimits() (rlimits []specs.POSIXRlimit) {
	for _, limit := range r.host.Ulimits {
		if limit.Hard >= 0 {
			rlimits = append(rlimits, specs.POSIXRlimit{
				Type: "RLIMIT_" + strings.ToUpper(limit.Name), Soft: uint64(limit.Soft), Hard: uint64(limit.Hard),
			})
		}
	}
	return rlimits
}

// send has the daemon create the container.
func (r *request) send(ctx context.Context, maker *Maker) (id string, err error) {
	id, err = maker.Container(ctx, &r.config, &r.host)
	if err != nil && r.isUnbound(err) {
		return "", fmt.Errorf("%w: %w", engine.ErrUnbound, err)
	}
	return id, err
}

var unknownRuntime = regexp.MustCompile(`(?i)unknown (?:or invalid runtime name:|runtime specified) (\S+)$`)

// isUnbound reports whether the daemon says that it lacks the very runtime or image that was asked for. Fixtures take
// that for a refusal, so no other error may pass for it.
func (r *request) isUnbound(err error) bool {
	if name := unknownRuntime.FindStringSubmatch(err.Error()); name != nil {
		return name[1] == r.host.Runtime
	}
	return errdefs.IsNotFound(err) && strings.Contains(err.Error(), "No such image")
}

// inRequest are the options that requestFor passes on, and those that pass the controls only at the daemon's default.
var inRequest = strings.Fields(`image user env workdir tty hostname domainname runtime network ipc cgroupns cap-drop
	group-add read-only oom-score-adj shm-size tmpfs mount volume annotation security-opt ulimit init cpus cpu-quota
	cpu-period cpu-shares cpuset-cpus cpuset-mems memory memory-swap memory-reservation pids-limit blkio-weight
	privileged publish-all pid uts userns isolation cgroup-parent cpu-rt-runtime oom-kill-disable volume-driver
	use-api-socket platform daemon`)

// notPassedOn names each of the user's settings that the probes' containers lack. None can give a task more: a setting
// that can has failed its control, or was waived and replaced.
func notPassedOn(settings *dockerformat.Container) []string {
	names := slices.Clone(settings.Others)
	for _, option := range settings.Options {
		if !slices.Contains(inRequest, option.Name) {
			names = append(names, option.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
