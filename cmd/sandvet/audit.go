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
Any other container fails if its runtime claims to be gVisor, if it has a class's image, or if --workload names it.
Any finite limit passes, unless --profile or --class names the class to stay within. With none running, it exits 2.`,
		Example: "  sudo sandvet audit\n  sudo sandvet audit --class sandbox --workload 'agent-*' --format json",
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
		"docker asks only the daemon at DOCKER_HOST (default: each engine that is found on this host)")
	command.Flags().StringSliceVar(&options.Workloads, "workload", nil,
		"the `names` or globs of more containers, or services of Compose, that must be sandboxes")
	return command
}
