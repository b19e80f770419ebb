package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/survey"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/wrapper"
	"github.com/sandvet/sandvet/internal/verdict"
)

func surveyCommand(shared *sharedFlags) *cobra.Command {
	var options survey.Options
	var here bool
	var wrappers []string
	command := &cobra.Command{
		Use:   "survey",
		Short: "Show which mechanisms a wrapper can use inside a sandbox, side by side",
		Long: `Show which mechanisms a wrapper can use inside a sandbox, side by side.
It informs, and exits 0 whatever the verdicts. With --wrapper, it exits 1 if that denies nothing under a runtime.
With a profile it uses the class's own spec and image, and otherwise the default class on an empty root.`,
		Example: "  sandvet survey --here\n  sudo sandvet survey --runtime runc --runtime runsc --runtime 'runsc " +
			"--landlock=enabled' --as-admin\n  sandvet survey --here --wrapper 'bwrap --ro-bind / / --unshare-all --'",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			write, err := mechanism.Printer(shared.format)
			if err != nil {
				return err
			}
			if options.Wrapper, err = wrapper.FromFlags(wrappers, options.AllowWrite); err != nil {
				return err
			}
			var subjects []verdict.Subject
			switch {
			case here && (options.AsAdmin || len(options.Runtimes) > 0):
				return verdict.BadUsage("--here starts no runtime, and has only the rights of this shell",
					"leave out --runtime and --as-admin")
			case here:
				subjects, err = mechanism.Here(command.Context(),
					wrapper.Survey(command.Context(), options.Wrapper, options.AllowWrite))
			default:
				options.Profile, options.Class, options.State = shared.profileIfAny(command), shared.class, shared.state
				subjects, err = survey.Run(command.Context(), options)
			}
			if err != nil {
				return err
			}
			return cmp.Or(write(os.Stdout, subjects), wrapper.RequireDenial(subjects))
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&options.Runtimes, "runtime", nil,
		"a runtime to survey, as `'PATH FLAGS'` (default: the class's)")
	flags.BoolVar(&options.AsAdmin, "as-admin", false,
		"repeat each as root with the capabilities that the mechanisms need")
	flags.StringArrayVar(&wrappers, "wrapper", nil,
		"also try a wrapper of your own, given as the `'COMMAND'` that goes before a tool's")
	flags.StringArrayVar(&options.AllowWrite, "allow-write", nil,
		"a `folder` that the wrapper is meant to leave writable")
	flags.BoolVar(&here, "here", false, "survey the sandbox that this command is in; needs no root, profile or image")
	return command
}
