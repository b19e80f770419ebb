package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/cluster"
	"github.com/sandvet/sandvet/internal/command/doctor"
	"github.com/sandvet/sandvet/internal/command/reconcile"
	"github.com/sandvet/sandvet/internal/command/run"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// hostCommand is one that takes no arguments, and prints text or JSON.
func hostCommand(shared *sharedFlags, name, short string, run func(*cobra.Command) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: "  sudo sandvet " + name, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			}
			return run(command)
		},
	}
}

func statusCommand(shared *sharedFlags) *cobra.Command {
	return hostCommand(shared, "status", "Say whether this host is still admitted, and what changed if not",
		func(*cobra.Command) error {
			standings, err := run.Status(shared.profile, shared.class, shared.state)
			if err != nil {
				return err
			}
			status, exit := verdict.Admitted, verdict.ExitHeld
			var rows [][]string
			for _, standing := range standings {
				denial := standing.Denial
				if denial == nil {
					rows = append(rows, []string{
						standing.Name, string(standing.Status), "until " + standing.Expires.Format(time.RFC3339),
					})
					continue
				}
				status, exit = verdict.NotAdmitted, verdict.ExitFailed
				rows = append(rows, []string{standing.Name, string(standing.Status), string(denial.Class)})
				if len(denial.Changes) == 0 {
					rows = append(rows, []string{"", "", denial.Message})
				}
				for _, change := range denial.Changes {
					rows = append(rows, []string{"", "", change})
				}
				if failure := standing.Failure; failure != nil {
					rows = append(rows, []string{"", "", "failed: " + failure.Message})
					if failure.Fix != denial.Fix {
						rows = append(rows, []string{"", "", "fix: " + failure.Fix})
					}
				}
				rows = append(rows, []string{"", "", "fix: " + denial.Fix})
			}
			if err := shared.print(map[string]any{
				"schema": "sandvet.status/v1", "status": status, "classes": standings,
			}, rows); err != nil {
				return err
			}
			return exitWith(exit)
		})
}

func reconcileCommand(shared *sharedFlags) *cobra.Command {
	var named engineFlags
	command := hostCommand(shared, "reconcile", "Remove what crashed runs left", func(command *cobra.Command) error {
		var result *reconcile.Result
		options, err := named.options(shared)
		if options != nil {
			result, err = cluster.Reconcile(command.Context(), *options)
		} else if err == nil {
			result, err = reconcile.Run(command.Context(), shared.state, named.name)
		}
		if err != nil {
			return err
		}
		rows := [][]string{{fmt.Sprintf("leftover runs removed: %d", len(result.Removed))}}
		asJSON := map[string]any{"schema": "sandvet.reconcile/v1", "removed": result.Removed}
		if err := shared.print(asJSON, rows); err != nil {
			return err
		}
		if result.Stuck != nil {
			return &verdict.Error{
				Exit: verdict.ExitFailed, Problem: result.Stuck.Error(),
				Fix: "remove what is holding it; until then, no task is launched",
			}
		}
		return nil
	})
	named.register(command, "docker also removes sandvet's containers that are past their deadline, whatever their "+
		"state folder; kubernetes removes such objects from the profile's namespaces, and needs no root")
	return command
}

func doctorCommand(shared *sharedFlags) *cobra.Command {
	var named engineFlags
	command := hostCommand(shared, "doctor", "Say what this host or a cluster lacks, and how to get it",
		func(command *cobra.Command) error {
			var checks doctor.Checks
			options, err := named.options(shared)
			if options != nil {
				checks, err = cluster.Examine(command.Context(), *options)
			} else if err == nil {
				checks, err = examineHost(command, shared, named.name)
			}
			if err != nil {
				return err
			}
			exit := verdict.ExitHeld
			var rows [][]string
			for i, check := range checks {
				if check.OK {
					rows = append(rows, []string{"ok", check.Name, check.Detail})
					continue
				}
				exit, rows = verdict.ExitHostCannot, append(rows, []string{"missing", check.Name, check.Detail})
				if i+1 == len(checks) || checks[i+1].Fix != check.Fix {
					rows = append(rows, []string{"", "", "fix: " + check.Fix})
				}
			}
			if err := shared.print(map[string]any{"schema": "sandvet.doctor/v1", "checks": checks}, rows); err != nil {
				return err
			}
			return exitWith(exit)
		})
	named.register(command, "docker examines its daemon too; kubernetes, the profile's cluster and not this host")
	return command
}

func examineHost(command *cobra.Command, shared *sharedFlags, engineName string) (doctor.Checks, error) {
	under, err := engines.New(engineName)
	if err != nil {
		return nil, err
	}
	defer under.Close()
	read := &profile.Profile{}
	if shared.profileIfAny(command) != "" {
		if read, err = profile.Load(shared.profile); err != nil {
			return nil, err
		}
	}
	classes, err := read.Select(shared.class)
	if err != nil {
		return nil, err
	}
	return doctor.Examine(command.Context(), under, read.Dir, classes, shared.state), nil
}
