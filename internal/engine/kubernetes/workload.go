package kubernetes

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/dryrun"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Workload is a Pod that passes every control that it has a field for, and that its cluster accepts.
type Workload struct {
	Plan pods.Plan
	// placed is the Pod as its cluster has it, with all that decides where it may go.
	placed   *core.Pod
	accepted *dryrun.Accepted
	byPids   map[int64]verdict.Subject
}

// Workload returns nil for a candidate's that is not to be launched.
func (e *Engine) Workload(of *format.Workload) *Workload { return e.workloads[of] }

// Controls returns the Pod's on a node with this ceiling for processes, which only the node can tell.
func (w *Workload) Controls(pids int64) (controls []verdict.Control, waivers []verdict.Waiver) {
	if _, judged := w.byPids[pids]; !judged {
		w.byPids[pids] = w.accepted.WithPids(pids)
	}
	return w.byPids[pids].Controls, w.byPids[pids].Waivers
}

// Launchers returns a candidate for each of the class's Pods, or else one for the Pod that `render` prints.
func (e *Engine) Launchers(ctx context.Context, class *engine.Class) (candidates []engine.Candidate, err error) {
	placements, err := Placements(class.Policy, class.Targets)
	if err != nil {
		return nil, err
	}
	for _, placement := range placements {
		for _, pod := range placement.Pods {
			candidate := engine.Candidate{Workload: pod.Workload, Subject: pod.Workload.Subject(class.Policy)}
			target.Waive(&candidate.Subject, pod.Waivers, class.Began)
			if class.MayLaunch() {
				err = candidate.KeepHostProblem(e.setUp(ctx, &candidate, placement, pod, class.Began))
			}
			if err != nil {
				return nil, err
			}
			candidates = append(candidates, withClass(candidate, class.Subject))
		}
	}
	return candidates, nil
}

// Placements returns where a class's Pods go, with no namespace settled yet.
func Placements(class *spec.Class, targets []*target.Target) ([]*target.Placement, error) {
	found, err := target.PodsOf(class, targets, nil)
	if found == nil && err == nil && !slices.ContainsFunc(targets, func(t *target.Target) bool {
		return verdict.AnyProblem(t.Inputs)
	}) {
		found, err = target.PodsOf(class, nil, nil)
	}
	if err != nil {
		return nil, err
	}
	return target.Place(class, found)
}

func withClass(candidate engine.Candidate, class verdict.Subject) engine.Candidate {
	subject := &candidate.Subject
	subject.Mutations, subject.Warnings = class.Mutations, slices.Concat(subject.Warnings, class.Warnings)
	subject.Notes = slices.Concat(subject.Notes, class.Notes)
	if class.HostProblem != nil {
		subject.HostProblem = class.HostProblem
	}
	if subject.File == target.Rendered {
		subject.Notes = append(subject.Notes, "Your own Pod was not tested: this is the class as `sandvet render --as "+
			"kubernetes` gives it. To test yours, and to waive what Kubernetes cannot do, "+
			"name its file under `targets`.")
	}
	return candidate
}

// setUp judges the Pod again as its cluster returns it, and plans its launch if it still passes.
func (e *Engine) setUp(ctx context.Context, candidate *engine.Candidate, placement *target.Placement, pod target.Pod,
	now time.Time,
) error {
	if err := placement.Settle(e.Namespace, e.client.Namespace); err != nil {
		return err
	} else if placement.Namespace == e.Pins.Namespace {
		return ErrOwnNamespace(placement.Namespace)
	}
	accepted, err := dryrun.Accept(ctx, dryrun.Request{Client: e.client, Placement: placement, Pod: pod, Now: now})
	if err != nil {
		return err
	}
	candidate.Subject = accepted.Subject
	if candidate.Subject.ClusterProblem != nil || !candidate.PassesStatically() {
		return nil
	}
	made := &Workload{accepted: accepted, placed: &core.Pod{}, byPids: map[int64]verdict.Subject{}}
	plan := &made.Plan
	plan.Class, plan.Pod = placement.Class, &core.Pod{}
	sent := kubernetes.SourceOf(pod.Workload).Manifest(placement.Namespace)
	if err := decodeAll(map[*core.Pod][]byte{plan.Pod: sent, made.placed: accepted.Returned}); err != nil {
		return err
	}
	plan.DropWaived(&candidate.Subject, made.placed.Spec.Overhead)
	if len(plan.Pod.Spec.Containers) > 1 {
		candidate.Subject.Notes = append(candidate.Subject.Notes, "The probes ran in the container "+
			plan.Pod.Spec.Containers[0].Name+". The others were read from the node, and not probed.")
	}
	if err := e.complete(ctx, made); err != nil {
		return err
	}
	e.workloads[pod.Workload] = made
	return nil
}

// ErrOwnNamespace is for Pods of the user's that would share sandvet's.
func ErrOwnNamespace(name string) error {
	return verdict.BadUsage("the namespace "+name+" is sandvet's own, where baselines run with no restriction",
		"put the class's Pods in another, or give `sandvet cluster init` another --agent-namespace")
}

func decodeAll(texts map[*core.Pod][]byte) error {
	for pod, text := range texts {
		if err := json.Unmarshal(text, pod); err != nil {
			return verdict.BadUsage("the Pod has a value of the wrong type", "make `kubectl create` take it first")
		}
	}
	return nil
}

// complete asks the cluster what it makes of the Pod that the probes will get, and the registry what its image sets.
func (e *Engine) complete(ctx context.Context, made *Workload) (err error) {
	plan := &made.Plan
	plan.Pod.Labels = labels.Merge(plan.Pod.Labels, pods.Labels("dry-run", 0)) // as each probe's will have
	plan.Returned, err = kubeapi.Create(ctx, e.client, kubeapi.Pods(plan.Pod.Namespace), plan.Pod, kubeapi.DryRun,
		pods.Private(plan.Pod)...)
	if err != nil {
		return verdict.HostCannot("the cluster refuses the Pod without what is waived: "+verdict.FindingOf(err).Message,
			"let it run with the class's own settings too")
	}
	if plan.Returned.Spec.RuntimeClassName == nil {
		return verdict.HostCannot("the cluster takes the RuntimeClass off the probes' Pods",
			"have the webhook that does so treat Pods with the label "+pods.RunLabel+" like any other")
	}
	plan.Returned.ManagedFields = nil
	returned, _ := json.Marshal(plan.Returned) // plain data
	base, judged := made.accepted.Read(returned)
	// A Pod keeps its labels, and its termination log.
	isNotKept := func(f verdict.Finding) bool { return f.Rule != control.MountsTerminationLog.Name() }
	for _, outcome := range judged.Controls {
		i := slices.IndexFunc(outcome.Findings, isNotKept)
		if i >= 0 && pods.HasReplacement(outcome.ID) && outcome.ID != "network" {
			return verdict.HostCannot("the cluster gives back what is waived, and no probe may have that: "+
				outcome.Findings[i].Message,
				"have the webhook that adds it pass over Pods with the label "+pods.RunLabel)
		}
	}
	// The budgets are for our own probes, and the ceiling is the most that a node may give.
	base.Runtime = spec.Runtime{Path: *plan.Returned.Spec.RuntimeClassName}
	base.Supervision = plan.Class.Limits.Supervision
	base.SetQuota(*base.Resources().CPU.Quota)
	base.SetHostPids(plan.Class.Limits.HostPids)
	plan.Spec = base
	plan.Variables, err = e.Variables(ctx, base.Image)
	return err
}
