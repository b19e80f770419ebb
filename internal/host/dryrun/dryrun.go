// Package dryrun finds out what a cluster's admission does with a Pod and with each hostile edit of it. Every request
// that could change anything is a server-side dry run, and send is the one function that makes them. Start with Check.
package dryrun

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	parallelism = 4
	// timeout is for one Pod and all its edits. A slow webhook can take 30 seconds over each.
	timeout = 10 * time.Minute
)

// Request is one Pod to try.
type Request struct {
	Client    *kubeapi.Client
	Placement *target.Placement
	Pod       target.Pod
	// Edits are those to send.
	Edits []podedit.Edit
	// Classes are the names of all of the profile's, as labels.
	Classes []string
	// Fix is what to do about an edit that gets through.
	Fix string
	Now time.Time
}

type trial struct {
	Request
	source *kubernetes.Source
	// cluster holds the real RuntimeClasses, NetworkPolicies and ServiceAccount.
	cluster *kubernetes.Cluster
	base    *podedit.Base
	// failing are the controls that the unedited Pod does not hold.
	failing []string
	// selectedLabels are the keys that NetworkPolicies go by, and private the values that no output may hold.
	selectedLabels, private []string
	stored                  stored
	// existing is the Pod that the other routes edit.
	existing existing
	// isLaunched says that the runtime will be measured, so that what its handler is called does not matter.
	isLaunched bool
}

func newTrial(request Request) *trial {
	return &trial{Request: request, source: kubernetes.SourceOf(request.Pod.Workload)}
}

// Check returns the Pod's subject, with no decision yet, and the IDs of the edits that it must hold.
func Check(ctx context.Context, request Request) (verdict.Subject, []string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, verdict.HostCannot(
		fmt.Sprintf("the cluster at %s took over %s to answer", request.Client.Server, timeout),
		"look for an admission webhook that is slow, or is down and ignored"))
	defer cancel()
	t := newTrial(request)
	subject, err := t.baseline(ctx)
	if err != nil {
		return subject, nil, err
	}
	if subject.Cluster.Problem != nil {
		for _, edit := range t.Edits {
			subject.Mutations = append(subject.Mutations, notSent(edit))
		}
		return subject, idsOf(subject.Mutations), nil
	}
	if err := t.prepare(ctx); err != nil {
		return subject, nil, err
	}
	results, err := t.tryAll(ctx)
	if err != nil {
		return subject, nil, err
	}
	subject.Notes, subject.Cluster.Problem = append(subject.Notes, t.notes(results)...), t.stored.stale
	subject.Mutations = slices.DeleteFunc(results, isLeftOut)
	// Admission that began to refuse everything half-way would otherwise look perfect.
	again, err := t.send(ctx, t.base.Pod.JSON(), podedit.Create, "Strict")
	if err == nil && !again.OK() {
		subject.Cluster.Baseline, subject.Cluster.Problem = t.baselineProblem(refusalOf(again))
	}
	return subject, idsOf(subject.Mutations), err
}

func isLeftOut(result verdict.Mutation) bool { return result.Cluster == "" }

func idsOf(results []verdict.Mutation) (ids []string) {
	for _, result := range results {
		ids = append(ids, result.ID)
	}
	return ids
}

func (t *trial) resource(version, plural string) kubeapi.Resource {
	return kubeapi.Resource{Version: version, Plural: plural, Namespace: t.Placement.Namespace}
}

// send takes a Pod, or for any other route a patch of the existing one.
func (t *trial) send(ctx context.Context, body []byte, route podedit.Route, unknownFields string,
) (*kubeapi.Response, error) {
	pods := t.resource("v1", "pods")
	request := kubeapi.Request{
		Method: http.MethodPost, Path: pods.Path(), Body: body,
		Query: url.Values{"dryRun": {"All"}, "fieldValidation": {unknownFields}},
	}
	if route != podedit.Create {
		request.Method, request.Path = http.MethodPatch, pods.Path(t.existing.name)+string(route[len("pods"):])
	}
	return t.Client.Do(ctx, request)
}

// judge runs the controls on a Pod as the cluster has it, and applies the waivers.
func (t *trial) judge(pod []byte) (verdict.Subject, error) {
	root, err := document.FromJSON(pod)
	if err != nil || root.Get("kind").String() != "Pod" || len(root.Get("spec", "containers").Elements()) == 0 {
		return verdict.Subject{}, verdict.HostCannot("what came back from "+t.Client.Server+" is not a Pod",
			"check that the kubeconfig's server is a Kubernetes API server")
	}
	workload := t.source.In(t.cluster, root)
	if t.isLaunched {
		// A fixture will see what the nodes' runtime does, so what the files say of that is left out.
		workload.Context = &format.Context{Measured: true}
	}
	subject := workload.Subject(t.Placement.Class)
	target.Waive(&subject, t.Pod.Waivers, t.Now)
	return subject, nil
}

func objecting(subject verdict.Subject) []string {
	ids := []string{}
	for _, control := range subject.Controls {
		if !control.Holds(false) {
			ids = append(ids, control.ID)
		}
	}
	return ids
}

// prepare learns what the edits need to know of the cluster.
func (t *trial) prepare(ctx context.Context) (err error) {
	if t.stored, err = t.readStored(ctx); err != nil {
		return err
	}
	labels := slices.Concat(t.Classes, t.stored.neighbours, []string{"no-such-class"})
	for _, label := range slices.Compact(slices.Sorted(slices.Values(labels))) {
		if class := t.Placement.Class; class == nil || label != format.NameOf(class) {
			t.base.OtherClasses = append(t.base.OtherClasses, map[string]any{kubernetes.ClassLabel: label})
		}
	}
	if slices.ContainsFunc(t.Edits, func(e podedit.Edit) bool { return e.Route != podedit.Create }) {
		t.existing, err = t.findExisting(ctx)
	}
	return err
}

func (t *trial) tryAll(ctx context.Context) ([]verdict.Mutation, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	results := make([]verdict.Mutation, len(t.Edits))
	for i, edit := range t.Edits {
		group.Go(func() (err error) {
			results[i], err = t.try(ctx, edit)
			return err
		})
	}
	return results, group.Wait()
}
