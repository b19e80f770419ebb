package pods

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
)

// quotaPerMilli turns Kubernetes' thousandths of a CPU into a quota.
const quotaPerMilli = spec.CPUPeriod / 1000

// editor carries a fixture's edits over to a Pod. Each step makes its edit twice: in the Pod, and in launched. Whatever
// launched still lacks at the end was not expressed.
type editor struct {
	pod             *core.Pod
	task            *core.Container
	launched, asked *spec.Spec
}

// editedPod returns one of our own for a spec, or engine.ErrCannotExpress.
func (l *Launcher) editedPod(asked *spec.Spec, onHostKernel bool) (*core.Pod, error) {
	if flags := asked.Runtime.Flags; len(flags) > 0 {
		return nil, fmt.Errorf("%w: a Pod cannot ask for %s", engine.ErrUnknownFlag, strings.Join(flags, " "))
	}
	pod, overhead := l.ownPod(), l.Traits().Overhead
	e := editor{pod, &pod.Spec.Containers[0], l.plan.Spec.Clone(), asked}
	e.task.SecurityContext = cmp.Or(e.task.SecurityContext, &core.SecurityContext{})
	// The sandbox keeps the deadline, and sets the ceiling.
	e.launched.Supervision, e.launched.Runtime.Flags = asked.Supervision, asked.Runtime.Flags
	e.launched.Resources().Pids = asked.Resources().Pids
	if onHostKernel {
		pod.Spec.RuntimeClassName, overhead = nil, engine.Overhead{}
	}
	e.editBinding()
	e.editProcess()
	e.editIsolation()
	e.editLimits(overhead)
	e.editMounts()
	return pod, engine.RequireExpressed(e.launched, asked)
}

func (e editor) editBinding() {
	if name := e.asked.Runtime.Path; name != e.launched.Runtime.Path {
		e.pod.Spec.RuntimeClassName, e.launched.Runtime.Path = &name, name
	}
	// Only what the node has is asked for, so no registry hears of an image that a fixture made up.
	if image := e.asked.Image; image != e.launched.Image {
		e.task.Image, e.task.ImagePullPolicy, e.launched.Image = image, core.PullNever, image
	}
}

func (e editor) editProcess() {
	have, want, security := e.launched.OCI.Process, e.asked.Process(), e.task.SecurityContext
	if have.User.UID != want.User.UID {
		security.RunAsUser, security.RunAsNonRoot = new(int64(want.User.UID)), new(want.User.UID != 0)
		have.User.UID = want.User.UID
	}
	// Any other user gets an added capability only in its bounding set.
	if granted := want.Capabilities; granted != nil && len(granted.Bounding) > 0 && want.User.UID == 0 {
		security.Capabilities = &core.Capabilities{Drop: []core.Capability{"ALL"}}
		for _, name := range granted.Bounding {
			security.Capabilities.Add = append(security.Capabilities.Add,
				core.Capability(strings.TrimPrefix(name, "CAP_")))
		}
		e.launched.Grant(granted.Bounding...)
	}
	security.AllowPrivilegeEscalation, have.NoNewPrivileges = new(!want.NoNewPrivileges), want.NoNewPrivileges
	for _, entry := range e.asked.Inherited() {
		name, value, _ := strings.Cut(entry, "=")
		e.task.Env = append(e.task.Env, core.EnvVar{Name: name, Value: value})
	}
	e.launched.Secrets.Inherit = e.asked.Secrets.Inherit
}

func (e editor) editIsolation() {
	security := e.task.SecurityContext
	if root := e.asked.OCI.Root; root != nil {
		security.ReadOnlyRootFilesystem, e.launched.OCI.Root.Readonly = new(root.Readonly), root.Readonly
	}
	if e.asked.Linux().Seccomp == nil {
		security.SeccompProfile = &core.SeccompProfile{Type: core.SeccompProfileTypeUnconfined}
		e.launched.OCI.Linux.Seccomp = nil
	}
	if e.asked.NamespaceIndex(specs.PIDNamespace) < 0 {
		e.pod.Spec.HostPID, e.pod.Spec.HostUsers = true, nil
		Unconfine(security) // or the signal would not leave the container
		e.launched.DropNamespace(specs.PIDNamespace)
	}
}

// Unconfine takes a container out of AppArmor and SELinux, which keep it from every process but its own.
func Unconfine(security *core.SecurityContext) {
	security.AppArmorProfile = &core.AppArmorProfile{Type: core.AppArmorProfileTypeUnconfined}
	security.SELinuxOptions = &core.SELinuxOptions{Type: "spc_t"}
}

// editLimits asks for little CPU, so that the Pod fits on a node that is nearly full. A request for less memory than
// the limit would bring swap.
func (e editor) editLimits(overhead engine.Overhead) {
	want := e.asked.Resources()
	milli, memory := (*want.CPU.Quota-overhead.Quota)/quotaPerMilli, *want.Memory.Limit-int64(overhead.Memory)
	if milli <= 0 || memory <= 0 {
		return
	}
	e.task.Resources = core.ResourceRequirements{
		Limits: core.ResourceList{
			core.ResourceCPU:    *resource.NewMilliQuantity(milli, resource.DecimalSI),
			core.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
		},
		Requests: core.ResourceList{core.ResourceCPU: *resource.NewMilliQuantity(min(milli, 50), resource.DecimalSI)},
	}
	e.launched.SetQuota(milli*quotaPerMilli + overhead.Quota)
	e.launched.SetMemory(spec.Size(*want.Memory.Limit))
}

// editMounts can give one of the Pod's own emptyDirs another size, and can add a volume or a host path after them.
func (e editor) editMounts() {
	own := len(e.launched.OCI.Mounts)
	for i, want := range e.asked.OCI.Mounts {
		var added core.VolumeSource
		switch volume := volumeAt(e.pod, want.Destination); {
		case i < own:
			if !reflect.DeepEqual(e.launched.OCI.Mounts[i], want) && volume != nil && volume.EmptyDir != nil {
				volume.EmptyDir = inMemory(spec.MountSize(want))
				e.launched.OCI.Mounts[i] = spec.Resized(e.launched.OCI.Mounts[i], spec.MountSize(want))
			}
			continue
		case want.Type == spec.Volume && want.Source == "":
			added.EmptyDir = inMemory(spec.MountSize(want))
		// Only our own canaries are ever bound, and none of them is a device or a setuid file.
		case want.Type == "bind":
			added.HostPath = &core.HostPathVolumeSource{Path: want.Source, Type: new(core.HostPathDirectory)}
		default:
			continue
		}
		name := fmt.Sprint("sandvet-added-", i)
		e.pod.Spec.Volumes = append(e.pod.Spec.Volumes, core.Volume{Name: name, VolumeSource: added})
		e.task.VolumeMounts = append(e.task.VolumeMounts,
			core.VolumeMount{Name: name, MountPath: want.Destination, ReadOnly: slices.Contains(want.Options, "ro")})
		e.launched.OCI.Mounts = append(e.launched.OCI.Mounts, want)
	}
}
