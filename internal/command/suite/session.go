package suite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// local is a Session in this process.
type local struct {
	*verify.Session
	options verify.Options
	// config and dir are those of the suite, once it has sent Open.
	config Config
	dir    string
	// hasFailed is set once a test has said so. The test that asks for Stale cannot, so that one has isStale.
	hasFailed, isStale bool
}

func openLocal(ctx context.Context, options verify.Options) (Session, error) {
	session, err := verify.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	return &local{Session: session, options: options}, nil
}

// Answer does one request.
func (s *local) Answer(ctx context.Context, request Request) Answer {
	switch request.Ask {
	case Open:
		return s.open(ctx, request)
	case Stale:
		return s.stale(ctx)
	case Verdict:
		return s.verdict(ctx)
	case Failed:
		s.hasFailed = true
		return s.withdraw(ctx, request.Test, request.Own)
	case Finish:
		return s.finish(ctx, request)
	}
	answer, isKnown := classRequests[request.Ask]
	if !isKnown {
		return failure(verdict.BadUsage(fmt.Sprintf("there is no request %q", request.Ask), "upgrade sandvet"))
	}
	i := slices.IndexFunc(s.Classes, func(class *verify.Class) bool { return class.Name == request.Class })
	if i < 0 {
		return unknown("the profile has no class", request.Class)
	}
	return answer(class{s.Classes[i], s}, ctx, request)
}

// open says which checks are newer than the suite. It leaves any error to the test that asks for Stale.
func (s *local) open(ctx context.Context, request Request) Answer {
	s.config, s.dir = request.Config, request.Dir
	if s.config.Revision < check.Revision {
		if changes, err := s.compare(ctx); err == nil {
			for _, note := range changes.Notes {
				s.options.Progress(note)
			}
		}
	}
	return Answer{Live: s.options.Live, Class: s.options.Class, HostCannot: s.HostCannot()}
}

func (s *local) compare(ctx context.Context) (*gen.Changes, error) {
	return gen.Check(ctx, gen.Options{Profile: s.options.Profile, Class: s.config.Class, Out: s.dir, CanBuild: true})
}

func (s *local) stale(ctx context.Context) Answer {
	changes, err := s.compare(ctx)
	if err == nil && !changes.Stale() {
		return Answer{}
	}
	s.isStale = true
	if err != nil {
		return failure(err)
	}
	s.withdraw(ctx, "", false)
	return failure(staleError(s.config, changes.String()))
}

// staleError says why the suite is stale, and gives the command that writes it again.
func staleError(config Config, why string) error {
	command := fmt.Sprintf("sandvet gen --profile %s --out .", config.Profile)
	if config.Class != "" {
		command += " --class " + config.Class
	}
	return fmt.Errorf("the suite is stale (%s); review the profile, and run `%s` in the suite's folder", why, command)
}

func (s *local) verdict(ctx context.Context) Answer {
	result, err := s.Decide(ctx)
	if err != nil {
		return failure(err)
	} else if !result.Status.Held() && s.hasFailed {
		return Answer{Skip: fmt.Sprint(result.Status, ", as an earlier test has shown")}
	}
	return Answer{
		Result: string(result.Status), Policy: result.Policy,
		Detail: safetext.Line("did not hold: " + strings.Join(result.Failed(), ", ")),
	}
}

// withdraw takes the receipts away for a failed test, unless that came of an interruption. For a test of the user's
// own they stay away, under -run too, since `sandvet verify` would never run that test.
func (s *local) withdraw(ctx context.Context, test string, isOwn bool) Answer {
	if ctx.Err() != nil {
		return Answer{}
	}
	s.Withdraw()
	if !isOwn || !s.options.Live || !s.options.IsSuite {
		return Answer{}
	}
	if err := s.FailTest(test); err != nil {
		return failure(verdict.HostCannot("a test failed, and the receipts cannot be withdrawn: "+err.Error(),
			"fix that, and run the suite again"))
	}
	return Answer{}
}

var testFailed = verdict.Finding{
	Message: "a test of the suite failed", Fix: "see its output; if the profile changed on purpose, run `sandvet gen`",
}

// finish decides. That does not depend on which test files are there, so deleting one cannot make a class pass.
func (s *local) finish(ctx context.Context, request Request) Answer {
	// A test need not say which class it is about, so its failure counts against all of them.
	hasFailed, problem := request.Failed || s.hasFailed || s.isStale, cmp.Or(request.Problem, &testFailed)
	if hasFailed {
		isOwn := !s.hasFailed && !s.isStale // every generated test says when it fails
		if withdrawn := s.withdraw(ctx, "a test of your own", isOwn); withdrawn.Fail != "" {
			return withdrawn
		}
		s.FailAll(*problem)
	}
	const some = "only some tests were selected, so this run admits nothing"
	const static = "static only: no fixture ran. Add -sandvet.live on a host with gVisor."
	if s.options.Selective && !s.options.Live {
		return Answer{Detail: some + "; " + static}
	} else if s.options.Selective && !s.HostCannot() {
		return Answer{Detail: some}
	}
	result, err := s.Finish(ctx)
	if err == nil && hasFailed && result.Status.Held() {
		result.FailSuite(*problem) // a class that its Pods stand for has no subject of its own
	}
	answer := answerWith(result, err)
	if !s.options.Live {
		answer.Detail = static
	}
	return answer
}

func unknown(problem, id string) Answer {
	return failure(fmt.Errorf("%s %q; check the name, or run `sandvet gen` if the profile has changed", problem, id))
}

// skipBehind returns why to skip a test that another failure keeps from showing anything, so that one cause is one
// failure. The decision of a whole run fails all the same. A run of some tests has none, so there the first such test
// must fail, and this returns "".
func (s *local) skipBehind(cause string) string {
	if s.options.Selective && !s.hasFailed {
		return ""
	}
	return notShown(cause)
}

func notShown(why string) string { return "not shown: " + safetext.Line(why) }
