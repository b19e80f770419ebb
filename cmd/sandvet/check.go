package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

func checkCommand(shared *sharedFlags) *cobra.Command {
	var options check.Options
	command := &cobra.Command{
		Use:   "check [FILE|DIR|-]...",
		Short: "Check launch specs, or the profile; needs no root or runtime",
		Long: `Check OCI configs, docker run lines, docker inspect output, Compose files and Kubernetes manifests
against the 18 controls. Any finite limit passes, unless --profile or --class names the class to stay within.
In a folder it finds whatever starts a container, and what it cannot read is not-shown.
With no file, it runs the controls and mutations on the profile's classes, and checks their targets.

With --cluster, each Pod and over a hundred hostile edits of it are also sent to a Kubernetes API server, as dry runs.
Nothing is started or stored. The Pod must be accepted, and each edit refused.`,
		Example: "  sandvet check . --render --exclude 'examples/**'\n" +
			"  sandvet check compose.yaml --context /etc/docker/daemon.json\n  helm template . " +
			"| sandvet check -\n  sandvet check\n  sandvet check --cluster --namespace agents",
		RunE: func(command *cobra.Command, files []string) error {
			if err := options.Cluster.Validate("--cluster"); err != nil {
				return err
			} else if len(files) == 0 && options.Search.IsSet() {
				return verdict.BadUsage("--all, --exclude, --render and --workload are for files, and none was named",
					"name one, as in `sandvet check .`")
			}
			return shared.withReport(func() (*report.Report, error) {
				options.Class = shared.class
				if len(files) == 0 || command.Flags().Changed("profile") {
					options.Profile = shared.profile
				}
				if len(files) == 0 {
					return check.Profile(command.Context(), options)
				}
				return check.Files(command.Context(), files, command.InOrStdin(), options)
			})
		},
	}
	command.Flags().StringSliceVar(&options.Only, "only", nil, "only the controls and mutations with these `IDs`")
	addSearchFlags(command.Flags(), &options)
	command.Flags().BoolVar(&options.Search.All, "all", false,
		"in a folder, also give the findings of workloads that do not ask for gVisor")
	command.Flags().BoolVar(&options.Search.Render, "render", false,
		"run helm and kustomize on the charts and overlays that are found, never as root")
	command.Flags().BoolVar(&options.Cluster.Ask, "cluster", false, "prove that the cluster refuses hostile Pods")
	addClusterFlags(command.Flags(), &options.Cluster, "--cluster")
	return command
}

func addSearchFlags(flags *pflag.FlagSet, options *check.Options) {
	flags.StringArrayVar(&options.Context, "context", nil,
		"a `file` that describes the engine or cluster: daemon.json, a RuntimeClass, runsc.toml, ...")
	flags.StringArrayVar(&options.Search.Workloads, "workload", nil, "only the workloads with this `name`")
	flags.StringArrayVar(&options.Search.Exclude, "exclude", nil,
		"leave out the files and folders that match this `glob`")
}
