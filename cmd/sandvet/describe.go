package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/explain"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/format/formats"
)

func renderCommand(shared *sharedFlags) *cobra.Command {
	var form string
	command := &cobra.Command{
		Use:     "render",
		Short:   "Print a class as a launch spec, or in a platform's own form",
		Example: "  sandvet render --as compose > compose.yaml\n  sandvet render --as docker --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			draw, err := formats.As(form)
			if err = cmp.Or(err, shared.requireTextOrJSON()); err != nil {
				return err
			}
			class, _, err := verify.Render(shared.profile, shared.class)
			if err != nil {
				return err
			}
			text, err := draw(class, shared.format == "json")
			if err != nil {
				return err
			}
			for _, warning := range formats.Warnings(form, class) {
				say(warning)
			}
			_, err = os.Stdout.Write(text)
			return err
		},
	}
	command.Flags().StringVar(&form, "as", "spec",
		"the `form` to print: spec, oci, docker, compose, kubernetes or seccomp")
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
