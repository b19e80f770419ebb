package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/fix"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

func fixCommand(shared *sharedFlags) *cobra.Command {
	var options fix.Options
	var write bool
	command := &cobra.Command{
		Use:   "fix FILE|DIR...",
		Short: "Make the edits to your files that need no decision",
		Long: `Print a diff that makes Compose files, Kubernetes manifests and docker run lines pass,
as far as that needs no decision, and list the rest. --write applies it. Comments and layout are kept.
It only adds what is absent: a value that someone wrote is listed, and is changed only with --replace.
A mount, a secret or a network that a file names is never removed.
Limits are the defaults, unless --profile or --class names a class.

It edits the workloads that ask for gVisor; or those that --workload names; or the only one in a named file.
One that keeps data or serves is left as it is, unless it has both --workload and --replace.
It exits 0 only if the result passes.`,
		Example: "  sandvet fix compose.yaml\n  sandvet fix --write --pin deploy/\n" +
			"  sandvet fix --write --class task pod.yaml",
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			}
			options.Paths, options.Class = paths, shared.class
			if command.Flags().Changed("profile") {
				options.Profile = shared.profile
			}
			result, err := fix.Plan(command.Context(), options)
			if err == nil && write {
				err = result.Write()
			}
			switch {
			case err != nil:
			case shared.format == "json":
				err = printJSON(os.Stdout, result)
			default:
				err = printFix(result)
			}
			if err != nil {
				return err
			}
			return exitWith(result.Report.Exit)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&write, "write", false, "apply the edits")
	flags.BoolVar(&options.Replace, "replace", false, "also change values that someone wrote")
	flags.BoolVar(&options.Pin, "pin", false, "also resolve each image's tag to its digest")
	flags.BoolVar(&options.Insecure, "insecure-registry", false, "let --pin ask a registry over plain HTTP")
	addSearchFlags(flags, &options.Options)
	return command
}

// printFix keeps standard output to the diff, so that it can be piped to `git apply`.
func printFix(result *fix.Result) error {
	for _, file := range result.Files {
		if _, err := fmt.Print(safetext.Lines(file.Diff)); err != nil {
			return err
		}
		if file.Redacted {
			say("the diff of " + file.Path + " hides a credential, so only --write can apply it")
		}
	}
	if !result.Report.Status.Held() {
		fmt.Fprint(os.Stderr, result.Report.Remaining(result.IsLeftAlone))
	}
	for _, name := range result.Shared {
		say(name + " was not edited, since another workload shares its settings; pick each of them with --workload")
	}
	for _, service := range result.Services {
		say(service.Name + " was not edited, since " + service.Why)
	}
	for _, path := range result.Outside {
		say(path + " was not edited, since it leads out of the folder; name the file that it leads to")
	}
	for _, kept := range result.Kept {
		say(fmt.Sprintf("%s: %s was left as someone wrote it; --replace changes it", kept.Position, kept.Setting))
	}
	edits := "there is no edit to make"
	if count := safetext.Count(len(result.Files), "file"); len(result.Files) > 0 && result.Written {
		edits = "wrote " + count
	} else if len(result.Files) > 0 {
		edits = "--write would change " + count
	}
	outcome := "the result passes"
	if result.Report.Status != verdict.Passed {
		outcome = "what is listed above is left for you"
	}
	say(edits + "; " + outcome)
	return nil
}
