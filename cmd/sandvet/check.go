package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/report"
)

func checkCommand(shared *sharedFlags) *cobra.Command {
	var options verify.Options
	command := &cobra.Command{
		Use:   "check [FILE|DIR|-]...",
		Short: "Check launch specs, or the profile; needs no root or runtime",
		Long: `Check OCI configs, docker run lines, docker inspect output, Compose files and Kubernetes manifests
against the 18 controls. Any finite limit passes, unless --profile or --class names the class to stay within.
With no file, it runs the controls and mutations on the profile's classes, and checks their targets.

With --cluster, each Pod and over a hundred hostile edits of it are also sent to a Kubernetes API server, as dry runs.
Nothing is started or stored. The Pod must be accepted, and each edit refused.`,
		Example: "  sandvet check compose.yaml --context /etc/docker/daemon.json\n  helm template . " +
			"| sandvet check -\n  sandvet check\n  sandvet check --cluster --namespace agents",
		RunE: func(command *cobra.Command, files []string) error {
			if err := options.Cluster.Validate("--cluster"); err != nil {
				return err
			}
			return shared.withReport(func() (*report.Report, error) {
				options.Class = shared.class
				if len(files) == 0 || command.Flags().Changed("profile") {
					options.Profile = shared.profile
				}
				if len(files) == 0 {
					return verify.Run(command.Context(), options)
				}
				return verify.Files(command.Context(), files, command.InOrStdin(), options)
			})
		},
	}
	command.Flags().StringSliceVar(&options.Only, "only", nil, "only the controls and mutations with these `IDs`")
	command.Flags().StringArrayVar(&options.Context, "context", nil,
		"a `file` that describes the engine or cluster: daemon.json, a RuntimeClass, runsc.toml, ...")
	command.Flags().BoolVar(&options.Cluster.Ask, "cluster", false, "prove that the cluster refuses hostile Pods")
	addClusterFlags(command.Flags(), &options.Cluster, "--cluster")
	return command
}
