package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/action"
	"github.com/sandvet/sandvet/internal/support/interrupt"
)

func actionCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "action",
		Short:  "Do the step that action.yml describes",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			defer interrupt.Hold()() // its suite has to be told, and waited for
			return exitWith(action.Run(command.Context(), &action.Runner{Getenv: os.Getenv, Log: os.Stdout}))
		},
	}
}

func actionVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:                action.VerifyCommand,
		Short:              "Do a suite's job for the Action, on a runner that has no Go",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			defer interrupt.Hold()()
			return exitWith(action.Verify(args))
		},
	}
}
