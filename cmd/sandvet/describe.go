package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/explain"
	"github.com/sandvet/sandvet/internal/command/render"
)

func renderCommand(shared *sharedFlags) *cobra.Command {
	var options render.Options
	command := &cobra.Command{
		Use:   "render",
		Short: "Print a class as a launch spec, in a platform's own form, or as an admission policy",
		Example: "  sandvet render --as compose > compose.yaml\n  sandvet render --as docker --format json\n" +
			"  sandvet render --as admission-policy --namespace agents | kubectl apply -f -",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			}
			options.Profile, options.Class, options.JSON = shared.profile, shared.class, shared.format == "json"
			text, warnings, err := render.Run(command.Context(), options)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				say(warning)
			}
			_, err = os.Stdout.Write(text)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Form, "as", "spec",
		"the `form` to print: spec, oci, docker, compose, kubernetes, admission-policy or seccomp")
	flags.StringVar(&options.Namespace, "namespace", "", "for Kubernetes, the `name` of the namespace")
	flags.StringArrayVar(&options.Context, "context", nil,
		"for Kubernetes, a `file` that describes the cluster: its RuntimeClass, its NetworkPolicies, ...")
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
