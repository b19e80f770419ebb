package action

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/verdict"
	"github.com/sandvet/sandvet/internal/verify"
)

// inputs are checked here, because the runner checks nothing about them.
type inputs struct {
	verify.Options
	suite, reportDir string
}

func readInputs(runner *Runner) (inputs, error) {
	mode, full := cmp.Or(runner.GetInput("mode"), "verify"), strings.ToLower(runner.GetInput("full"))
	in := inputs{suite: runner.GetInput("suite"), reportDir: runner.GetInput("report-dir"), Options: verify.Options{
		Live: mode != "check", Full: full == "true", Profile: cmp.Or(runner.GetInput("profile"), profile.DefaultPath),
		Class: runner.GetInput("class"), Engine: runner.GetInput("engine"), Image: runner.GetInput("image"),
	}}
	switch {
	case mode == "merge":
		return in, verdict.BadUsage("this release cannot merge reports", "use mode: verify or mode: check")
	case mode != "verify" && mode != "check":
		return in, verdict.BadUsage(fmt.Sprintf("there is no mode %q", mode), document.Suggest(mode, []string{"verify", "check"}))
	case full != "" && full != "true" && full != "false":
		return in, verdict.BadUsage(fmt.Sprintf("the input full is %q", full), "write true or false")
	case runner.GetInput("signing-key") != "":
		return in, verdict.BadUsage("this release cannot sign reports", "remove signing-key, so that nobody takes them for signed")
	case !in.Live && (in.Image != "" || in.Full):
		return in, verdict.BadUsage("image and full mean nothing to mode: check", "remove them, or use mode: verify")
	}
	return in, nil
}
