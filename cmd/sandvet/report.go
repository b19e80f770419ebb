package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func reportCommand(shared *sharedFlags) *cobra.Command {
	command := &cobra.Command{
		Use:     "report",
		Short:   "Merge a fleet's reports, compare two, or check a signed one",
		Example: "  sandvet report merge --expect pool-a,pool-b reports/",
		Args:    cobra.NoArgs,
		// Help with status 0 would make a gate of a typing mistake.
		RunE: func(*cobra.Command, []string) error {
			return verdict.BadUsage("report needs one of merge, diff and verify", "see `sandvet report --help`")
		},
	}
	command.AddCommand(mergeCommand(shared), diffCommand(shared), verifySignedCommand(shared))
	return command
}

func mergeCommand(shared *sharedFlags) *cobra.Command {
	var options fleet.Options
	var expect []string
	var keyFile string
	var noProfile bool
	command := &cobra.Command{
		Use:   "merge --expect NAMES FILE|DIR...",
		Short: "Give one table for many hosts, and fail if one is missing, stale or failing",
		Example: "  sandvet report merge --expect pool-a,pool-b --max-age 36h reports/\n" +
			"  sandvet report merge --expect pool-a --profile sandvet.yaml --key key.pub reports/",
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			var err error
			if noProfile && (command.Flags().Changed("class") || command.Flags().Changed("profile")) {
				return verdict.BadUsage("--no-profile cannot go with --profile or --class", "leave one out")
			}
			if !noProfile && shared.profileIfAny(command) != "" {
				if options.Standard, err = report.LoadStandard(shared.profile, shared.class); err != nil {
					return err
				}
			}
			if command.Flags().Changed("key") {
				if options.Key, err = attest.ReadKey(keyFile); err != nil {
					return err
				}
			}
			options.Paths, options.Expect, options.Now = paths, strings.Join(expect, ","), time.Now()
			merged, err := fleet.Merge(options)
			if err != nil {
				return err
			}
			return shared.printTable(merged, merged.Exit)
		},
	}
	command.Flags().StringArrayVar(&expect, "expect", nil, "the `names` of the pools or hosts that must have reported")
	command.Flags().DurationVar(&options.MaxAge, "max-age", time.Duration(spec.EvidenceExpiry),
		"the greatest age of a report")
	command.Flags().BoolVar(&noProfile, "no-profile", false, "do not hold the reports to the working folder's profile")
	command.Flags().StringVar(&keyFile, "key", "", "take only reports signed for the public key in this `file`")
	return command
}

func diffCommand(shared *sharedFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "diff OLD NEW",
		Short:   "Say what changed between two runs, and fail if something that held no longer does",
		Example: "  sandvet report diff monday.json tuesday.json",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, paths []string) error {
			older, oldErr := report.Load(paths[0])
			newer, newErr := report.Load(paths[1])
			if err := errors.Join(oldErr, newErr); err != nil {
				return err
			}
			drift := fleet.Diff(older, newer)
			return shared.printTable(drift, drift.Exit)
		},
	}
}

func verifySignedCommand(shared *sharedFlags) *cobra.Command {
	var keyFile, host string
	command := &cobra.Command{
		Use:     "verify --key FILE ENVELOPE",
		Short:   "Check a signed statement's signature and expiry, and hold its subjects to the profile and the lock",
		Example: "  sandvet report verify --key key.pub --host pool-a " + attest.FileName,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			if err := shared.requireTextOrJSON(); err != nil {
				return err
			} else if keyFile == "" {
				return verdict.BadUsage("there is no key to check the signature with", "name the public one with --key")
			} else if host == "" && command.Flags().Changed("host") {
				return verdict.BadUsage("--host is empty", "name a pool or a host, or leave it out")
			}
			key, err := attest.ReadKey(keyFile)
			if err != nil {
				return err
			}
			run, err := attest.Verify(command.Context(), paths[0], key, attest.Expected{
				Profile: shared.profile, Class: shared.class, Host: host, Now: time.Now(),
			})
			if err != nil {
				return err
			}
			return shared.print(run,
				[][]string{{fmt.Sprintf(
					"genuine: %s was %s under policy %s, with the pinned image and runtime; it expires at %s",
					run.Host.Name, run.Status, run.Policy, run.Expires.Format(time.RFC3339))}})
		},
	}
	command.Flags().StringVar(&keyFile, "key", "", "the public key's PEM `file`")
	command.Flags().StringVar(&host, "host", "", "the `name` of the pool or host that it must be about")
	return command
}
