package kubernetes

import (
	"slices"
	"strings"

	rbac "k8s.io/api/rbac/v1"
)

// The ServiceAccounts, in sandvet's own namespace. The second is for whoever runs `verify`.
const (
	AgentAccount    = "sandvet-agent"
	VerifierAccount = "sandvet-verify"
)

// Rights are one account's.
type Rights struct {
	// Own are those in sandvet's namespace, and Users those in each that a class's Pods go to.
	Cluster, Own, Users []rbac.PolicyRule
}

func rule(group, resources, verbs string) rbac.PolicyRule {
	return rbac.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources),
		Verbs: strings.Fields(verbs)}
}

// launching is what it takes to run probes in a namespace. A WebSocket needs get, and from Kubernetes 1.35 create too.
var launching = []rbac.PolicyRule{
	rule("", "pods", "create list watch delete"), rule("", "pods/attach pods/exec", "get create"),
	rule("", "configmaps", "create list delete"), rule("batch", "jobs", "create list delete"),
	rule("", "events", "list"),
}

var listingPolicies = rule("networking.k8s.io", "networkpolicies", "list")

// askingOfOthers lets `doctor` find what the agent lacks.
var askingOfOthers = rule("authorization.k8s.io", "localsubjectaccessreviews", "create")

// RightsOf has every account's. The verifier launches probes itself where no agent may run.
var RightsOf = map[string]Rights{
	AgentAccount: {Own: launching, Users: launching},
	VerifierAccount: {
		Cluster: []rbac.PolicyRule{rule("", "nodes", "list"), rule("node.k8s.io", "runtimeclasses", "list")},
		Own:     append(slices.Clone(launching), rule("", "pods/log", "get"), listingPolicies, askingOfOthers),
		Users: append(slices.Clone(launching), rule("", "serviceaccounts", "list"),
			listingPolicies, askingOfOthers),
	},
}
