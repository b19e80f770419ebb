package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(command *cobra.Command)
	visit = func(command *cobra.Command) {
		if !command.Hidden {
			assert.Check(t, is.Contains(command.Example, command.CommandPath()))
		}
		for _, below := range command.Commands() {
			visit(below)
		}
	}
	visit(newRoot())
}

func TestCompletion(t *testing.T) {
	for typed, want := range map[string]string{
		"ver": "verify", "report m": "merge", "check --format sa": "sarif", "explain memory-": "memory-hog",
	} {
		var out strings.Builder
		root := newRoot()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, strings.Fields(typed)...))
		assert.NilError(t, root.Execute())
		assert.Check(t, is.Contains(out.String(), want))
	}
}
