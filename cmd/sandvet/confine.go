package main

import (
	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/guest/confine"
)

func confineCommand(shared *sharedFlags) *cobra.Command {
	var request confine.Request
	command := &cobra.Command{
		Use:   confine.Usage,
		Short: "Run one tool with narrower rights, each proven here first, or refuse",
		Long: `Run one tool with narrower rights.
Each denial is proven here first, and if one cannot be, the tool is not launched.
It needs no root and no profile. sandvet-guest does the same, as one static file to copy into an image.

Exit status: the tool's own; 125 for a refusal.`,
		Example: "  sandvet confine --deny write,network -- ruff check .\n  sandvet confine --deny write=landlock " +
			"--allow-write out -- make",
		RunE: func(command *cobra.Command, args []string) error {
			request.Command, request.Format = args, shared.format
			return exitWith(confine.Run(command.Context(), request))
		},
		DisableFlagsInUseLine: true,
	}
	command.SetFlagErrorFunc(func(*cobra.Command, error) error {
		return exitWith(confine.Refuse(shared.format, confine.ErrFlags))
	})
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&request.Deny, "deny", nil,
		"the `rights` to take away: write, network, devices; write=landlock insists on one mechanism")
	flags.StringArrayVar(&request.AllowWrite, "allow-write", nil, "a `folder` that stays writable")
	flags.StringArrayVar(&request.DenyRead, "deny-read", nil, "the `path` of a file or a folder to hide")
	return command
}
