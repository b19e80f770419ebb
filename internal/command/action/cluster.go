package action

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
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

// clusterFlags finds a bad kubeconfig before anything is built, and hands a good one to the suite. That runs in its own
// folder, so each path is made absolute.
func (s *step) clusterFlags() ([]string, error) {
	if s.Cluster == (project.Cluster{}) && s.Nodes == (kubernetes.Nodes{}) && !s.usesNodes() {
		return nil, nil
	}
	// Where a Pod chose the engine, the report says what is missing first: that may be `cluster init`.
	switch client, err := kubeapi.New(s.Cluster.Options); {
	case err != nil && (!s.Live || s.Engine != "" || verdict.ExitOf(err) != verdict.ExitHostCannot):
		return nil, err
	case err == nil && s.usesNodes() && s.needsSudo() && client.RunsPlugin():
		return nil, verdict.BadUsage(
			"the profile has targets for both this runner and a cluster, and root would run the kubeconfig's plugin",
			"give each engine a step of its own, with the input engine")
	}
	const variable = "KUBECONFIG"
	return []string{
		fmt.Sprint("-sandvet.cluster=", s.Cluster.Ask), "-sandvet.kubeconfig=" + absolute(s.Cluster.Kubeconfig),
		"-sandvet.kube-context=" + s.Cluster.Context, "-sandvet.namespace=" + s.Cluster.Namespace,
		"-sandvet.nodes=" + s.Nodes.Selector, fmt.Sprint("-sandvet.parallel=", s.Nodes.Parallel),
	}, os.Setenv(variable, absolute(filepath.SplitList(os.Getenv(variable))...))
}

func (s *step) usesNodes() bool { return s.Live && slices.Contains(s.engines, kubernetes.Name) }

// kubeconfigForRoot keeps root's own from being taken for this user's.
func (s *step) kubeconfigForRoot() string {
	if !s.usesNodes() {
		return ""
	}
	return cmp.Or(os.Getenv("KUBECONFIG"), filepath.Join(s.runner.Getenv("HOME"), ".kube", "config"))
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
