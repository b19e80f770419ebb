package action

import (
	"context"
	"flag"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/verdict"
)

// VerifyCommand is the hidden command that calls Verify.
const VerifyCommand = "action-verify"

// Verify stands in for the suite on a runner that cannot compile one. It takes the same flags, and decides in the same
// way: no decision depends on test files.
func Verify(args []string) verdict.Exit {
	var process verify.Process
	flags := flag.NewFlagSet(VerifyCommand, flag.ContinueOnError)
	process.AddFlags(flags)
	flags.StringVar(&process.Profile, "sandvet.profile", "", "the profile")
	failedTest := flags.String("sandvet.failed-test", "", "only withdraw the receipts, for these tests of the user's")
	if err := flags.Parse(args); err != nil {
		return verdict.ExitBadInput
	}
	return process.Main(func(ctx context.Context) (verdict.Exit, error) {
		if *failedTest != "" {
			session, err := verify.Open(ctx, process.Options)
			if err != nil {
				return verdict.ExitHeld, err
			}
			defer session.Close()
			return verdict.ExitHeld, session.FailTest(*failedTest)
		}
		result, err := verify.Run(ctx, process.Options)
		if err != nil {
			return verdict.ExitHeld, err
		}
		return result.Exit, result.Save(process.Report, "json")
	})
}
