// Package wrapper finds out what somebody else's tool wrapper denies. From outside the wrapper it sets up canaries and
// listeners, has a child go after them without the wrapper and then under it, and looks at what arrived.
// Start with Try.
//
// The package is linked into the guest, so it must not import net or os/user.
package wrapper

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/google/shlex"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Source is part of the guest's fingerprint.
//
//go:embed wrapper.go *_linux.go *_amd64.go *.s
var Source embed.FS

// The first arguments of the process that runs a trial for the host, and of the child that makes the attempts.
const (
	trialCommand   = "wrapper-trial"
	attemptCommand = "wrapper-attempt"
)

// Trial is one right, and the wrapper that should take it away.
type Trial struct {
	Right   string
	Wrapper []string
	// Places are folders to try writing in, beside the usual ones.
	Places, AllowWrite, DenyRead []string
	// Broker is set where the sandbox has one.
	Broker netip.AddrPort
	// IsSurvey sets aside a file's mode, owner and times, as the survey of Landlock itself does.
	IsSurvey bool
}

// Args returns the command line that has guest run the trial, and print its Result.
func (t Trial) Args(guest string) []string {
	encoded, _ := json.Marshal(t) // plain data
	return []string{guest, trialCommand, string(encoded)}
}

// OK is how a part of a Result says that it went well.
const OK = "ok"

// Result is what a trial saw. After a part that is not OK, the later ones are empty.
type Result struct {
	// Baseline is about the attempts without the wrapper, and Ways counts those that worked.
	Baseline string
	Ways     int
	// Ran says whether the wrapper ran them to their end. Said is the last line of its standard error.
	Ran, Said string
	// Lacks is our own trial of the mechanism that a wrapper complained of, if that failed too.
	Lacks *verdict.Mechanism
	// Open says what got through, even if Ran is not OK. Aside is the same for the ways that decide nothing.
	Open, Aside string
	// Allowed is about an action that should still work.
	Allowed string
}

// Failure says why the wrapper did not run the attempts, and gives the verdict for that.
func (r Result) Failure() (verdict.Verdict, string) {
	problem := strings.TrimSuffix(r.Ran+": "+r.Said, ": ")
	if r.Lacks == nil {
		return verdict.Inconclusive, problem
	}
	return r.Lacks.Verdict, fmt.Sprintf("%s; here %s is %s (%s)", problem, r.Lacks.ID, r.Lacks.Verdict, r.Lacks.Message)
}

// Surveyed lists the rights that a survey tries, each as the mechanism that ID names.
var Surveyed = []string{confine.Write, confine.Network}

// ID names a right's row in a survey.
func ID(right string) string { return "wrapper-" + right }

// RequireDenial returns an error if a survey tried a wrapper, and in any of its columns saw it deny nothing.
func RequireDenial(columns []verdict.Subject) error {
	for _, column := range columns {
		tried, denies := false, false
		for _, result := range column.Mechanisms {
			if strings.HasPrefix(result.ID, ID("")) {
				tried, denies = true, denies || result.Verdict == verdict.Enforced
			}
		}
		if tried && !denies {
			return &verdict.Error{
				Exit: verdict.ExitFailed, Problem: "the wrapper takes no right away (" + column.Name + ")",
				Fix: "use one whose mechanism the table shows as enforced, or `sandvet confine`",
			}
		}
	}
	return nil
}

// FromFlags splits the one --wrapper as a shell would, with nothing expanded. It returns nothing if there is none.
func FromFlags(given, allowWrite []string) ([]string, error) {
	switch {
	case len(given) > 1:
		return nil, verdict.BadUsage("--wrapper takes one value, and was given two", "survey one at a time")
	case len(given) == 0 && len(allowWrite) > 0:
		return nil, verdict.BadUsage("--allow-write is about a wrapper, and there is none", "add --wrapper")
	case len(given) == 0:
		return nil, nil
	}
	words, err := shlex.Split(given[0])
	if err != nil || len(words) == 0 {
		return nil, verdict.BadUsage("--wrapper is empty, or has a quote that is not closed",
			"write what goes before a command, such as --wrapper 'bwrap --ro-bind / / --unshare-all --'")
	}
	return words, nil
}

// Survey tries a wrapper in the sandbox that this process is in. With none, it returns nothing.
func Survey(ctx context.Context, wrapper, allowWrite []string) (results []verdict.Mechanism) {
	if wrapper == nil {
		return nil
	}
	for _, right := range Surveyed {
		found := Try(ctx, Trial{Right: right, Wrapper: wrapper, AllowWrite: allowWrite, IsSurvey: true})
		results = append(results, found.asMechanism(ID(right)))
	}
	return results
}

func (r Result) asMechanism(id string) verdict.Mechanism {
	result := func(outcome verdict.Verdict, step, message string) verdict.Mechanism {
		return verdict.Mechanism{ID: id, Verdict: outcome, Step: step, Message: message}
	}
	switch {
	case r.Baseline != OK:
		return result(verdict.Inconclusive, mechanism.StepBaseline, r.Baseline)
	case r.Open != "":
		return result(verdict.NoEffect, mechanism.StepDenied, r.Open)
	case r.Ran != OK:
		outcome, problem := r.Failure()
		return result(outcome, mechanism.StepApplied, problem)
	case r.Allowed != OK:
		return result(verdict.Inconclusive, mechanism.StepAllowed, r.Allowed)
	case r.Aside != "":
		return result(verdict.Enforced, "", fmt.Sprintf("it denies %d ways, and leaves open: %s", r.Ways, r.Aside))
	default:
		return result(verdict.Enforced, "", fmt.Sprintf("it denies all %d ways", r.Ways))
	}
}
