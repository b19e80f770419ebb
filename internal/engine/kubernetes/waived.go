package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/verdict"
)

// replacement gives the user's Pod, and one container of it, the settings that the class's own has for a control.
type replacement func(pod, own *core.PodSpec, container, task *core.Container)

var replacements = map[string]replacement{
	"user": func(pod, own *core.PodSpec, container, _ *core.Container) {
		ours, theirs := own.SecurityContext, pod.SecurityContext
		theirs.RunAsUser, theirs.RunAsGroup, theirs.SupplementalGroups = ours.RunAsUser, ours.RunAsGroup, nil
		theirs.FSGroup, container.SecurityContext.RunAsUser, container.SecurityContext.RunAsGroup = nil, nil, nil
	},
	"capabilities": func(pod, _ *core.PodSpec, container, task *core.Container) {
		shared, security := pod.SecurityContext, container.SecurityContext
		security.Capabilities, security.Privileged = task.SecurityContext.Capabilities, nil
		security.AppArmorProfile, security.SELinuxOptions, security.WindowsOptions = nil, nil, nil
		shared.AppArmorProfile, shared.SELinuxOptions, shared.WindowsOptions = nil, nil, nil
		container.VolumeDevices, container.Resources.Claims, pod.ResourceClaims = nil, nil, nil
		for _, amounts := range []core.ResourceList{container.Resources.Limits, container.Resources.Requests} {
			for name := range amounts {
				if strings.Contains(string(name), "/") {
					delete(amounts, name)
				}
			}
		}
	},
	"no-new-privileges": func(_, _ *core.PodSpec, container, _ *core.Container) {
		container.SecurityContext.AllowPrivilegeEscalation = new(false)
	},
	"seccomp": func(pod, own *core.PodSpec, container, _ *core.Container) {
		pod.SecurityContext.SeccompProfile = own.SecurityContext.SeccompProfile
		container.SecurityContext.SeccompProfile = nil
	},
	"namespaces": func(pod, _ *core.PodSpec, container, _ *core.Container) {
		pod.HostPID, pod.HostIPC, pod.ShareProcessNamespace = false, false, nil
		pod.SecurityContext.Sysctls, container.SecurityContext.ProcMount = nil, nil
	},
	"network": func(pod, _ *core.PodSpec, container, _ *core.Container) {
		pod.HostNetwork, container.Ports = false, nil
		pods.RemoveHandlers(container)
	},
	"rootfs": func(_, _ *core.PodSpec, container, _ *core.Container) {
		container.SecurityContext.ReadOnlyRootFilesystem = new(true)
	},
	"mounts": ownVolumes, "sockets": ownData, "secrets": ownData, "cpu": ownLimits, "memory": ownLimits,
}

func ownVolumes(pod, own *core.PodSpec, container, task *core.Container) {
	pod.Volumes, container.VolumeMounts, container.VolumeDevices = own.Volumes, task.VolumeMounts, nil
}

// ownData is for a secret or a socket, either of which comes as a volume or as a variable.
func ownData(pod, own *core.PodSpec, container, task *core.Container) {
	ownVolumes(pod, own, container, task)
	container.Env, container.EnvFrom = task.Env, nil
	pod.AutomountServiceAccountToken, pod.EnableServiceLinks = new(false), new(false)
}

// ownLimits leaves one container, since the class's limits are for the whole Pod.
func ownLimits(pod, _ *core.PodSpec, container, task *core.Container) {
	pod.Resources, container.Resources = nil, task.Resources
	pod.Containers, pod.InitContainers = pod.Containers[:1], nil
}

// canBeTested keeps a waiver of one volume or one port from hiding what only a node can get wrong: its termination log,
// or its network plugin.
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

// withoutWaived gives the plan's Pod the class's own settings for each control that is waived, so that no probe is
// given the user's mounts, sockets or secrets.
func withoutWaived(plan *pods.Plan, subject *verdict.Subject, overhead core.ResourceList) error {
	text, err := kubernetes.Render(plan.Class, false)
	own, pod := &core.Pod{}, &plan.Pod.Spec
	if err == nil {
		err = yaml.Unmarshal(text, own) // it takes the first document
	}
	if err != nil {
		return err
	}
	task := &own.Spec.Containers[0]
	for name, limit := range task.Resources.Limits {
		limit.Sub(overhead[name])
		task.Resources.Limits[name] = limit
	}
	pod.SecurityContext = cmp.Or(pod.SecurityContext, &core.PodSecurityContext{})
	var replaced []string
	for _, waived := range subject.Controls {
		if !waived.Waived {
			continue
		}
		plan.Waived = append(plan.Waived, waived.ID)
		if !canBeTested(waived) {
			plan.Untested = append(plan.Untested, waived.ID)
		}
		if !slices.Contains(pods.Unreplaced, waived.ID) {
			replaced = append(replaced, waived.ID)
		}
		if replace := replacements[waived.ID]; replace != nil {
			for _, list := range [][]core.Container{pod.Containers, pod.InitContainers} {
				for i := range list {
					list[i].SecurityContext = cmp.Or(list[i].SecurityContext, &core.SecurityContext{})
					replace(pod, &own.Spec, &list[i], task)
				}
			}
		}
		removeHooks(plan.Pod, waived)
	}
	if replaced != nil {
		subject.Notes = append(subject.Notes, "What is waived is never launched: the other fixtures ran with the "+
			"class's own "+strings.Join(replaced, ", ")+".")
	}
	if slices.Contains(plan.Untested, "network") {
		subject.Notes = append(subject.Notes, "The probes' Pods kept their labels, and so their NetworkPolicies. "+
			"No probe sent anything.")
	}
	return nil
}

// removeHooks keeps a webhook or a plugin from giving a probe what is waived.
func removeHooks(pod *core.Pod, waived verdict.Control) {
	isWaived := func(key, value string) bool {
		return slices.ContainsFunc(format.HookedBy(key, value),
			func(id control.ID) bool { return id.String() == waived.ID })
	}
	for _, finding := range waived.Findings {
		// A hook that the Pod does not have itself is its ServiceAccount's.
		if key := append(slices.Clip(finding.About), "")[0]; waived.ID == control.Secrets.String() &&
			isWaived(key, "") &&
			pod.Annotations[key]+pod.Labels[key] == "" {
			pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		}
	}
	maps.DeleteFunc(pod.Annotations, isWaived)
	maps.DeleteFunc(pod.Labels, isWaived)
}
