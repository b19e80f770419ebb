package pods

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// replacement gives the user's Pod, and one container of it, the class's own settings for a control.
type replacement func(pod *core.PodSpec, container *core.Container, class *spec.Class)

var replacements = map[string]replacement{
	"user": func(pod *core.PodSpec, container *core.Container, class *spec.Class) {
		shared := pod.SecurityContext
		shared.RunAsUser, shared.RunAsGroup = new(int64(class.UID)), new(int64(class.GID))
		shared.SupplementalGroups, shared.FSGroup = nil, nil
		container.SecurityContext.RunAsUser, container.SecurityContext.RunAsGroup = nil, nil
	},
	"capabilities": func(pod *core.PodSpec, container *core.Container, _ *spec.Class) {
		shared, security := pod.SecurityContext, container.SecurityContext
		security.Capabilities, security.Privileged = &core.Capabilities{Drop: []core.Capability{"ALL"}}, nil
		security.AppArmorProfile, security.SELinuxOptions, security.WindowsOptions = nil, nil, nil
		shared.AppArmorProfile, shared.SELinuxOptions, shared.WindowsOptions = nil, nil, nil
		container.VolumeDevices, container.Resources.Claims, pod.ResourceClaims = nil, nil, nil
		isDevice := func(key core.ResourceName, _ resource.Quantity) bool { return strings.Contains(string(key), "/") }
		maps.DeleteFunc(container.Resources.Limits, isDevice)
		maps.DeleteFunc(container.Resources.Requests, isDevice)
	},
	"no-new-privileges": func(_ *core.PodSpec, container *core.Container, _ *spec.Class) {
		container.SecurityContext.AllowPrivilegeEscalation = new(false)
	},
	"seccomp": func(pod *core.PodSpec, container *core.Container, _ *spec.Class) {
		pod.SecurityContext.SeccompProfile = &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault}
		container.SecurityContext.SeccompProfile = nil
	},
	"namespaces": func(pod *core.PodSpec, container *core.Container, _ *spec.Class) {
		pod.HostPID, pod.HostIPC, pod.ShareProcessNamespace = false, false, nil
		pod.SecurityContext.Sysctls, container.SecurityContext.ProcMount = nil, nil
	},
	"network": func(pod *core.PodSpec, container *core.Container, _ *spec.Class) {
		pod.HostNetwork, container.Ports = false, nil
		removeHandlers(container)
	},
	"rootfs": func(_ *core.PodSpec, container *core.Container, _ *spec.Class) {
		container.SecurityContext.ReadOnlyRootFilesystem = new(true)
	},
	"mounts": classVolumes, "sockets": classData, "secrets": classData, "cpu": classLimits, "memory": classLimits,
}

// HasReplacement reports whether DropWaived takes settings out of a Pod for this control.
func HasReplacement(control string) bool { return replacements[control] != nil }

func classVolumes(pod *core.PodSpec, container *core.Container, class *spec.Class) {
	pod.Volumes, container.VolumeMounts, container.VolumeDevices = nil, nil, nil
	for i, place := range class.Writable {
		name, source := fmt.Sprint("writable-", i), core.VolumeSource{EmptyDir: inMemory(place.Size)}
		pod.Volumes = append(pod.Volumes, core.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: name, MountPath: place.Path})
	}
}

// classData replaces the volumes and the variables, since a secret or a socket can come as either.
func classData(pod *core.PodSpec, container *core.Container, class *spec.Class) {
	classVolumes(pod, container, class)
	container.Env, container.EnvFrom = nil, nil
	for _, name := range slices.Sorted(maps.Keys(class.Env)) {
		container.Env = append(container.Env, core.EnvVar{Name: name, Value: literally(class.Env[name])[0]})
	}
	pod.AutomountServiceAccountToken, pod.EnableServiceLinks = new(false), new(false)
}

// classLimits leaves one container, since the class's limits are for the whole Pod.
func classLimits(pod *core.PodSpec, container *core.Container, class *spec.Class) {
	cpu := resource.NewScaledQuantity(class.Limits.Quota()*(1e6/spec.CPUPeriod), resource.Micro)
	container.Resources = core.ResourceRequirements{
		Limits: core.ResourceList{core.ResourceCPU: *cpu, core.ResourceMemory: quantityOf(class.Limits.Memory)},
	}
	pod.Resources, pod.Containers, pod.InitContainers = nil, pod.Containers[:1], nil
}

// canBeTested reports whether a waived control's fixtures still run. A waiver of one volume or one port must not hide
// what only a node can get wrong: its termination log, or its network plugin.
func canBeTested(waived verdict.Control) bool {
	switch waived.ID {
	case "mounts":
		return !slices.ContainsFunc(waived.Findings,
			func(f verdict.Finding) bool { return f.Rule == control.MountsTerminationLog.Name() })
	case "network":
		return !slices.ContainsFunc(waived.Findings, func(f verdict.Finding) bool {
			return f.Rule != control.NetworkPort.Name() && f.Rule != control.NetworkProbe.Name() &&
				(f.Rule != control.NetworkRule.Name() || !slices.Contains(f.About, "ingress"))
		})
	default:
		return false
	}
}

// DropWaived gives the plan's Pod the class's own settings for each control that is waived, and notes that in the
// subject. The class's limits must leave room for the overhead that the cluster adds.
func (plan *Plan) DropWaived(subject *verdict.Subject, overhead core.ResourceList) {
	class, pod, added := *plan.Class, &plan.Pod.Spec, overheadOf(core.PodSpec{Overhead: overhead})
	class.Limits.CPU = float64(class.Limits.Quota()-added.Quota) / spec.CPUPeriod
	class.Limits.Memory -= added.Memory
	pod.SecurityContext = cmp.Or(pod.SecurityContext, &core.PodSecurityContext{})
	for _, id := range foreign.NoteWaived(subject) {
		for _, container := range containersOf(plan.Pod) {
			if replace := replacements[id]; replace != nil {
				container.SecurityContext = cmp.Or(container.SecurityContext, &core.SecurityContext{})
				replace(pod, container, &class)
			}
		}
	}
	for _, waived := range subject.Controls {
		if !waived.Waived {
			continue
		}
		plan.Waived = append(plan.Waived, waived.ID)
		if !canBeTested(waived) {
			plan.Untested = append(plan.Untested, waived.ID)
		}
		removeHooks(plan.Pod, waived)
	}
	if slices.Contains(plan.Untested, "network") {
		subject.Notes = append(subject.Notes, "The probes' Pods kept their labels, and so their NetworkPolicies. "+
			"No probe sent anything.")
	}
}

// removeHooks takes out each label and annotation that would have a webhook or a plugin give a probe what is waived.
func removeHooks(pod *core.Pod, waived verdict.Control) {
	isWaived := func(key, value string) bool {
		return slices.ContainsFunc(format.HookedBy(key, value),
			func(id control.ID) bool { return id.String() == waived.ID })
	}
	for _, finding := range waived.Findings {
		// A hook that the Pod does not have itself is its ServiceAccount's.
		key := append(slices.Clip(finding.About), "")[0]
		if waived.ID == control.Secrets.String() && isWaived(key, "") && pod.Annotations[key]+pod.Labels[key] == "" {
			pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		}
	}
	maps.DeleteFunc(pod.Annotations, isWaived)
	maps.DeleteFunc(pod.Labels, isWaived)
}
