package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verify"
)

func checkCommand(shared *sharedFlags) *cobra.Command {
	var options verify.Options
	command := &cobra.Command{
		Use:   "check [FILE|-]...",
		Short: "Run the controls and mutations; needs no root, runtime or network",
		Long: `Run the controls and mutations on the profile, or on the given profiles and launch specs.
A launch spec passes with any finite limit, unless --profile or --class names the class that it must stay within.`,
		Example: "  sandvet check\n  sandvet render | sandvet check -",
		RunE: func(command *cobra.Command, files []string) error {
			return shared.withReport(func() (*report.Report, error) {
				if options.Class = shared.class; len(files) == 0 || command.Flags().Changed("profile") {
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
	return command
}
