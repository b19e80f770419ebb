package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/verdict"
)

func verifyCommand(shared *sharedFlags) *cobra.Command {
	options := verify.Options{Live: true}
	var quiet bool
	var pool string
	var signing signingFlags
	command := &cobra.Command{
		Use:   "verify",
		Short: "Demonstrate every restriction on this host, and write a receipt if all hold",
		Example: "  sudo sandvet verify\n  sudo sandvet verify --only memory-hog,fork-bomb --format json\n  sudo " +
			"sandvet verify --engine oci\n  sandvet verify --engine kubernetes",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Profile, options.Class, options.State = shared.profile, shared.class, shared.state
			if !quiet {
				options.Progress = say
			}
			if err := signing.prepare(command); err != nil {
				return err
			}
			return shared.withReport(func() (*report.Report, error) {
				result, err := verify.Run(command.Context(), options)
				if err != nil {
					return nil, err
				}
				result.Host.Pool = pool
				if signing.key != nil {
					err = attest.Sign(command.Context(), result, signing.key, signing.envelope)
				}
				return result, err
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Engine, "engine", "",
		"only this engine: oci, sandvet's own launcher; docker; or kubernetes (default: those of the class's targets)")
	flags.BoolVar(&options.ClearFailedTest, "clear-failed-test", false,
		"forget that a test of the suite failed on this host, so that a receipt can be written again")
	addClusterFlags(flags, &options.Cluster, withKubernetes)
	flags.StringVar(&options.Nodes.Selector, "nodes", "",
		"only the nodes that this label `selector` matches; never a pass")
	flags.IntVar(&options.Nodes.Parallel, "parallel", 0,
		fmt.Sprintf("the `number` of nodes to verify at once (default %d)", kubernetes.DefaultParallel))
	flags.DurationVar(&options.Nodes.Timeout, "node-timeout", 0,
		fmt.Sprintf("the longest that one node may take (default %s)", kubernetes.DefaultTimeout))
	addInsecureFlag(flags, &options.Insecure)
	flags.StringVar(&options.Image, "image", "",
		"verify this `reference` in place of the profile's image; writes no receipt")
	flags.StringSliceVar(&options.Only, "only", nil,
		"only the fixtures with these `IDs`, or of these controls; never admits")
	flags.BoolVar(&options.Full, "full", false, "test slow limits at their real values")
	flags.DurationVar(&options.Timeout, "timeout", 0,
		"the longest that resolving or pulling one image may take (default 1m and 30m)")
	flags.StringVar(&pool, "pool", "", "the `name` of this host's pool, for report merge")
	flags.StringVar(&signing.keyFile, "signing-key", "",
		"sign the result with the private key in this PEM `file`, or - for standard input")
	flags.StringVar(&signing.envelope, "attestation", attest.FileName, "the `file` for the signed result")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print no progress")
	return command
}

type signingFlags struct {
	keyFile, envelope string
	key               *attest.Key
}

// prepare finds a bad key or folder before the work is done, and leaves no earlier statement to be taken for this
// run's.
func (s *signingFlags) prepare(command *cobra.Command) (err error) {
	if !command.Flags().Changed("signing-key") {
		if command.Flags().Changed("attestation") {
			return verdict.BadUsage("there is no key to sign with", "add --signing-key")
		}
		return nil
	}
	if s.key, err = attest.ForSigning(attest.ReadKey(s.keyFile)); err != nil {
		return err
	}
	return attest.Clear(s.envelope)
}
