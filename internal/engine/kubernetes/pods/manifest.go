package pods

import (
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/spec"
)

// usersPod returns the user's Pod, with nothing left in it that would run the image's code or take its traffic.
func (l *Launcher) usersPod() *core.Pod {
	pod := l.plan.Pod.DeepCopy()
	pod.GenerateName += "sandvet-"
	// A Pod that is never ready is in no Service.
	pod.Spec.ReadinessGates = []core.PodReadinessGate{{ConditionType: "sandvet-never-ready"}}
	// A probe takes no other Pod's place.
	pod.Spec.PriorityClassName, pod.Spec.Priority, pod.Spec.PreemptionPolicy = "", nil, nil
	pod.Spec.Tolerations = append(pod.Spec.Tolerations,
		core.Toleration{Key: core.TaintNodeUnschedulable, Operator: core.TolerationOpExists})
	// No admission of the class's allows more, and the probes may need more than the user's task does.
	pod.Spec.ActiveDeadlineSeconds = Seconds(time.Duration(l.plan.Class.Limits.Wall).Truncate(time.Second))
	for _, container := range containersOf(pod) {
		removeHandlers(container)
	}
	return pod
}

// removeHandlers leaves the kubelet nothing to run or dial for a container.
func removeHandlers(container *core.Container) {
	container.LivenessProbe, container.ReadinessProbe, container.StartupProbe = nil, nil, nil
	container.Lifecycle, container.RestartPolicyRules = nil, nil
}

// ownPod returns a Pod for sandvet's namespace, that is isolated as the user's first container is. Its root is the
// probe's image, so it needs no credential, and nothing of the user's ever runs under runc.
func (l *Launcher) ownPod() *core.Pod {
	theirs := l.plan.Returned.DeepCopy()
	task := theirs.Spec.Containers[0]
	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			GenerateName: "sandvet-edited-", Namespace: l.Namespace, Annotations: map[string]string{},
		},
		Spec: core.PodSpec{
			RuntimeClassName: theirs.Spec.RuntimeClassName, SecurityContext: theirs.Spec.SecurityContext,
			HostUsers: theirs.Spec.HostUsers, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Tolerations: []core.Toleration{{Operator: core.TolerationOpExists}},
			Containers: []core.Container{{
				Name: task.Name, Image: l.Probe, SecurityContext: task.SecurityContext, VolumeMounts: task.VolumeMounts,
				TerminationMessagePath: task.TerminationMessagePath,
			}},
		},
	}
	for key, value := range theirs.Annotations {
		if strings.HasPrefix(key, "dev.gvisor.") {
			pod.Annotations[key] = value
		}
	}
	pod.Spec.Volumes = slices.DeleteFunc(theirs.Spec.Volumes, func(volume core.Volume) bool {
		return !slices.ContainsFunc(task.VolumeMounts, func(m core.VolumeMount) bool { return m.Name == volume.Name })
	})
	return pod
}

func containersOf(pod *core.Pod) (all []*core.Container) {
	for _, list := range [][]core.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// Pin has the scheduler place a Pod on one node. It then waits for room, where a nodeName would have it fail.
func Pin(pod *core.PodSpec, node string) {
	pod.NodeName, pod.SchedulingGates, pod.TopologySpreadConstraints = "", nil, nil
	pod.RestartPolicy = core.RestartPolicyNever
	named := core.NodeSelectorRequirement{Key: "metadata.name", Operator: core.NodeSelectorOpIn, Values: []string{node}}
	pod.Affinity = &core.Affinity{NodeAffinity: &core.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &core.NodeSelector{
			NodeSelectorTerms: []core.NodeSelectorTerm{{MatchFields: []core.NodeSelectorRequirement{named}}},
		},
	}}
}

// addProbe makes the guest the command of every container. In the first it is a gate, in front of a command if there is
// one. In the others it waits, or ends at once.
func (l *Launcher) addProbe(pod *core.Pod, gate *foreign.Gate) {
	Pin(&pod.Spec, l.Node)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(kubernetes.ShortestGrace))
	guest, args := gate.Command()
	mount := core.VolumeMount{Name: kubernetes.ProbeName, MountPath: spec.ScaffoldDir, ReadOnly: true}
	for i, container := range containersOf(pod) {
		container.Command, container.Args = guest, nil
		if i >= len(pod.Spec.Containers) && container.RestartPolicy == nil {
			container.Command = probe.Request{Name: probe.Idle}.Args(spec.GuestPath)
		} else if i < len(pod.Spec.Containers) {
			container.RestartPolicy = nil
		}
		container.Stdin, container.StdinOnce, container.TTY = true, true, false
		container.VolumeMounts = append(slices.Clip(container.VolumeMounts), mount)
	}
	task := &pod.Spec.Containers[0]
	task.Args = literally(args...)
	volume := core.Volume{Name: kubernetes.ProbeName}
	if l.byInit {
		volume.EmptyDir = inMemory(kubernetes.ProbeSize)
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, l.installer(task))
	} else {
		volume.Image = &core.ImageVolumeSource{Reference: l.Probe, PullPolicy: core.PullIfNotPresent}
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
}

// installer returns the init container that brings the guest. It has the task's limits, or the Pod would have none.
func (l *Launcher) installer(task *core.Container) core.Container {
	own := task.DeepCopy()
	own.VolumeMounts[len(own.VolumeMounts)-1].ReadOnly = false
	return core.Container{
		Name: kubernetes.ProbeName, Image: l.Probe, Command: kubernetes.ProbeInstall, Args: own.Args,
		Resources: own.Resources, SecurityContext: own.SecurityContext, VolumeMounts: own.VolumeMounts,
		TerminationMessagePath: own.TerminationMessagePath,
	}
}

// literally escapes each word, so that the kubelet does not expand $(NAME).
func literally(words ...string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, strings.ReplaceAll(word, "$", "$$"))
	}
	return escaped
}

func quantityOf(size spec.Size) resource.Quantity {
	return *resource.NewQuantity(int64(size), resource.BinarySI)
}

func inMemory(size spec.Size) *core.EmptyDirVolumeSource {
	return &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory, SizeLimit: new(quantityOf(size))}
}

// mountAt returns what a Pod's first container mounts on a path, which is empty if nothing is.
func mountAt(pod *core.Pod, path string) (found core.VolumeMount) {
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if mount.MountPath == path {
			found = mount
		}
	}
	return found
}

// volumeAt returns the volume of that mount, or nil.
func volumeAt(pod *core.Pod, path string) *core.Volume {
	for i, volume := range pod.Spec.Volumes {
		if volume.Name == mountAt(pod, path).Name {
			return &pod.Spec.Volumes[i]
		}
	}
	return nil
}

// Private lists the values of a Pod that no output may repeat.
func Private(pod *core.Pod) (values []string) {
	for _, container := range containersOf(pod) {
		for _, words := range [][]string{container.Command, container.Args} {
			if !slices.Contains(words, spec.GuestPath) && !slices.Equal(words, kubernetes.ProbeInstall) {
				values = append(values, words...)
			}
		}
		for _, variable := range container.Env {
			values = append(values, variable.Value)
		}
	}
	return values
}
