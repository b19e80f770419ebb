package engine

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/spec"
)

// request is what the daemon is asked for.
type request struct {
	config container.Config
	host   container.HostConfig
}

func valuesOf(settings *platform.Docker, flag string) (values []string) {
	for _, option := range settings.All(flag) {
		values = append(values, option.Value)
	}
	return values
}

// requestFor puts the user's settings as Docker's own client would. They have passed every control, so there is no host
// path, network, device or secret among them, and the controls have read every number.
func requestFor(settings *platform.Docker) (*request, error) {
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
		config: container.Config{Image: settings.Image(), User: text("user"), Env: valuesOf(settings, "env"), WorkingDir: text("workdir")},
		host: container.HostConfig{
			Runtime: text("runtime"), NetworkMode: "none", IpcMode: container.IpcMode(text("ipc")), CgroupnsMode: container.CgroupnsMode(text("cgroupns")),
			CapDrop: valuesOf(settings, "cap-drop"), GroupAdd: valuesOf(settings, "group-add"), ReadonlyRootfs: settings.Last("read-only").IsOn(),
			ShmSize: size("shm-size"), Tmpfs: map[string]string{}, Annotations: map[string]string{},
			Resources: container.Resources{
				NanoCPUs: int64(math.Round(cpus * 1e9)), CPUQuota: integer("cpu-quota"), CPUPeriod: integer("cpu-period"), CPUShares: integer("cpu-shares"),
				CpusetCpus: text("cpuset-cpus"), Memory: size("memory"), MemorySwap: size("memory-swap"), PidsLimit: new(integer("pids-limit")),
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
		if key, value := platform.SplitSecurityOption(option); key == "seccomp" && value != "builtin" {
			option = "seccomp=" + settings.SeccompProfile(value)
		}
		r.host.SecurityOpt = append(r.host.SecurityOpt, option)
	}
	for _, each := range settings.Mounts() {
		if made := each.OCI(); made.Type != spec.Tmpfs && (made.Type != spec.Volume || made.Source != "") || spec.IsBind(made) {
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

func (r *request) addMount(given platform.Mount) {
	if given.Type == spec.Volume {
		driver := &mount.Driver{Name: given.Driver, Options: given.DriverOptions}
		r.host.Mounts = append(r.host.Mounts, mount.Mount{Type: mount.TypeVolume, Target: given.Target, VolumeOptions: &mount.VolumeOptions{DriverConfig: driver}})
	} else {
		r.host.Tmpfs[given.Target] = strings.Join(given.Options, ",")
	}
}

func (r *request) setUlimit(limit *units.Ulimit) {
	r.host.Ulimits = append(slices.DeleteFunc(r.host.Ulimits, func(other *units.Ulimit) bool { return other.Name == limit.Name }), limit)
}

// rlimits returns the request's own, as a launch spec has them.
func (r *request) rlimits() (rlimits []specs.POSIXRlimit) {
	for _, limit := range r.host.Ulimits {
		if limit.Hard >= 0 {
			rlimits = append(rlimits, specs.POSIXRlimit{Type: "RLIMIT_" + strings.ToUpper(limit.Name), Soft: uint64(limit.Soft), Hard: uint64(limit.Hard)})
		}
	}
	return rlimits
}

// edit changes only what a fixture changed in the spec, so that all else stays in the user's own words.
func (r *request) edit(base, edited *spec.Spec) error {
	r.editProcess(base, edited)
	r.editLimits(base, edited)
	r.host.ReadonlyRootfs, r.config.Image = edited.OCI.Root.Readonly, edited.Image
	if edited.Linux().Seccomp == nil {
		r.setSecurityOption("seccomp", "unconfined")
	}
	if edited.NamespaceIndex(specs.PIDNamespace) < 0 {
		r.host.PidMode = "host"
	}
	return r.editMounts(base, edited)
}

func (r *request) setSecurityOption(key, value string) {
	r.host.SecurityOpt = append(slices.DeleteFunc(r.host.SecurityOpt, func(option string) bool { return strings.HasPrefix(option, key) }), key+"="+value)
}

func (r *request) editProcess(base, edited *spec.Spec) {
	process := edited.Process()
	uid := process.User.UID
	// Docker gives capabilities to no user but root.
	if r.host.CapAdd = process.Capabilities.Bounding; len(r.host.CapAdd) > 0 {
		uid = 0
	}
	if uid != base.Process().User.UID {
		r.config.User = fmt.Sprintf("%d:%d", uid, process.User.GID)
	}
	if process.NoNewPrivileges != base.Process().NoNewPrivileges {
		r.setSecurityOption("no-new-privileges", strconv.FormatBool(process.NoNewPrivileges))
	}
	r.config.Env = append(r.config.Env, inherited(edited)...)
	for _, limit := range process.Rlimits {
		if !slices.Contains(base.Process().Rlimits, limit) {
			r.setUlimit(&units.Ulimit{Name: strings.ToLower(strings.TrimPrefix(limit.Type, "RLIMIT_")), Soft: int64(limit.Soft), Hard: int64(limit.Hard)})
		}
	}
}

func (r *request) editLimits(base, edited *spec.Spec) {
	limits := edited.Resources()
	// The limit stays in the form that the user gave it, since the daemon treats the two differently.
	switch quota := *limits.CPU.Quota; {
	case reflect.DeepEqual(limits.CPU, base.Resources().CPU):
	case r.host.NanoCPUs != 0:
		r.host.NanoCPUs = quota * (1e9 / spec.CPUPeriod)
	default:
		r.host.CPUQuota, r.host.CPUPeriod = quota, spec.CPUPeriod
	}
	r.host.Memory, r.host.MemorySwap, r.host.PidsLimit = *limits.Memory.Limit, *limits.Memory.Swap, limits.Pids.Limit
}

func (r *request) editMounts(base, edited *spec.Spec) error {
	for _, each := range edited.OCI.Mounts {
		volume := slices.IndexFunc(r.host.Mounts, func(m mount.Mount) bool { return m.Target == each.Destination })
		options, isTmpfs := r.host.Tmpfs[each.Destination]
		size := fmt.Sprint("size=", int64(spec.MountSize(each)))
		switch {
		case slices.ContainsFunc(base.OCI.Mounts, func(other specs.Mount) bool { return reflect.DeepEqual(other, each) }):
		case spec.IsBind(each):
			r.host.Mounts = append(r.host.Mounts, mount.Mount{Type: mount.TypeBind, Source: each.Source, Target: each.Destination, ReadOnly: slices.Contains(each.Options, "ro")})
		case isTmpfs:
			r.host.Tmpfs[each.Destination] = resized(options, size)
		case volume >= 0:
			driver := r.host.Mounts[volume].VolumeOptions.DriverConfig
			driver.Options["o"] = resized(driver.Options["o"], size)
		case each.Destination == "/dev/shm":
			r.host.ShmSize = int64(spec.MountSize(each))
		default:
			return errors.New("the Docker engine cannot add a mount on " + each.Destination)
		}
	}
	return nil
}

func resized(options, size string) string {
	return strings.Join(append(slices.DeleteFunc(strings.Split(options, ","), func(option string) bool { return strings.HasPrefix(option, "size=") }), size), ",")
}
