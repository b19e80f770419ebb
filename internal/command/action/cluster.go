package action

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

func readCluster(runner *Runner, mode string, onNodes bool) (cluster verify.Cluster, err error) {
	asked := strings.ToLower(runner.GetInput("cluster"))
	cluster.Kubeconfig, cluster.Context = runner.GetInput("kubeconfig"), runner.GetInput("kube-context")
	cluster.Namespace = runner.GetInput("namespace")
	cluster.Ask = asked == "true" || cluster != verify.Cluster{} && !onNodes
	switch {
	case !isTruth(asked):
		return cluster, verdict.BadUsage("the input cluster is neither true nor false",
			"write true, and name the cluster with kubeconfig or kube-context")
	case cluster.Ask && mode != "check":
		return cluster, verdict.BadUsage(
			fmt.Sprintf("cluster, kubeconfig, kube-context and namespace mean nothing to mode: %s", mode),
			"remove them, or use mode: check; all but cluster also go with engine: kubernetes")
	}
	return cluster, nil
}

func readNodes(runner *Runner, onNodes bool) (nodes kubernetes.Nodes, err error) {
	nodes.Selector = runner.GetInput("nodes")
	if nodes.Parallel, err = strconv.Atoi(cmp.Or(runner.GetInput("parallel"), "0")); err != nil {
		return nodes, verdict.BadUsage("the input parallel is not a whole number",
			"give the number of nodes to verify at once")
	} else if !onNodes && nodes != (kubernetes.Nodes{}) {
		return nodes, verdict.BadUsage("nodes and parallel are for mode: verify with engine: kubernetes", "remove them")
	}
	return nodes, nodes.Validate()
}

// clusterFlags finds a bad kubeconfig before anything is built, and hands a good one to the suite. That runs in its own
// folder, so each path is made absolute.
func (s *step) clusterFlags() ([]string, error) {
	if !s.Cluster.Ask && !s.onNodes {
		return nil, nil
	}
	if _, err := kubeapi.New(s.Cluster.Options); err != nil {
		return nil, err
	}
	const variable = "KUBECONFIG"
	return []string{
		fmt.Sprint("-sandvet.cluster=", s.Cluster.Ask), "-sandvet.kubeconfig=" + absolute(s.Cluster.Kubeconfig),
		"-sandvet.kube-context=" + s.Cluster.Context, "-sandvet.namespace=" + s.Cluster.Namespace,
		"-sandvet.nodes=" + s.Nodes.Selector, fmt.Sprint("-sandvet.parallel=", s.Nodes.Parallel),
	}, os.Setenv(variable, absolute(filepath.SplitList(os.Getenv(variable))...))
}

// absolute returns a list of paths as a variable has it.
func absolute(paths ...string) string {
	for i, path := range paths {
		if path != "" {
			paths[i], _ = filepath.Abs(path) // the profile has been read from the same folder
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}
