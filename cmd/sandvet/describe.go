package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/explain"
	"github.com/sandvet/sandvet/internal/verdict"
	"github.com/sandvet/sandvet/internal/verify"
)

func renderCommand(shared *sharedFlags) *cobra.Command {
	var form string
	command := &cobra.Command{
		Use:     "render",
		Short:   "Print a class as a launch spec",
		Example: "  sandvet render --class python-offline-small > launch.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if form != "spec" {
				return verdict.BadUsage(fmt.Sprintf("this release cannot render a class as %q", form), "use --as spec")
			}
			_, spec, err := verify.Render(shared.profile, shared.class)
			if err != nil {
				return err
			}
			return printJSON(os.Stdout, spec)
		},
	}
	command.Flags().StringVar(&form, "as", "spec", "the form to print")
	return command
}

func explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "explain [ID]",
		Short:   "Say what a control, mutation, fixture or mechanism means, or list them all",
		Example: "  sandvet explain memory-hog",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			text := explain.List()
			if len(args) == 1 {
				if text, err = explain.ID(args[0]); err != nil {
					return err
				}
			}
			_, err = fmt.Print(text)
			return err
		},
	}
}
