// Package suite answers the requests of a generated suite, and of the Action. Where they need root, it passes them on
// to a second sandvet under sudo, so that no test runs as root. Start with Main, and with Request for the protocol.
package suite

import (
	"errors"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/command/audit"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Protocol is the version of these messages, each of which is one line of JSON. sandvet sends a greeting, and then one
// Answer to each Request. Users commit a copy of package suites, which has its own declaration of them, so a field may
// be added and never changed. A request that an earlier sandvet would not know needs a new version.
const Protocol = 1

// greeting lets a suite see that this sandvet is too old for it, before it asks for anything.
type greeting struct {
	// Revision is that of the checks.
	Protocol, Revision int
	Release            string
}

// The requests about a whole suite. Open is the first, and Finish the last.
const (
	Open    = "open"
	Stale   = "stale"
	Verdict = "verdict"
	// Failed says that a test has, which withdraws the receipts at once.
	Failed = "failed"
	// Finish runs whatever has not run yet, settles the receipts, and gives the report.
	Finish = "finish"
)

// Request is one thing that a suite asks for.
type Request struct {
	// Ask is one of the constants above, or a key of classRequests, or one for answerAsRoot.
	Ask string
	// ID names a control, a target, an edit of a Pod, a fixture or a lift.
	Class, ID string

	// These are for Open. Dir is the suite's folder.
	Protocol int
	Config   Config
	Dir      string
	Flags    Flags

	// Edits are for "spec", and Command for "try".
	Edits   []mutation.Edit
	Command []string

	// Test is for Failed, and Own says that the user wrote it.
	Test string
	Own  bool
	// These are for Finish. Problem, if set, is how the tests failed. Skipped names those that sandvet skipped.
	Failed  bool
	Problem *verdict.Finding
	Skipped []string

	// These are for answerAsRoot. Only this same program sends them, so they are no part of the version.
	Verify *verify.Options
	Audit  *audit.Options
}

// Config is suites.Config.
type Config struct {
	Profile, Class string
	Revision       int
}

// Flags are the suite's -sandvet flags. Selective says that `go test` will run only some of its tests.
type Flags struct {
	Live, Full, Cluster, Selective     bool
	Engine, Class, Image, State        string
	Kubeconfig, KubeContext, Namespace string
	Nodes                              string
	Parallel                           int
	NodeTimeout                        time.Duration
}

// Answer is what a request gets. No empty field ever means that something held. Text that is meant for a person has
// been made safe to print.
type Answer struct {
	// Skip or Fail, if set, is what the test must do, and why. Error has the parts of Fail, where it has any.
	Skip, Fail string
	Error      *verdict.Error
	Exit       verdict.Exit

	// These answer Open. With HostCannot no test can show anything, and Class is the only one that runs, if set.
	Live, HostCannot bool
	Class            string

	// Result is a control's result, a fixture's verdict, what a cluster did, or a run's status. Detail says more.
	Result, Detail string
	// Values are what a control looked at, or a fixture's evidence.
	Values  map[string]any
	Witness verdict.Witness
	// Controls are those that deny an edited spec, or that an edit of a Pod is against. By names what refused that.
	Controls []string
	Changed  bool
	By       string
	Policy   string
	// Waivers and OnlyRead are what the profile says of a target.
	Waivers  []verdict.Waiver
	OnlyRead bool
	// Restricted and Lifted answer "try".
	Restricted, Lifted Ended
	// Text and Report are the report, to read and as JSON. A run of only some tests has neither.
	Text, Report string

	// Each has a part for each workload, or for each of a target's controls, with its Name.
	Name string
	Each []Answer

	// Present answers "present".
	Present []string
}

// Ended is how one run of a command went.
type Ended struct {
	Cause          string
	Exit           int
	Stdout, Stderr []byte
}

func failure(err error) Answer {
	known, _ := errors.AsType[*verdict.Error](err)
	return Answer{Fail: safetext.Line(err.Error()), Error: known, Exit: verdict.ExitOf(err)}
}

// Err returns the failure, or nil.
func (a Answer) Err() error {
	switch {
	case a.Error != nil:
		return a.Error
	case a.Fail != "":
		return errors.New(a.Fail)
	default:
		return nil
	}
}

func answerWith(result *report.Report, err error) Answer {
	if err != nil {
		return failure(err)
	}
	var asJSON strings.Builder
	if err := result.Write(&asJSON, "json"); err != nil {
		return failure(err)
	}
	return Answer{Exit: result.Exit, Text: result.Text(false), Report: asJSON.String()}
}

// ReadReport returns the report, or else the failure.
func (a Answer) ReadReport() (*report.Report, error) {
	if err := a.Err(); err != nil {
		return nil, err
	}
	if result := report.ReadAsWritten([]byte(a.Report)); result != nil {
		return result, nil
	}
	return nil, errors.New("the answer holds no report")
}
