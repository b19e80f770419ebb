package cluster

import (
	"bytes"

	rbac "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
)

var accounts = []string{kubernetes.AgentAccount, kubernetes.VerifierAccount}

type object map[string]any

func newObject(version, kind, namespace, name string) object {
	metadata := object{"name": name, "labels": object{"app.kubernetes.io/managed-by": "sandvet"}}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	return object{"apiVersion": version, "kind": kind, "metadata": metadata}
}

// objects returns sandvet's namespace, its two accounts, and their rights.
func objects(own string, users []string) ([]byte, error) {
	namespace := newObject("v1", "Namespace", "", own)
	// The agent shares its node's processes, and a baseline lacks a restriction on purpose.
	namespace["metadata"].(object)["labels"].(object)["pod-security.kubernetes.io/enforce"] = "privileged"
	open := newObject("networking.k8s.io/v1", "NetworkPolicy", own, "sandvet-listener")
	open["spec"] = kubernetes.OpenPolicy
	all := []object{namespace, open}
	for _, account := range accounts {
		all = append(all, newObject("v1", "ServiceAccount", own, account))
		grant := func(kind, namespace string, rules []rbac.PolicyRule) {
			const version = rbac.GroupName + "/v1"
			// Two of sandvet's namespaces can share a cluster, and a namespace of the user's.
			name := account + "." + own
			role, binding := newObject(version, kind, namespace, name),
				newObject(version, kind+"Binding", namespace, name)
			role["rules"], binding["roleRef"] = rules, rbac.RoleRef{APIGroup: rbac.GroupName, Kind: kind, Name: name}
			binding["subjects"] = []rbac.Subject{{Kind: rbac.ServiceAccountKind, Name: account, Namespace: own}}
			if rules != nil {
				all = append(all, role, binding)
			}
		}
		rights := kubernetes.RightsOf[account]
		grant("ClusterRole", "", rights.Cluster)
		grant("Role", own, rights.Own)
		for _, each := range users {
			grant("Role", each, rights.Users)
		}
	}
	var documents [][]byte
	for _, each := range all {
		text, err := yaml.Marshal(each)
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	const header = "# Whoever may create Pods or Jobs in this namespace is root on every node.\n"
	return append([]byte(header), bytes.Join(documents, []byte("---\n"))...), nil
}
