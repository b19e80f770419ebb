package pods

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func defaultClass() *spec.Class {
	class := &profile.Defaults().Class
	class.Image += "@" + spec.DigestOf(nil)
	return class
}

func renderedPod(class *spec.Class) *core.Pod {
	return decoded[core.Pod](string(testkit.Must(kubernetes.Render(class, false))))
}

// specOf reads a Pod as the coordinator does.
func specOf(pod *core.Pod) *spec.Spec {
	pod = pod.DeepCopy()
	pod.APIVersion, pod.Kind = "v1", "Pod"
	stream := bytes.NewReader(testkit.Must(json.Marshal(pod)))
	read := formats.Read(formats.Request{Paths: []string{"-"}, Stream: stream}).Workloads[0].Specs()[0]
	read.Runtime = spec.Runtime{Path: "gvisor"}
	read.SetQuota(*read.Resources().CPU.Quota)
	read.SetHostPids(512)
	return read
}

// launcherFor has no cluster. Its Pod is the default class's, with an edit of the user's.
func launcherFor(t *testing.T, edit func(*core.Pod)) *Launcher {
	class := defaultClass()
	pod := renderedPod(class)
	pod.Namespace = "users"
	if edit != nil {
		edit(pod)
	}
	host := &engine.Host{State: testkit.Must(state.OpenAsAnyUser(t.TempDir()+"/state", nil)), Guest: &guest.Guest{}}
	return &Launcher{
		Visit: &Visit{Site: Site{Node: "node1", Namespace: "sandvet", Probe: "probe-image"}, host: host},
		plan:  Plan{Class: class, Pod: pod, Returned: pod, Spec: specOf(pod)},
	}
}

// held returns a sandbox as Create has it before anything is sent.
func held(t *testing.T, l *Launcher, launch *spec.Spec) *sandbox {
	s := testkit.Must(l.prepare(engine.Request{Spec: launch, Runtime: &runtimes.Installed{}}))
	t.Cleanup(func() { assert.Check(t, s.Destroy()) })
	s.Hold(engine.Task{Args: []string{"echo", "$(NAME)"}}, s.Spec())
	return s
}

func TestTheUsersPodRunsOnlyTheGuest(t *testing.T) {
	l := launcherFor(t, func(pod *core.Pod) {
		other := core.Container{
			Name: "other", Command: []string{"theirs"}, Args: []string{"theirs"}, Lifecycle: &core.Lifecycle{},
			LivenessProbe: &core.Probe{}, Resources: pod.Spec.Containers[0].Resources,
		}
		pod.Spec.Containers, pod.Spec.InitContainers = append(pod.Spec.Containers, other), []core.Container{other}
		pod.Spec.PriorityClassName, pod.Spec.NodeName = "high", "node2"
	})
	pod := testkit.Must(held(t, l, l.Spec()).manifest())
	assert.Check(t, is.Equal(pod.Namespace, "users"))
	for _, container := range containersOf(pod) {
		assert.Check(t, is.Equal(container.Command[0], spec.GuestPath))
		assert.Check(t, !slices.Contains(container.Args, "theirs"))
		assert.Check(t, container.Lifecycle == nil && container.LivenessProbe == nil)
	}
	assert.Check(t, is.DeepEqual(pod.Spec.Containers[0].Args, []string{"echo", "$$(NAME)"}))
	assert.Check(t, pod.Spec.PriorityClassName == "" && pod.Spec.NodeName == "" && len(pod.Spec.ReadinessGates) == 1)
	assert.Check(t, is.Contains(pod.Spec.Affinity.String(), "node1"))
	assert.Check(t, is.Equal(l.plan.Pod.Spec.Containers[1].Command[0], "theirs"), "the plan was changed")
}

func TestEveryBaselineLeavesTheUsersNamespaceAndImage(t *testing.T) {
	l := launcherFor(t, func(pod *core.Pod) {
		pod.Spec.ServiceAccountName, pod.Spec.Containers[0].Env = "theirs", []core.EnvVar{{Name: "A", Value: "theirs"}}
	})
	for name, lift := range map[string]func(*sandbox){
		"an edit":     func(s *sandbox) { s.Spec().OCI.Root.Readonly = false },
		"no filter":   (*sandbox).LiftFilter,
		"host kernel": func(s *sandbox) { s.OnHostKernel = true },
	} {
		s := held(t, l, l.Spec())
		lift(s)
		pod := testkit.Must(s.manifest())
		assert.Check(t, pod.Namespace == "sandvet" && pod.Spec.Containers[0].Image == "probe-image", name)
		assert.Check(t, !strings.Contains(pod.String(), "theirs"), name)
		assert.Check(t, pod.Spec.ActiveDeadlineSeconds != nil, name)
		assert.Check(t, is.Equal(pod.Spec.RuntimeClassName == nil, s.OnHostKernel), name)
	}
}

