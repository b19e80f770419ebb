package kubernetes

import (
	"context"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Node is one that is to be visited. It keeps little, since there may be thousands.
type Node struct {
	Name, Kernel, platform string
	isReady                bool
	// Work has the index of each that is to be done there.
	Work []int
}

// Survey is which nodes there are.
type Survey struct {
	Nodes []Node
	// Unfit counts those that can take none of the Pods. LeftOut counts those that can, and that a selector left out.
	Unfit, LeftOut int
}

// Validate refuses settings that no run could have.
func (n Nodes) Validate() error {
	switch _, err := labels.Parse(n.Selector); {
	case err != nil:
		return verdict.BadUsage("--nodes is not a label selector",
			"write it as for `kubectl get nodes -l`, such as pool=sandbox")
	case n.Parallel < 0:
		return verdict.BadUsage("--parallel is below zero", "give the number of nodes to visit at once")
	case n.Timeout != 0 && n.Timeout < shortestTimeout:
		return verdict.BadUsage("--node-timeout is below "+shortestTimeout.String(), "give a length such as 15m")
	default:
		return nil
	}
}

// Survey takes the expected nodes from the API: each that the scheduler could give one of the Pods, now or once it has
// recovered.
func (e *Engine) Survey(ctx context.Context, work []Work) (survey Survey, err error) {
	sample, _ := labels.Parse(e.Nodes.Selector) // Validate has seen it
	_, err = kubeapi.List(ctx, e.client, kubeapi.Resource{Version: "v1", Plural: "nodes"}, nil, func(node *core.Node) {
		found, leftOut := nodeOf(node), false
		for i, each := range work {
			switch {
			case !canTake(node, each.placed):
			case sample.Matches(labels.Set(node.Labels)):
				found.Work = append(found.Work, i)
			default:
				leftOut = true
			}
		}
		if found.Work != nil {
			survey.Nodes = append(survey.Nodes, found)
		}
		if leftOut {
			survey.LeftOut++
		} else if found.Work == nil {
			survey.Unfit++
		}
	})
	return survey, err
}

func nodeOf(node *core.Node) Node {
	info := node.Status.NodeInfo
	return Node{
		Name: node.Name, Kernel: info.KernelVersion, platform: info.OperatingSystem + "/" + info.Architecture,
		isReady: slices.ContainsFunc(node.Status.Conditions, func(condition core.NodeCondition) bool {
			return condition.Type == core.NodeReady && condition.Status == core.ConditionTrue
		}),
	}
}

// canTake says yes when in doubt: a node that is left out can never fail the run.
func canTake(node *core.Node, pod *core.Pod) bool {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName == node.Name
	}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	_, isKeptOff := corev1.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations,
		func(taint *core.Taint) bool {
			return taint.Effect != core.TaintEffectPreferNoSchedule &&
				!isPassing(taint.Key)
		},
		true)
	return (matches || err != nil) && !isKeptOff
}

// isPassing matches the taints that stand for a node's state, and not for its purpose: Kubernetes' own, and those that
// an autoscaler or a plugin sets for a while.
func isPassing(key string) bool {
	return slices.ContainsFunc([]string{
		"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
		"readiness.k8s.io/",
	}, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) || strings.HasSuffix(key, "/agent-not-ready")
}
