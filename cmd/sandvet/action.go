package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/action"
	"github.com/sandvet/sandvet/internal/command/suite"
	"github.com/sandvet/sandvet/internal/support/interrupt"
	"github.com/sandvet/sandvet/internal/verdict"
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

func suiteCommand() *cobra.Command {
	return &cobra.Command{
		Use:    suite.Command,
		Short:  "Answer a generated suite's requests, on standard input and output",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			defer interrupt.Hold()()
			err := suite.Main(command.Context(), os.Stdin, os.Stdout,
				func(cutShort context.Context) { endOnSignal(cutShort, suite.Command) })
			if command.Context().Err() == nil {
				return err
			}
			return exitWith(verdict.ExitFailed) // the suite says that it was interrupted
		},
	}
}
