package action

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/verdict"
)

// inputs are checked here, because the runner checks nothing about them.
type inputs struct {
	verify.Options
	suite, reportDir, pool string
	// paths are the files and folders to check, in place of the profile's classes.
	paths  []string
	search check.Search
	// key is nil unless the report is to be signed, and merge unless that is the mode.
	key   *attest.Key
	merge *fleet.Options
	// matchProfile says that an audit, a merge or a check of paths is held to the profile.
	audits, matchProfile bool
}

var modes = []string{"verify", "check", "audit", "merge"}

func readInputs(runner *Runner) (in inputs, err error) {
	mode, full := cmp.Or(runner.GetInput("mode"), "verify"), strings.ToLower(runner.GetInput("full"))
	in.suite, in.reportDir, in.pool = runner.GetInput("suite"), runner.GetInput("report-dir"), runner.GetInput("pool")
	in.Live, in.Full = mode != "check" && mode != "audit", full == "true"
	in.Profile, in.Class = cmp.Or(runner.GetInput("profile"), profile.DefaultPath), runner.GetInput("class")
	in.Engine, in.Image = runner.GetInput("engine"), runner.GetInput("image")
	merging := readMergeInputs(runner)
	if in.key, err = takeKey(runner); err != nil {
		return in, err
	}
	switch {
	case !slices.Contains(modes, mode):
		return in, verdict.BadUsage(fmt.Sprintf("there is no mode %q", mode), document.Suggest(mode, modes))
	case !isTruth(full):
		return in, verdict.BadUsage(fmt.Sprintf("the input full is %q", full), "write true or false")
	case mode != "verify" && (in.Image != "" || in.Full || in.key != nil || in.pool != ""):
		return in, verdict.BadUsage("image, full, pool and signing-key mean nothing to mode: "+mode,
			"remove them, or use mode: verify")
	case mode == "audit" && in.suite != "":
		return in, verdict.BadUsage("suite means nothing to mode: audit", "remove it")
	}
	mayUseNodes := mode == "verify" && (in.Engine == "" || in.Engine == kubernetes.Name)
	if in.Cluster, err = readCluster(runner, mode, mayUseNodes); err != nil {
		return in, err
	}
	if in.Nodes, err = readNodes(runner, mayUseNodes); err != nil {
		return in, err
	}
	if err := in.readPaths(runner, mode); err != nil {
		return in, err
	}
	in.audits, in.matchProfile = mode == "audit", merging.namesProfile(in)
	in.merge, err = merging.options(mode, in)
	return in, err
}

func isTruth(text string) bool { return text == "" || text == "true" || text == "false" }

// mergeInputs are those that are for mode: merge.
type mergeInputs struct{ expect, maxAge, matchProfile, publicKey string }

func readMergeInputs(runner *Runner) mergeInputs {
	return mergeInputs{
		expect: runner.GetInput("expect"), maxAge: cmp.Or(runner.GetInput("max-age"), "36h"),
		matchProfile: strings.ToLower(runner.GetInput("match-profile")), publicKey: runner.GetInput("public-key"),
	}
}

// namesProfile reports whether the step says to hold things to a profile. The default's own name says nothing.
func (m mergeInputs) namesProfile(in inputs) bool {
	return m.matchProfile == "true" || in.Class != "" || m.matchProfile == "" && in.Profile != profile.DefaultPath
}

// options returns nil for any other mode.
func (m mergeInputs) options(mode string, in inputs) (*fleet.Options, error) {
	maxAge, err := time.ParseDuration(m.maxAge)
	switch {
	case err != nil:
		return nil, verdict.BadUsage("the input max-age is not a length of time", "write one such as 36h")
	case !isTruth(m.matchProfile):
		return nil, verdict.BadUsage(fmt.Sprintf("the input match-profile is %q", m.matchProfile),
			"write true or false")
	case mode != "merge" && (m.expect != "" || m.matchProfile == "true" && !in.audits && in.paths == nil ||
		m.publicKey != ""):
		return nil, verdict.BadUsage("expect, match-profile and public-key mean nothing to mode: "+mode,
			"remove them, or use mode: merge")
	case mode != "merge":
		return nil, nil
	case in.reportDir == "" || in.suite != "":
		return nil, verdict.BadUsage("mode: merge reads the reports in report-dir, and takes no suite",
			"set report-dir and expect, and remove suite")
	}
	options := &fleet.Options{Paths: []string{in.reportDir}, Expect: m.expect, MaxAge: maxAge}
	_, err = os.Stat(in.Profile)
	isMissing := errors.Is(err, fs.ErrNotExist)
	if in.matchProfile || m.matchProfile == "" && !isMissing {
		if isMissing {
			return nil, verdict.BadUsage("there is no profile "+in.Profile+" to hold the reports to",
				"add actions/checkout before this step, or name it with the input profile")
		}
		if options.Standard, err = report.LoadStandard(in.Profile, in.Class); err != nil {
			return nil, err
		}
	}
	if m.publicKey == "" {
		return options, nil
	}
	options.Key, err = attest.ReadKey(m.publicKey)
	return options, err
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
