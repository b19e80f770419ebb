package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/lock"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/verdict"
)

func lockCommand(shared *sharedFlags) *cobra.Command {
	var options lock.Options
	command := &cobra.Command{
		Use:     "lock",
		Short:   "Pin each image and runtime in sandvet.lock",
		Example: "  sandvet lock\n  sandvet lock --check\n  sandvet lock --add-runtime report.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			}
			options.Profile, options.Class, options.Progress = shared.profile, shared.class, say
			result, unchecked := lock.Update(command.Context(), options)
			if result == nil {
				return unchecked
			}
			var rows [][]string
			for _, entry := range result.Entries {
				rows = append(rows, []string{string(entry.State), entry.Kind, entry.Name, entry.Detail})
			}
			switch err := shared.print(result, rows); {
			case err != nil:
				return err
			case result.Changed && !options.Check:
				say("wrote " + result.Path + "; review it, and commit it")
			case result.Changed && unchecked == nil:
				return &verdict.Error{
					Exit: verdict.ExitFailed, Problem: result.Path + " is out of date",
					Fix: "if the changes above are expected, run `sandvet lock`",
				}
			}
			return unchecked
		},
	}
	flags := command.Flags()
	flags.BoolVar(&options.Check, "check", false, "report drift, and write nothing")
	flags.StringArrayVar(&options.Reports, "add-runtime", nil,
		"only approve the build that this JSON `report` measured")
	flags.StringArrayVar(&options.Withdraw, "withdraw", nil, "only take back the approval of the build with this `ID`")
	flags.BoolVar(&options.Prune, "prune", false, "remove the entries that the profile no longer names")
	flags.StringVar(&options.Platform, "platform", image.HostPlatform, "a platform that each image must have")
	flags.DurationVar(&options.Timeout, "timeout", image.DefaultResolveTimeout,
		"the longest that resolving one image may take")
	addInsecureFlag(flags, &options.Insecure)
	return command
}
