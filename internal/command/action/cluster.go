package action

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/verdict"
)

func readCluster(runner *Runner, mode string, mayUseNodes bool) (cluster project.Cluster, err error) {
	asked := strings.ToLower(runner.GetInput("cluster"))
	cluster.Kubeconfig, cluster.Context = runner.GetInput("kubeconfig"), runner.GetInput("kube-context")
	cluster.Namespace = runner.GetInput("namespace")
	cluster.Ask = asked == "true" || cluster != project.Cluster{} && !mayUseNodes
	switch {
	case !isTruth(asked):
		return cluster, verdict.BadUsage("the input cluster is neither true nor false",
			"write true, and name the cluster with kubeconfig or kube-context")
	case cluster.Ask && mode != "check":
		return cluster, verdict.BadUsage(
			fmt.Sprintf("cluster, kubeconfig, kube-context and namespace mean nothing to mode: %s", mode),
			"remove them, or use mode: check; all but cluster also go with mode: verify, for a Pod")
	}
	return cluster, nil
}

func readNodes(runner *Runner, mayUseNodes bool) (nodes kubernetes.Nodes, err error) {
	nodes.Selector = runner.GetInput("nodes")
	if nodes.Parallel, err = strconv.Atoi(cmp.Or(runner.GetInput("parallel"), "0")); err != nil {
		return nodes, verdict.BadUsage("the input parallel is not a whole number",
			"give the number of nodes to verify at once")
	} else if !mayUseNodes && nodes != (kubernetes.Nodes{}) {
		return nodes, verdict.BadUsage("nodes and parallel are for mode: verify, on a cluster", "remove them")
	}
	return nodes, nodes.Validate()
}
