package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

func runCommand(shared *sharedFlags) *cobra.Command {
	request := run.Request{Task: run.Task{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, Say: say}
	var tool string
	// A usage error never repeats the command line, which may hold the task's arguments.
	malformed := func(problem string) error {
		return conclude(shared, run.RefuseMalformed(request.Record, verdict.BadUsage(problem,
			"write `sandvet run CLASS [--in DIR [--apply]] [--out DIR] [--tool NAME] [--record FILE] -- COMMAND...`")))
	}
	command := &cobra.Command{
		Use:   "run CLASS -- COMMAND...",
		Short: "Launch a task in a class that this host is admitted for, or refuse",
		Long: `Launch a task in a class that this host is admitted for, or refuse.

Exit status: the task's own; 125 for a refusal; 137 if a limit, a signal or a crash ended it,
or if its result did not all come back or was not applied.`,
		Example: `  sudo sandvet run python-offline-small --in job --out results --record task.json -- python3 main.py
  sandvet run --socket /run/sandvet/sandvet.sock coding-agent --in repo --apply -- make test`,
		RunE: func(command *cobra.Command, args []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return conclude(shared, run.RefuseMalformed(request.Record, err))
			} else if command.ArgsLenAtDash() != 1 || shared.class != "" && shared.class != args[0] {
				return malformed("the request does not name one class before --")
			}
			if err := checkSocketFlag(command, request.Socket); err != nil {
				return conclude(shared, run.RefuseMalformed(request.Record, err))
			}
			request.Profile, request.State = shared.profile, shared.state
			request.Class, request.Command = args[0], args[1:]
			// An empty name, as from an unset variable, is an unknown tool and not the absence of one.
			if command.Flags().Changed("tool") {
				request.Tool = &tool
			}
			return conclude(shared, run.Run(command.Context(), request))
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if name := repeatedFlag(err); name != "" {
			return malformed("--" + name + " takes one value, and was given two")
		}
		return malformed("the request has a flag that run does not take")
	})
	flags := command.Flags()
	flags.StringVar(&request.In, "in", "", "copy this `folder` into the task's working folder")
	flags.BoolVar(&request.Apply, "apply", false, "make the --in folder what the task left, wholly or not at all")
	flags.StringVar(&request.Out, "out", "",
		"copy the files that the task made or changed into this new or empty `folder`")
	flags.StringVar(&tool, "tool", "",
		"run the command with the narrower rights of the class's tool that has this `name`")
	flags.StringVar(&request.Record, "record", "", "also write the task's JSON record to this `file`")
	flags.StringVar(&request.Socket, "socket", os.Getenv("SANDVET_SOCKET"),
		"ask the server at this `path`, which needs no root; also $SANDVET_SOCKET")
	return command
}

// checkSocketFlag never lets a request that was meant for a server be launched in some other way.
func checkSocketFlag(command *cobra.Command, socket string) error {
	flags := command.Flags()
	switch {
	case socket == "" && flags.Changed("socket"):
		return verdict.BadUsage("--socket is empty", "give the path that `sandvet serve` was given")
	case socket != "" && (flags.Changed("profile") || flags.Changed("state")):
		return verdict.BadUsage("a request through a socket cannot choose the profile or the state folder",
			"leave out --profile and --state, or else --socket and $SANDVET_SOCKET")
	}
	return nil
}

// conclude says what the caller needs to know of a record, and exits as it says.
func conclude(shared *sharedFlags, record *run.Record) error {
	// Standard error may be the very pipe that the task's output got stuck in.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, _ = bounded.Call(ctx, func() (any, error) {
		sayHowItEnded(shared, record)
		return nil, nil
	})
	return exitWith(record.Status())
}

func sayHowItEnded(shared *sharedFlags, record *run.Record) {
	if shared.format == "json" {
		_ = printJSON(os.Stderr, record) // there is nowhere left to complain
		return
	}
	line := howItEnded(record)
	if line != "" {
		say(line)
	}
	// The error of a commit says so itself.
	if record.Applied != nil && !*record.Applied && !strings.Contains(line, " was applied") {
		say("nothing was applied")
	}
}

// howItEnded returns "" for a task that exited, and lost nothing.
func howItEnded(record *run.Record) string {
	switch {
	case record.Denial != nil:
		return record.Denial.String()
	case record.Error != "":
		return record.Error
	case record.Cause == supervisor.Changed:
		return fmt.Sprintf("the task was ended, since its sandbox changed: %s; find what did that, and verify again "+
			"(record %s)", record.Change, record.ID)
	case record.Cause == supervisor.Crashed:
		return fmt.Sprintf("gVisor crashed under the task, so nothing was collected: %s; see the kernel's log, "+
			"and run it again (record %s)", record.Crash, record.ID)
	case record.Limit != nil:
		return fmt.Sprintf("the task was ended (cause: %s; record %s): %s", record.Cause, record.ID, record.Limit) +
			map[supervisor.Cause]string{
				supervisor.OOM:       "; the files that it writes count as memory, and so does gVisor itself",
				supervisor.Artifacts: "; raise that, or add what need not come back to the class's `skip`",
			}[record.Cause]
	case record.Cause != supervisor.Exited && record.Cause != supervisor.Artifacts:
		return fmt.Sprintf("the task was ended (cause: %s; record %s)", record.Cause, record.ID)
	case record.SkippedCount == 0:
		return ""
	}
	line := fmt.Sprintf("%s was not collected: %s", record.Skipped[0].Path, record.Skipped[0].Reason)
	if others := record.SkippedCount - 1; others > 0 {
		line += "; the record counts " + safetext.Count(others, "other file")
	}
	return line + "; have the task remove it, or add it to the class's `skip`"
}