// The mutations are a ready list of edits to every part of a spec.
func TestNoEditIsLeftOut(t *testing.T) {
	l := launcherFor(t, nil)
	base := l.Spec()
	unedited := testkit.Must(l.editedPod(base, false)).String()
	var expressed, refused []string
	for _, each := range mutation.BuiltIn() {
		asked, err := mutation.Apply(base, each.Edits(base))
		if err != nil {
			continue // a Pod's spec lacks that field
		}
		// No field of a Pod has these.
		asked.Supervision, asked.Runtime.Flags, asked.Resources().Pids = base.Supervision, nil, base.Resources().Pids
		if asked.Equal(base) {
			continue
		}
		if pod, err := l.editedPod(asked, false); err != nil {
			assert.Check(t, is.ErrorIs(err, engine.ErrCannotExpress), each.ID)
			refused = append(refused, each.ID)
		} else {
			assert.Check(t, pod.String() != unedited, "%s was accepted, and changes nothing", each.ID)
			expressed = append(expressed, each.ID)
		}
	}
	for _, id := range []string{"root-user", "writable-root", "unconfined-seccomp", "host-pid", "more-memory"} {
		assert.Check(t, is.Contains(expressed, id))
	}
	for _, id := range []string{"host-network", "host-ipc", "privileged", "set-sysctl", "literal-secret"} {
		assert.Check(t, is.Contains(refused, id))
	}
	flagged := base.Clone()
	flagged.Runtime.Flags = []string{"--net-raw"}
	_, err := l.editedPod(flagged, false)
	assert.ErrorIs(t, err, engine.ErrUnknownFlag)
}

func TestEditedLimitsLeaveRoomForTheOverhead(t *testing.T) {
	l := launcherFor(t, func(pod *core.Pod) {
		pod.Spec.Overhead = core.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("64Mi")}
	})
	limits := func(quota int64, memory spec.Size, onHostKernel bool) string {
		asked := l.Spec().Clone()
		asked.SetQuota(quota)
		asked.SetMemory(memory)
		pod, err := l.editedPod(asked, onHostKernel)
		if err != nil {
			assert.Check(t, is.ErrorIs(err, engine.ErrCannotExpress))
			return "refused"
		}
		has := pod.Spec.Containers[0].Resources.Limits
		return has.Cpu().String() + " " + has.Memory().String()
	}
	assert.Check(t, is.Equal(limits(50_000, 256*spec.MiB, false), "400m 192Mi"))
	assert.Check(t, is.Equal(limits(50_000, 256*spec.MiB, true), "500m 256Mi"))
	assert.Check(t, is.Equal(limits(10_000, 256*spec.MiB, false), "refused"))
	assert.Check(t, is.Equal(limits(50_050, 256*spec.MiB, false), "refused"))
	assert.Check(t, is.Equal(limits(50_000, 64*spec.MiB, false), "refused"))
}

func TestAContainerIsHeldToWhatWasAskedFor(t *testing.T) {
	l := launcherFor(t, nil)
	s := held(t, l, l.Spec())
	s.pod = testkit.Must(s.manifest())
	task, other := &s.pod.Spec.Containers[0], &core.Container{Name: "other", Image: l.plan.Class.Image}
	differences := func(container *core.Container, tamper func(has *spec.Spec)) []string {
		has := l.Spec().Clone()
		has.OCI.Process.Args = append(slices.Clone(task.Command), s.Task.Args...)
		tamper(has)
		return s.comparison(container).Differences(&witness.Reading{Record: witness.Record{Config: has.OCI}}, s.Spec())
	}
	// A reading that is made by hand has no cgroup and no flags, so only what a change adds is looked at.
	added := func(container *core.Container, tamper func(has *spec.Spec)) string {
		before := differences(container, func(*spec.Spec) {})
		isOld := func(message string) bool { return slices.Contains(before, message) }
		return strings.Join(slices.DeleteFunc(differences(container, tamper), isOld), "\n")
	}
	variable := func(entry string) func(*spec.Spec) {
		return func(has *spec.Spec) { has.OCI.Process.Env = append(has.OCI.Process.Env, entry) }
	}
	command := func(has *spec.Spec) { has.OCI.Process.Args = []string{"theirs"} }
	capability := func(has *spec.Spec) { has.Grant("CAP_NET_RAW") }

	assert.Check(t, is.Contains(added(task, capability), "NET_RAW"))
	assert.Check(t, is.Contains(added(other, capability), "NET_RAW"))
	assert.Check(t, is.Contains(added(task, command), "command is not"))
	assert.Check(t, is.Equal(added(other, command), ""))
	assert.Check(t, is.Contains(added(task, variable("INJECTED=1")), "INJECTED"))
	assert.Check(t, is.Equal(added(task, variable("KUBERNETES_PORT=tcp://10.0.0.1:443")), ""))

	l.plan.Waived = []string{"capabilities"}
	assert.Check(t, is.Contains(added(task, capability), "NET_RAW"), "what is waived is never launched")
	s.LiftFilter()
	assert.Check(t, is.Len(differences(task, capability), 0))
}
