package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/audit"
	"github.com/sandvet/sandvet/internal/report"
)

func auditCommand(shared *sharedFlags) *cobra.Command {
	var options audit.Options
	command := &cobra.Command{
		Use:   "audit",
		Short: "Check what each running gVisor sandbox really has; changes nothing",
		Long: `Read from the host what each running gVisor sandbox really has, and check that against the 18 controls.
It finds them whether Docker, containerd, Podman or runsc itself started them, and changes nothing.
Any finite limit passes, unless --profile or --class names the class to stay within. With none running, it exits 2.`,
		Example: "  sudo sandvet audit\n  sudo sandvet audit --engine docker --class sandbox --format json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Class = shared.class
			if command.Flags().Changed("profile") {
				options.Profile = shared.profile
			}
			return shared.withReport(func() (*report.Report, error) { return audit.Run(command.Context(), options) })
		},
	}
	command.Flags().StringVar(&options.Engine, "engine", "",
		"docker also asks the daemon for images, and for containers that claim gVisor and are not on it")
	return command
}
