package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/initialize"
	"github.com/sandvet/sandvet/internal/verdict"
)

func initCommand(shared *sharedFlags) *cobra.Command {
	var options initialize.Options
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a profile and workflows to start from",
		Long: `Write a profile, its JSON Schema for editors, and two workflows to start from. No file is ever replaced.
Each workload in the working folder that asks for gVisor becomes a class, with its file as the target.
--from takes them from one file, and --class then picks one. By itself, --class names one class with no target.
--hosted writes one workflow, which runs the live fixtures for each pull request on GitHub's own runners.`,
		Example: "  sandvet init --hosted\n  sandvet init --from deploy/compose.yaml --class sandbox",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			} else if command.Flags().Changed("release") && !options.Hosted {
				return verdict.BadUsage("--release is for --hosted", "add that, or set runtime.release in the profile")
			}
			options.Profile, options.Class = shared.profile, shared.class
			result, err := initialize.Write(options)
			if err != nil {
				return err
			}
			var rows [][]string
			for i, list := range [][]string{result.Found, result.Written, result.Kept, result.Next} {
				for _, item := range list {
					rows = append(rows, []string{[]string{"found", "wrote", "kept", "next"}[i], item})
				}
			}
			return shared.print(result, rows)
		},
	}
	command.Flags().StringVar(&options.From, "from", "",
		"take the image, user, limits and mounts from this launch spec `file`")
	command.Flags().BoolVar(&options.Hosted, "hosted", false,
		"verify pull requests on GitHub's own runners, which fetch gVisor")
	command.Flags().StringVar(&options.Release, "release", initialize.DefaultRelease,
		"with --hosted, the `name` of gVisor's release")
	return command
}
