package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verify"
)

func verifyCommand(shared *sharedFlags) *cobra.Command {
	options := verify.Options{Live: true}
	var quiet bool
	command := &cobra.Command{
		Use:     "verify",
		Short:   "Demonstrate every restriction on this host, and write a receipt if all hold",
		Example: "  sudo sandvet verify\n  sudo sandvet verify --only memory-hog,fork-bomb --format json\n  sudo sandvet verify --engine docker",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Profile, options.Class, options.State = shared.profile, shared.class, shared.state
			if !quiet {
				options.Progress = say
			}
			return shared.withReport(func() (*report.Report, error) { return verify.Run(command.Context(), options) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Engine, "engine", engine.Name, "what starts the sandboxes: oci, sandvet's own launcher, or docker, for the class's targets")
	flags.StringVar(&options.Image, "image", "", "verify this `reference` in place of the profile's image; writes no receipt")
	flags.StringSliceVar(&options.Only, "only", nil, "only the fixtures with these `IDs`, or of these controls; never admits")
	flags.BoolVar(&options.Full, "full", false, "test slow limits at their real values")
	flags.DurationVar(&options.Timeout, "timeout", 0, "the longest that resolving or pulling one image may take (default 1m and 30m)")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print no progress")
	return command
}
