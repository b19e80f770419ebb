package pods

import (
	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	fixNode = "something between the API server and gVisor drops or changes the setting: " +
		"check this node's runsc.toml and containerd's settings for the handler, and the cluster's mutating webhooks"
	fixFlags = "take that out of this node's runsc.toml; if it comes of a dev.gvisor annotation, find what adds " +
		"that, and take dev.gvisor.* out of containerd's pod_annotations"
	fixCgroups = "take ignore-cgroups out of this node's runsc.toml, and check the kubelet's cgroup settings"
)

// Traits are those of every Pod.
func Traits() engine.Traits {
	return engine.Traits{
		Paths: []engine.Path{engine.StartPath, engine.ExecPath},
		Quirks: engine.UserSettings | engine.OwnProcesses | engine.FixedFlags | engine.FixedMounts | engine.HostTmpfs |
			engine.OwnBaseline,
		// There are no CommandLifts: a Pod with any edit has the guest for its root, and nothing of the image.
		Lifts: engine.UsualLifts(engine.LiftNetworkFilter),
		OwnMounts: []string{
			spec.ScaffoldDir, "/dev", "/dev/shm", "/dev/mqueue", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
		},
		OwnVariables: append([]string{"HOSTNAME", "HOME", "PATH"}, serviceVariables...),
		AtOnce:       8,
		Words: engine.Words{
			Title: "Kubernetes", Exec: "`kubectl exec`", GoodSeccomp: "containerd's RuntimeDefault from release 2",
			Fixes: map[string]string{
				"":                     fixNode,
				verdict.BindingFixture: "on this node, have containerd run the handler with gVisor's shim",
				"runtime-flags":        fixFlags, "as-declared": fixFlags + "; otherwise, " + fixNode,
				"blocked-syscall": "write `oci-seccomp = \"true\"` in this node's runsc.toml",
				"cpu-burn":        fixCgroups, "memory-hog": fixCgroups,
				"fork-bomb": "set podPidsLimit in this node's kubelet to the class's hostPids or less; " + fixCgroups,
			},
		},
	}
}

// Traits adds those of this Pod.
func (l *Launcher) Traits() engine.Traits {
	traits, pod := Traits(), l.plan.Returned.Spec
	traits.HostFile, traits.Blind = pod.Containers[0].TerminationMessagePath, l.blind
	traits.OwnMounts = append(traits.OwnMounts, traits.HostFile)
	traits.Overhead = overheadOf(pod)
	return traits
}

func overheadOf(pod core.PodSpec) engine.Overhead {
	return engine.Overhead{
		Quota: pod.Overhead.Cpu().MilliValue() * quotaPerMilli, Memory: spec.Size(pod.Overhead.Memory().Value()),
	}
}
