// Package action is the GitHub Action. It opens the session that a suite would, builds the suite, and stands between
// the two. Only that session is ever root. programs.sh gets the program first. Start with Run.
package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/command/audit"
	"github.com/sandvet/sandvet/internal/command/suite"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// step is one use of the Action.
type step struct {
	inputs
	runner *Runner
	// kept holds what outputs point at, and the runner empties it after the job. scratch is removed when the step ends.
	kept, scratch string
	cache         cache
	// hasNoSuite says that sandvet did the checks itself, for want of Go.
	hasNoSuite bool
	// realSuite is the suite's folder with its links resolved, as a workspace must have it.
	realSuite string
	// foundSuite says that the committed suite was not named by an input.
	foundSuite bool
	// ownTests are the user's, in a committed suite.
	ownTests []string
	// tests is what the suite printed, once it has run.
	tests testOutput
}

// Run does the step, and returns its exit status.
func Run(ctx context.Context, runner *Runner) verdict.Exit {
	in, err := readInputs(runner)
	s := &step{inputs: in, runner: runner}
	var exit verdict.Exit
	if err == nil {
		exit, err = s.do(ctx)
	}
	if ctx.Err() != nil {
		err = errors.New("the step was cancelled, and has cleaned up")
	}
	if err != nil {
		s.publishError(err)
		return verdict.ExitOf(err)
	}
	return exit
}

func (s *step) do(ctx context.Context) (verdict.Exit, error) {
	temp, err := filepath.Abs(cmp.Or(s.runner.Getenv("RUNNER_TEMP"), os.TempDir()))
	if err == nil {
		s.kept, err = os.MkdirTemp(temp, "sandvet-")
	}
	if err == nil {
		s.scratch, err = os.MkdirTemp(s.kept, "scratch-")
	}
	if err != nil {
		return 0, verdict.HostCannot("cannot make a temporary folder: "+err.Error(), "check $RUNNER_TEMP")
	}
	defer os.RemoveAll(s.scratch)
	s.cache = openCache(s.runner)
	if s.merge != nil {
		return s.mergeReports()
	}
	result, err := s.run(ctx)
	if err != nil {
		return 0, err
	}
	if result.Host != nil {
		result.Host.Pool = s.pool
	}
	return result.Exit, s.publish(ctx, result)
}

func (s *step) run(ctx context.Context) (result *report.Report, err error) {
	if err := s.clearReports(); err != nil {
		return nil, err
	}
	if s.paths != nil {
		return s.checkPaths(ctx)
	}
	work := s.runSuite
	if s.audits {
		work = s.audit
	}
	s.runner.Untrusted(func(log io.Writer) {
		s.Progress = func(line string) { fmt.Fprintln(log, safetext.Prefix+line) }
		result, err = work(ctx, suite.Caller{Log: log, Temp: s.scratch, Releases: s.cache.folder(cachedReleases)})
	})
	s.publishTests(s.tests)
	return result, err
}

func (s *step) audit(ctx context.Context, caller suite.Caller) (*report.Report, error) {
	options := audit.Options{Engine: s.Engine, Workloads: s.search.Workloads}
	if s.matchProfile {
		options.Profile, options.Class = s.Profile, s.Class
	}
	return suite.Audit(ctx, options, caller)
}
