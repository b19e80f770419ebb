package dryrun

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

// baseline sends the unedited Pod, and judges the one that comes back. If none does, it judges the one that was sent.
func (t *trial) baseline(ctx context.Context) (subject verdict.Subject, err error) {
	namespace := t.Placement.Namespace
	sent := t.source.Manifest(namespace)
	// Without Strict a misspelt field is dropped, and the Pod accepted.
	response, err := t.send(ctx, sent, podedit.Create, "Strict")
	if err != nil {
		return subject, err
	}
	refused, returned := refusalOf(response), response.Body
	switch details := response.Status.Details; {
	case response.OK():
	case refused.cause == causeRight:
		missing := t.resource("v1", "pods").MissingRight("create")
		missing.Problem += ", or it does not exist" // RBAC answers first
		return subject, missing
	case response.Code == http.StatusNotFound && details != nil && details.Kind == "namespaces":
		return subject, verdict.BadUsage(fmt.Sprintf("the cluster at %s has no namespace %s", t.Client.Server,
			namespace),
			"create it, or name another with --namespace or `kubernetes.namespace`")
	default:
		returned = sent
	}
	if err := t.readCluster(ctx); err != nil {
		return subject, err
	}
	if subject, err = t.judge(returned); err != nil {
		return subject, err
	}
	t.failing, t.base = objecting(subject), t.baseOf(sent, returned)
	subject.Cluster = &verdict.Cluster{Server: t.Client.Server, Namespace: namespace, Baseline: verdict.Accepted}
	if !response.OK() {
		subject.Cluster.Baseline, subject.Cluster.Problem = t.baselineProblem(refused)
	}
	return subject, nil
}

func (t *trial) baselineProblem(refused refusal) (verdict.Admission, *verdict.Finding) {
	said := t.clean(refused.said)
	problem := &verdict.Finding{Rule: verdict.RuleBaseline, Position: t.Pod.Workload.Position}
	if refused.by == "" {
		problem.Message, problem.Fix = "the unedited Pod was not accepted, since "+refused.cause+": "+said,
			refused.fix()
		if refused.cause == causeSchema {
			problem.Fix = "correct the Pod"
		}
		return verdict.Undecided, problem
	}
	problem.Message = "the unedited Pod was refused by " + t.clean(refused.by) + ": " + said
	problem.Fix = "make the Pod and the cluster agree: where nothing is accepted, a refusal proves nothing"
	switch {
	case strings.HasPrefix(refused.by, policyKind+" sandvet-"):
		problem.Fix = "correct the Pod, or apply the policy again if the profile has changed. Classes that share " +
			"a namespace must each name it in `kubernetes.namespace`, and their Pods need the label sandvet-class"
	case strings.HasPrefix(refused.by, "RuntimeClass"):
		problem.Fix = "create that RuntimeClass with gVisor's handler, or name the one that the cluster has"
	}
	return verdict.Refused, problem
}

func (t *trial) clean(text string) string { return t.Client.Clean(text, t.private...) }

// readCluster takes the cluster's word over the files': a NetworkPolicy that was never applied closes nothing.
func (t *trial) readCluster(ctx context.Context) error {
	var lists []*document.Node
	for _, resource := range []kubeapi.Resource{
		{Version: "node.k8s.io/v1", Plural: "runtimeclasses"},
		t.resource("networking.k8s.io/v1", "networkpolicies"), t.resource("v1", "serviceaccounts"),
	} {
		list, err := t.Client.Get(ctx, resource, "", nil)
		if err != nil {
			return err
		}
		lists = append(lists, list)
	}
	t.cluster = t.source.Files.Live(t.Placement.Namespace, lists...)
	return nil
}

// baseOf takes Pods that judge has read.
func (t *trial) baseOf(sent, returned []byte) *podedit.Base {
	base := &podedit.Base{
		Class: t.Placement.Class, Swaps: t.cluster.Swaps(), Accounts: t.cluster.AccountsWithTokens(),
		OtherRuntimeClasses: t.cluster.OtherRuntimeClasses(t.source.RuntimeClass()),
	}
	base.Pod, _ = podedit.Decode(sent)
	base.Returned, _ = podedit.Decode(returned)
	t.private = slices.Concat(base.Pod.Private(), base.Returned.Private())
	for _, policy := range t.cluster.NetworkPolicies(t.Placement.Namespace) {
		for _, requirement := range policy.Selector {
			t.selectedLabels = append(t.selectedLabels, requirement.Key)
		}
		if policy.Selects(t.source) {
			base.Unselected = append(base.Unselected, policy.Escapes()...)
		} else if policy.Opens {
			base.OpenLabels = append(base.OpenLabels, policy.Labels())
		}
	}
	return base
}
