package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/spec"
)

// quotaPerMilli turns Kubernetes' thousandths of a CPU into a quota.
const quotaPerMilli = spec.CPUPeriod / 1000

// editedPod returns a Pod in sandvet's namespace that has a spec's edits, or engine.ErrCannotExpress.
func (l *Launcher) editedPod(asked *spec.Spec, onHostKernel bool) (*core.Pod, error) {
	pod, overhead := l.ownPod(), overheadOf(l.plan.Returned.Spec)
	if onHostKernel {
		pod.Spec.RuntimeClassName, overhead = nil, engine.Overhead{}
	}
	editor, base := editorOf(pod, overhead), l.plan.Spec.Resources()
	// The Pod has no limits yet. The user's include the overhead, so they leave room for it.
	if !editor.CPU(*base.CPU.Quota) || !editor.Memory(*base.Memory.Limit, *base.Memory.Swap) {
		return nil, engine.CannotExpress("the Pod's own limits")
	}
	return pod, editor.Apply(l.plan.Spec, asked)
}

// editorOf returns the edits that a Pod has a field for. They go to its first container.
func editorOf(pod *core.Pod, overhead engine.Overhead) foreign.Editor {
	task := &pod.Spec.Containers[0]
	task.SecurityContext = cmp.Or(task.SecurityContext, &core.SecurityContext{})
	task.Resources = core.ResourceRequirements{Limits: core.ResourceList{}, Requests: core.ResourceList{}}
	security := task.SecurityContext
	return foreign.Editor{
		Runtime: func(name string, flags []string) error {
			if len(flags) > 0 {
				return fmt.Errorf("%w: a Pod cannot ask for %s", engine.ErrUnknownFlag, strings.Join(flags, " "))
			}
			pod.Spec.RuntimeClassName = &name
			return nil
		},
		// Only what the node has is asked for, so no registry hears of an image that a fixture made up.
		Image: func(reference string) { task.Image, task.ImagePullPolicy = reference, core.PullNever },
		User: func(uid, gid uint32) {
			security.RunAsUser, security.RunAsGroup = new(int64(uid)), new(int64(gid))
			security.RunAsNonRoot = new(uid != 0)
		},
		Capabilities: func(names []string) {
			granted := &core.Capabilities{Drop: []core.Capability{"ALL"}}
			for _, name := range names {
				granted.Add = append(granted.Add, core.Capability(strings.TrimPrefix(name, "CAP_")))
			}
			security.Capabilities = granted
		},
		NoNewPrivileges: func(on bool) { security.AllowPrivilegeEscalation = new(!on) },
		Variable: func(entry string) {
			name, value, _ := strings.Cut(entry, "=")
			task.Env = append(task.Env, core.EnvVar{Name: name, Value: value})
		},
		ReadOnlyRoot: func(on bool) { security.ReadOnlyRootFilesystem = &on },
		NoSeccomp: func() {
			security.SeccompProfile = &core.SeccompProfile{Type: core.SeccompProfileTypeUnconfined}
		},
		HostPIDs: func() {
			pod.Spec.HostPID, pod.Spec.HostUsers = true, nil
			Unconfine(security) // or the signal would not leave the container
		},
		CPU: func(quota int64) bool {
			milli := (quota - overhead.Quota) / quotaPerMilli
			task.Resources.Limits[core.ResourceCPU] = *resource.NewMilliQuantity(milli, resource.DecimalSI)
			// A small request lets the Pod fit on a node that is nearly full.
			task.Resources.Requests[core.ResourceCPU] = *resource.NewMilliQuantity(min(milli, 50), resource.DecimalSI)
			return milli > 0 && quota%quotaPerMilli == 0
		},
		// There is no request, since one for less memory than the limit would bring swap.
		Memory: func(limit, withSwap int64) bool {
			task.Resources.Limits[core.ResourceMemory] = quantityOf(spec.Size(limit) - overhead.Memory)
			return spec.Size(limit) > overhead.Memory && withSwap == limit
		},
		Pids: func(int64) {}, // a Pod has no field for it, so findOnNode sets it in the cgroup
		Resize: func(resized specs.Mount) bool {
			volume := volumeAt(pod, resized.Destination)
			if volume == nil || volume.EmptyDir == nil {
				return false
			}
			volume.EmptyDir = inMemory(spec.MountSize(resized))
			return true
		},
		Bind: func(bind specs.Mount) {
			folder := &core.HostPathVolumeSource{Path: bind.Source, Type: new(core.HostPathDirectory)}
			addVolume(pod, bind, core.VolumeSource{HostPath: folder})
		},
		Volume: func(volume specs.Mount) {
			addVolume(pod, volume, core.VolumeSource{EmptyDir: inMemory(spec.MountSize(volume))})
		},
	}
}

func addVolume(pod *core.Pod, mount specs.Mount, source core.VolumeSource) {
	name, task := fmt.Sprint("sandvet-added-", len(pod.Spec.Volumes)), &pod.Spec.Containers[0]
	pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: name, VolumeSource: source})
	task.VolumeMounts = append(task.VolumeMounts,
		core.VolumeMount{Name: name, MountPath: mount.Destination, ReadOnly: slices.Contains(mount.Options, "ro")})
}

// Unconfine takes a container out of AppArmor and SELinux, which keep it from every process but its own.
func Unconfine(security *core.SecurityContext) {
	security.AppArmorProfile = &core.AppArmorProfile{Type: core.AppArmorProfileTypeUnconfined}
	security.SELinuxOptions = &core.SELinuxOptions{Type: "spc_t"}
}
