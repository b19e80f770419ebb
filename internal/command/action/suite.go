package action

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/command/suite"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// runSuite runs the tests in a session, and has that decide. The decision does not depend on test files, so it is the
// same on a runner that cannot compile any.
func (s *step) runSuite(ctx context.Context, caller suite.Caller) (*report.Report, error) {
	if err := s.findSuite(); err != nil {
		return nil, err
	}
	s.ownTests = findOwnTests(s.suite)
	isCommitted := s.suite != ""
	if err := s.provideSuite(ctx); err != nil {
		return nil, err
	}
	goEnv, err := s.readyGo(ctx, isCommitted && (!s.foundSuite || s.ownTests != nil))
	if err != nil {
		return nil, err
	}
	s.hasNoSuite = goEnv == nil
	s.IsSuite, s.Informational = isCommitted && !s.hasNoSuite, !s.hasNoSuite // a suite has a test for every fixture

	// The suite is compiled while the session opens. Whichever fails first stops the other.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var building sync.WaitGroup
	if !s.hasNoSuite {
		building.Go(func() {
			if err := s.build(ctx, goEnv); err != nil {
				stop(err)
			}
		})
	}
	session, err := suite.Start(ctx, s.Options, caller)
	if err != nil {
		stop(err)
	} else {
		defer session.Close()
	}
	building.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	finish := suite.Request{Ask: suite.Finish}
	if s.hasNoSuite {
		s.suite = ""
	} else if finish, err = s.runTests(ctx, session, caller.Log); err != nil {
		return nil, err
	}
	return session.Answer(ctx, finish).ReadReport()
}

// runTests runs the compiled suite, and returns the request that finishes the session. The suite's own is held back
// until it has ended, since a suite cannot see a test that was not built, that skipped itself or that ended it.
func (s *step) runTests(ctx context.Context, session suite.Session, log io.Writer) (finish suite.Request, err error) {
	var output strings.Builder
	command := exec.CommandContext(ctx, s.binary(), fmt.Sprint("-test.v=", s.isDebugging() || s.ownTests != nil))
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = s.suite, &output, log, time.Second
	err = suite.Run(command, func(request suite.Request) suite.Answer {
		if request.Ask == suite.Finish {
			finish = request
			return suite.Answer{}
		}
		return session.Answer(ctx, request)
	})
	s.tests = readTests(output.String())
	if _, hasExited := errors.AsType[*exec.ExitError](err); err != nil && !hasExited || ctx.Err() != nil {
		return finish, errors.Join(ctx.Err(), err)
	}
	failed, notRun := s.failedOwnTests(), s.notRun(finish.Skipped)
	if finish.Ask == "" && len(failed) == 0 {
		// As with a verification that is killed, that shows nothing, and takes no receipt away.
		return finish, &verdict.Error{
			Exit: verdict.ExitFailed, Problem: fmt.Sprintf("the suite gave no result (%s)", command.ProcessState),
			Fix: "its whole output is in the log",
		}
	}
	finish.Ask, finish.Failed = suite.Finish, finish.Failed || len(failed) > 0 || err != nil
	// Where the run fails anyway, a test may have been left out for that reason.
	if !finish.Failed && len(notRun) > 0 && holds(ctx, session) {
		failed, finish.Failed, finish.Problem = notRun, true, &verdict.Finding{
			Message: "these tests of your own were skipped or not built, and show nothing: " + listOfTests(notRun),
			Fix: "make each run, or remove it: only the suite's own folder is built, " +
				"with the tags in the job's GOFLAGS",
		}
	}
	if len(failed) == 0 {
		return finish, nil
	}
	return finish, session.Answer(ctx, suite.Request{Ask: suite.Failed, Test: listOfTests(failed), Own: true}).Err()
}

func holds(ctx context.Context, session suite.Session) bool {
	return verdict.Status(session.Answer(ctx, suite.Request{Ask: suite.Verdict}).Result).Held()
}

func listOfTests(names []string) string { return safetext.Shorten(strings.Join(names, ", "), 1000) }
