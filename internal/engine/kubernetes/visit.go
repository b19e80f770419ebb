package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	networking "k8s.io/api/networking/v1"

	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

const shortestTimeout = 10 * time.Second

func (e *Engine) site(node Node) pods.Site {
	return pods.Site{
		Node: node.Name, Platform: node.platform, Namespace: e.Pins.Namespace, Probe: e.Pins.Probe,
		Run: "sandvet-" + strings.ToLower(rand.Text()[:20]), Lifetime: cmp.Or(e.Nodes.Timeout, DefaultTimeout),
	}
}

// WhyNoAgent returns "" if an agent may run. It asks with a dry run of its Pod.
// A Job would be accepted, and then never get its Pod.
func (e *Engine) WhyNoAgent(ctx context.Context) (string, error) {
	job := e.agentJob(&Order{Site: e.site(Node{Name: "any"})})
	_, err := kubeapi.Create(ctx, e.client, kubeapi.Pods(job.Namespace), podOf(job), kubeapi.DryRun)
	refusal, refused := errors.AsType[*kubeapi.Refusal](err)
	switch {
	case !refused:
		return "", err
	case kubeapi.IsNotFound(err) || strings.Contains(refusal.Message, "error looking up service account"):
		return "", verdict.HostCannot("the cluster is not set up for the agent: "+refusal.Message, FixApply)
	default:
		return "the cluster does not let the agent run: " + refusal.Message, nil
	}
}

// RequireOpenListener keeps a policy in sandvet's namespace from stopping what the user's own should have stopped. The
// baseline would not notice one that lets only its own namespace in.
func (e *Engine) RequireOpenListener(ctx context.Context) error {
	policies := kubeapi.Resource{Version: "networking.k8s.io/v1", Plural: "networkpolicies",
		Namespace: e.Pins.Namespace}
	hasAny, isOpen := false, false
	_, err := kubeapi.List(ctx, e.client, policies, nil, func(policy *networking.NetworkPolicy) {
		hasAny, isOpen = true, isOpen || reflect.DeepEqual(policy.Spec, OpenPolicy)
	})
	if err == nil && hasAny && !isOpen {
		return verdict.HostCannot("a NetworkPolicy in "+e.Pins.Namespace+" may shield the listener of connect-out, "+
			"which would then hear nothing whatever a node enforces", FixApply)
	}
	return err
}

// OpenPolicy lets any Pod reach those of its namespace, whatever other NetworkPolicies say.
var OpenPolicy = networking.NetworkPolicySpec{
	PolicyTypes: []networking.PolicyType{networking.PolicyTypeIngress},
	Ingress:     []networking.NetworkPolicyIngressRule{{}},
}

// FixApply is for a cluster that lacks what `cluster init` prints.
const FixApply = "apply what `sandvet cluster init` prints"

func failure(problem, fix string) error {
	return &verdict.Error{Exit: verdict.ExitFailed, Problem: problem, Fix: fix}
}

// Visit has follow carry out one node's part of an order, which has all the work and no Site. It returns a result for
// each piece of the node's work, or an error.
func (e *Engine) Visit(ctx context.Context, node Node, whole Order,
	follow func(context.Context, Order) (*Answer, error),
) (*Answer, error) {
	if !node.isReady {
		return nil, failure("the node is not ready", "repair it, or take it out of the cluster")
	}
	order := Order{Version: Version(), Site: e.site(node), Only: whole.Only, Full: whole.Full}
	for _, i := range node.Work {
		order.Work = append(order.Work, whole.Work[i])
	}
	answer, err := follow(ctx, order)
	switch {
	case err != nil:
		return nil, err
	case answer.Problem != nil:
		return nil, failure(answer.Problem.Message, answer.Problem.Fix)
	case answer.Run != order.Site.Run || len(answer.Results) != len(order.Work):
		return nil, failure("the agent's answer is not to the order that it was given", FixVersion)
	default:
		return answer, nil
	}
}

// namespaces lists those in which an order makes anything.
func (o *Order) namespaces() []string {
	names := []string{o.Site.Namespace}
	for _, work := range o.Work {
		names = append(names, work.Plan.Pod.Namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
