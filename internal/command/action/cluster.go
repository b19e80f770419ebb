package action

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/verdict"
)

func readCluster(runner *Runner, mode string) (cluster verify.Cluster, err error) {
	asked := strings.ToLower(runner.GetInput("cluster"))
	cluster.Kubeconfig, cluster.Context = runner.GetInput("kubeconfig"), runner.GetInput("kube-context")
	cluster.Namespace = runner.GetInput("namespace")
	cluster.Ask = asked == "true" || cluster != verify.Cluster{}
	switch {
	case !isTruth(asked):
		return cluster, verdict.BadUsage("the input cluster is neither true nor false",
			"write true, and name the cluster with kubeconfig or kube-context")
	case cluster.Ask && mode != "check":
		return cluster, verdict.BadUsage(
			fmt.Sprintf("cluster, kubeconfig, kube-context and namespace mean nothing to mode: %s", mode),
			"remove them, or use mode: check")
	}
	return cluster, nil
}

// clusterFlags finds a bad kubeconfig before anything is built, and hands a good one to the suite. That runs in its own
// folder, so each path is made absolute.
func (s *step) clusterFlags() ([]string, error) {
	if !s.Cluster.Ask {
		return nil, nil
	}
	if _, err := kubeapi.New(s.Cluster.Options); err != nil {
		return nil, err
	}
	const variable = "KUBECONFIG"
	return []string{
		"-sandvet.cluster", "-sandvet.kubeconfig=" + absolute(s.Cluster.Kubeconfig),
		"-sandvet.kube-context=" + s.Cluster.Context, "-sandvet.namespace=" + s.Cluster.Namespace,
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
