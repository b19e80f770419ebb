// Package action is the GitHub Action. As the runner's own user it reads the targets, pulls images, generates the suite
// and builds it; only the built suite runs as root. programs.sh gets the program first. Start with Run.
package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/project"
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
	// foundSuite says that the committed suite was not named by an input.
	foundSuite bool
	// ownTests are the user's, in a committed suite.
	ownTests []string
	// engines are those that the classes go through.
	engines []string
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
	if s.audits {
		return s.audit(ctx)
	} else if s.paths != nil {
		return s.checkPaths(ctx)
	}
	if err := s.findSuite(); err != nil {
		return nil, err
	}
	if s.Handover, err = s.readAsThisUser(ctx); err != nil {
		return nil, err
	}

	var output strings.Builder
	s.ownTests = findOwnTests(s.suite)
	s.runner.Untrusted(func(log io.Writer) {
		s.Progress = func(line string) { fmt.Fprintln(log, safetext.Prefix+line) }
		result, err = s.runSuite(ctx, log, &output)
	})
	tests := readTests(output.String())
	s.publishTests(tests)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return result, errors.Join(err, s.requireOwnTests(ctx, tests, result))
}

// readAsThisUser reads the targets and the engine's client settings, for the suite to use whoever it runs as. It also
// finds bad input before anything is built or pulled.
func (s *step) readAsThisUser(ctx context.Context) (*project.Handover, error) {
	static := s.Options.Options
	static.Cluster = project.Cluster{}
	p, _, err := check.Open(ctx, static)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	handover, err := p.HandOver(ctx, s.Live)
	if err != nil {
		return nil, err
	}
	s.engines, handover.IsTemporary = p.EngineNames(), s.suite == ""
	return handover, nil
}
