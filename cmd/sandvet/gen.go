package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

func genCommand(shared *sharedFlags) *cobra.Command {
	var options gen.Options
	var check bool
	command := &cobra.Command{
		Use:     "gen",
		Short:   "Write a Go test for each control, mutation and fixture",
		Example: "  sandvet gen && cd sandvet-suite && go test\n  sandvet gen --check",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Profile, options.Class, options.ReadTargets = shared.profile, shared.class, !check
			generate := gen.Write
			if check {
				generate = gen.Check
			}
			changes, err := generate(command.Context(), options)
			switch {
			case err != nil:
				return err
			case check && changes.Stale():
				fix := fmt.Sprintf("run `sandvet gen --profile %s --out %s", options.Profile, changes.Dir)
				if options.Class != "" {
					fix += " --class " + options.Class
				}
				return &verdict.Error{
					Exit: verdict.ExitFailed, Problem: fmt.Sprintf("the suite is stale (%s)", changes), Fix: fix + "`",
				}
			}
			summary := fmt.Sprintf("%s is up to date: %d test files", changes.Dir, changes.Files)
			if changes.Stale() {
				summary = fmt.Sprintf("wrote %s in %s",
					safetext.Count(len(changes.Missing)+len(changes.Changed), "file"), changes.Dir)
				if len(changes.LeftOver) > 0 {
					summary += fmt.Sprint(", and removed ", len(changes.LeftOver))
				}
				summary += "; run `go test` there"
			}
			for _, note := range changes.Notes {
				say(note)
			}
			return shared.print(map[string]any{"dir": changes.Dir, "files": changes.Files}, [][]string{{summary}})
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Out, "out", "", "the suite's `folder` (default "+gen.DefaultOut+", beside the profile)")
	flags.String("source", "", "ignored: a suite needs no `checkout` of sandvet")
	flags.BoolVar(&check, "check", false, "fail if the suite is stale, and write nothing")
	return command
}
