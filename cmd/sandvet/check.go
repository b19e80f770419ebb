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
		Short: "Check launch specs, or the profile; needs no root, runtime or network",
		Long: `Check OCI configs, docker run lines, docker inspect output, Compose files and Kubernetes manifests
against the 18 controls. Any finite limit passes, unless --profile or --class names the class to stay within.
With no file, it runs the controls and mutations on the profile's classes, and checks their targets.`,
		Example: "  sandvet check compose.yaml --context /etc/docker/daemon.json\n  helm template . " +
			"| sandvet check -\n  sandvet check",
		RunE: func(command *cobra.Command, files []string) error {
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
	return command
}
