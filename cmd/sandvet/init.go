package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/initialize"
)

func initCommand(shared *sharedFlags) *cobra.Command {
	var options initialize.Options
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a profile and workflows to start from",
		Long: `Write a profile, its JSON Schema for editors, and two workflows to start from. No file is ever replaced.
Each workload in the working folder that asks for gVisor becomes a class, with its file as the target.
--from takes them from one file, and --class then picks one. By itself, --class names one class with no target.`,
		Example: "  sandvet init\n  sandvet init --from deploy/compose.yaml --class sandbox",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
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
	return command
}
