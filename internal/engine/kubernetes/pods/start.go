package pods

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

const fixNotStarted = "start the Pod on that node by hand, and read its events"

// notStarted means that the cluster or the node would not start a Pod.
type notStarted struct {
	problem, fix string
	// unbound says that it has no such RuntimeClass or image.
	unbound bool
}

func (n *notStarted) Error() string { return n.problem }

// explain returns the error for a fixture's launch. Only a lack that the fixture asked for is engine.ErrUnbound.
func (n *notStarted) explain(asksForOther bool) error {
	if n.unbound && asksForOther {
		return fmt.Errorf("%w: %s", engine.ErrUnbound, n.problem)
	}
	return verdict.HostCannot(n.problem, n.fix)
}

// RoomTimeout is how long a visit waits for a full node, or a full quota.
func (s Site) RoomTimeout() time.Duration { return min(s.Lifetime/5, engine.SetUpTimeout/2) }

// lacksRoom returns an error once none of our Pods has been given a place for RoomTimeout. Until then, one may only be
// waiting for another.
func (v *Visit) lacksRoom(reason string) error {
	v.fullSince.CompareAndSwap(nil, new(time.Now()))
	if since := v.fullSince.Load(); since == nil || time.Since(*since) < v.RoomTimeout() {
		return nil
	}
	return NoRoom(v.RoomTimeout(), v.client.Clean(reason))
}

// NoRoom is the error for a node that stayed full.
func NoRoom(waited time.Duration, reason string) error {
	return verdict.HostCannot(fmt.Sprintf("there was no room for a Pod in %s: %s", waited.Round(time.Second), reason),
		"verify again when there is, or wait longer with --node-timeout")
}

// Unschedulable returns why the scheduler gives a Pod no node, or "".
func Unschedulable(pod *core.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			reason, _, _ := strings.Cut(condition.Message, " preemption:")
			return reason
		}
	}
	return ""
}

// noRoomYet is a refusal that may end by itself.
type noRoomYet struct{ error }

// errRepelled is for a probe that has the labels of Pods which keep their like away. It is no such task, so it may go
// past the scheduler.
var errRepelled = noRoomYet{errors.New("a Pod on the node has an anti-affinity to it")}

