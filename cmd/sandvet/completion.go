package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/explain"
	"github.com/sandvet/sandvet/internal/profile"
)

// addCompletion gives cobra's own command its examples, and completes the values that a shell cannot guess.
func addCompletion(root *cobra.Command, shared *sharedFlags) {
	classes := func(_ *cobra.Command, given []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if read, err := profile.Load(shared.profile); err == nil && len(given) == 0 {
			for _, class := range read.Classes {
				names = append(names, class.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	// These fail only for a flag that does not exist.
	_ = root.RegisterFlagCompletionFunc("class", classes)
	_ = root.RegisterFlagCompletionFunc("format",
		cobra.FixedCompletions(strings.Fields("text json sarif junit markdown"), cobra.ShellCompDirectiveNoFileComp))

	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "run":
			command.ValidArgsFunction = classes
		case "explain":
			command.ValidArgsFunction = func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
				return explain.IDs(), cobra.ShellCompDirectiveNoFileComp
			}
		case "completion":
			command.Example = "  source <(sandvet completion bash)"
			for _, shell := range command.Commands() {
				shell.Example = "  " + shell.CommandPath() + " > sandvet." + shell.Name()
			}
		}
	}
}
