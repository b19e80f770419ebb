package action

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/verdict"
)

// inputs are checked here, because the runner checks nothing about them.
type inputs struct {
	verify.Options
	suite, reportDir, pool string
	// key is nil unless the report is to be signed, and merge unless that is the mode.
	key   *attest.Key
	merge *fleet.Options
}

var modes = []string{"verify", "check", "merge"}

func readInputs(runner *Runner) (in inputs, err error) {
	mode, full := cmp.Or(runner.GetInput("mode"), "verify"), strings.ToLower(runner.GetInput("full"))
	in = inputs{suite: runner.GetInput("suite"), reportDir: runner.GetInput("report-dir"),
		pool: runner.GetInput("pool"), Options: verify.Options{
			Live: mode != "check", Full: full == "true",
			Profile: cmp.Or(runner.GetInput("profile"), profile.DefaultPath),
			Class:   runner.GetInput("class"), Engine: runner.GetInput("engine"), Image: runner.GetInput("image"),
		}}
	expect := runner.GetInput("expect")
	maxAge, ageErr := time.ParseDuration(cmp.Or(runner.GetInput("max-age"), "36h"))
	if in.key, err = takeKey(runner); err != nil {
		return in, err
	}
	switch {
	case !slices.Contains(modes, mode):
		return in, verdict.BadUsage(fmt.Sprintf("there is no mode %q", mode), document.Suggest(mode, modes))
	case full != "" && full != "true" && full != "false":
		return in, verdict.BadUsage(fmt.Sprintf("the input full is %q", full), "write true or false")
	case ageErr != nil:
		return in, verdict.BadUsage("the input max-age is not a length of time", "write one such as 36h")
	case mode != "verify" && (in.Image != "" || in.Full || in.key != nil || in.pool != ""):
		return in, verdict.BadUsage("image, full, pool and signing-key mean nothing to mode: "+mode,
			"remove them, or use mode: verify")
	case mode != "merge" && expect != "":
		return in, verdict.BadUsage("expect means nothing to mode: "+mode, "remove it, or use mode: merge")
	case mode == "merge" && (in.reportDir == "" || in.Class != "" || in.suite != ""):
		return in, verdict.BadUsage("mode: merge reads the reports in report-dir, and takes no class or suite",
			"set report-dir and expect alone")
	case mode == "merge":
		in.merge = &fleet.Options{Paths: []string{in.reportDir}, Expect: expect, MaxAge: maxAge}
	}
	return in, nil
}

// takeKey runs before any child is started. action.yml sends the key on standard input, so that it is in no process's
// environment. Runners that are built on act also set a variable of their own.
func takeKey(runner *Runner) (*attest.Key, error) {
	given := runner.GetInput("signing-key")
	if err := cmp.Or(os.Unsetenv("INPUT_SIGNING_KEY"), os.Unsetenv("INPUT_SIGNING-KEY")); err != nil || given == "" {
		return nil, err
	} else if given == "-" {
		return attest.ForSigning(attest.ReadKey(given))
	}
	return attest.ForSigning(attest.ParseKey(strings.NewReader(given)))
}