// bringUp returns once the Pod's containers are running. It sends the Pod again for as long as it only lacks room.
func (s *sandbox) bringUp(ctx context.Context, manifest *core.Pod) error {
	if err := s.launcher.own(ctx, manifest); err != nil {
		return err
	}
	for {
		err := s.send(ctx, manifest)
		if err == nil {
			err = s.awaitRunning(ctx)
		}
		if errors.Is(err, errRepelled) {
			manifest.Spec.NodeName = s.launcher.Node
		}
		if _, waits := errors.AsType[noRoomYet](err); !waits {
			return err
		} else if err := errors.Join(s.deletePod(), s.launcher.lacksRoom(err.Error())); err != nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *sandbox) send(ctx context.Context, manifest *core.Pod) error {
	client := s.launcher.client
	made, err := kubeapi.Create(ctx, client, kubeapi.Pods(manifest.Namespace), manifest, nil, Private(manifest)...)
	refusal, refused := errors.AsType[*kubeapi.Refusal](err)
	switch {
	case err == nil:
		s.pod = made
		s.followed = client.Follow(made.Namespace, url.Values{"fieldSelector": {"metadata.name=" + made.Name}}, made)
		return nil
	case !refused:
		return err
	case strings.Contains(refusal.Message, "exceeded quota"):
		return noRoomYet{err}
	}
	fix := "let that namespace run Pods that are privileged, as `sandvet cluster init` labels it for"
	if manifest.Namespace != s.launcher.Namespace {
		fix = "allow the probe's image there; `sandvet render --as admission-policy` does, once the lock has it"
	}
	return &notStarted{
		problem: "the namespace " + manifest.Namespace + " refuses the probe's Pod: " + refusal.Message,
		fix:     fix, unbound: strings.Contains(refusal.Message, "RuntimeClass"),
	}
}

// clean takes a Pod's variables and arguments out of what the cluster says.
func (s *sandbox) clean(pod *core.Pod, text string) string {
	return s.launcher.client.Clean(text, Private(pod)...)
}

// awaitRunning returns when the Pod's containers are running, or with the reason why they will not be.
func (s *sandbox) awaitRunning(ctx context.Context) (failure error) {
	lastAsked := time.Now()
	pod, err := s.followed.Await(ctx, func(pod *core.Pod, gone bool) bool {
		switch {
		case gone || pod.DeletionTimestamp != nil:
			failure = errors.New("something deleted the probe's Pod")
		case pod.Spec.NodeName == "" && strings.Contains(Unschedulable(pod), "anti-affinity"):
			failure = errRepelled
		case pod.Spec.NodeName == "":
			failure = s.launcher.lacksRoom(Unschedulable(pod))
		case pod.Spec.NodeName != s.launcher.Node:
			failure = errors.New("the probe's Pod was placed on another node, " + pod.Spec.NodeName)
		case strings.HasPrefix(pod.Status.Reason, "OutOf"):
			failure = noRoomYet{errors.New(pod.Status.Message)}
		case isRunning(pod):
			return true
		default:
			if len(pod.Status.ContainerStatuses) > 0 { // the kubelet has taken it
				s.launcher.fullSince.Store(nil)
			}
			failure = s.whyNotStarted(pod)
			if failure == nil && time.Since(lastAsked) > 3*time.Second {
				failure, lastAsked = s.whyNoSandbox(ctx, pod), time.Now()
			}
		}
		return failure != nil
	})
	s.pod = pod
	if isRunning(pod) {
		s.launcher.fullSince.Store(nil)
	}
	return errors.Join(err, failure)
}

func isRunning(pod *core.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return len(statuses) == len(pod.Spec.Containers) && len(pod.Status.PodIPs) > 0 &&
		!slices.ContainsFunc(statuses, func(status core.ContainerStatus) bool { return status.State.Running == nil })
}

// Stuck returns why the kubelet does not start one of a Pod's containers, or nil.
func Stuck(pod *core.Pod) *core.ContainerStateWaiting {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil &&
			!slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return waiting
		}
	}
	return nil
}

func (s *sandbox) whyNotStarted(pod *core.Pod) error {
	failed := func(reason, message string) *notStarted {
		return &notStarted{problem: "the Pod does not start: " + s.clean(pod, reason+" "+message), fix: fixNotStarted}
	}
	if waiting := Stuck(pod); waiting != nil {
		failure := failed(waiting.Reason, waiting.Message)
		failure.unbound = waiting.Reason == "ErrImageNeverPull"
		return failure
	}
	for i, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && (ended.ExitCode != 0 || i < len(pod.Spec.Containers)) {
			return failed(fmt.Sprintf("%s ended with status %d: %s", status.Name, ended.ExitCode, ended.Reason),
				ended.Message)
		}
	}
	if pod.Status.Phase == core.PodFailed {
		return failed(pod.Status.Reason, pod.Status.Message)
	}
	return nil
}

// whyNoSandbox returns the runtime's failure from the Pod's events. Its status never has it: the kubelet keeps trying.
func (s *sandbox) whyNoSandbox(ctx context.Context, pod *core.Pod) (failure error) {
	const enoughTries = 3
	events := kubeapi.Resource{Version: "v1", Plural: "events", Namespace: pod.Namespace}
	query := url.Values{"fieldSelector": {"reason=FailedCreatePodSandBox,involvedObject.uid=" + string(pod.UID)}}
	var tries int32
	_, err := kubeapi.List(ctx, s.launcher.client, events, query, func(event *core.Event) {
		tries += max(event.Count, 1)
		if tries >= enoughTries || strings.Contains(event.Message, "no runtime for") {
			failure = verdict.HostCannot("the node makes no sandbox for the Pod: "+s.clean(pod, event.Message),
				"install gVisor and its shim there, under the RuntimeClass's handler, or keep the Pod off that node")
		}
	})
	return errors.Join(err, failure)
}
