// Package verify does the main job, in one order for every engine: load, check, prove, decide, receipt. The CLI and
// generated suites both go through a Session, which is why they give the same results. Start with Open.
package verify

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/prove"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to verify, and how.
type Options struct {
	project.Options
	prove.Settings
	// Live runs the fixtures. Without it, nothing needs root, a runtime or a network.
	Live bool
	// Selective says that the caller will ask for only some results, as `go test -run` does.
	Selective bool
	// IsSuite says that a suite's tests run in this session, so that passing answers for a test that failed earlier.
	// ClearFailedTest is the operator's word in place of that.
	IsSuite, ClearFailedTest bool
}

// Session is one run over a profile's classes.
type Session struct {
	Classes []*Class

	options Options
	project *project.Project
	// run has no proofs unless the session is live.
	run *prove.Run
	// failure is what FailAll was given.
	failure *verdict.Finding
}

// Run is a whole session.
func Run(ctx context.Context, options Options) (*report.Report, error) {
	session, err := Open(ctx, options)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	return session.Finish(ctx)
}

// Open loads the profile and runs the static checks. A live session also gets each class ready for its fixtures. A host
// that cannot run them is no error here: it is a result. The caller must call Close.
func Open(ctx context.Context, options Options) (_ *Session, err error) {
	s := &Session{options: options, run: &prove.Run{}}
	var classes []*check.Class
	if options.Live {
		classes, err = s.openLive(ctx)
	} else {
		s.project, classes, err = check.Open(ctx, options.Options)
	}
	if err != nil {
		return nil, err
	}
	for _, checked := range classes {
		class := &Class{Class: checked, session: s, proofs: s.run.Of(checked.Name)}
		class.watchReceipt()
		s.Classes = append(s.Classes, class)
	}
	return s, nil
}

func (s *Session) openLive(ctx context.Context) (classes []*check.Class, err error) {
	if s.project, err = project.Load(s.options.Options); err != nil {
		return nil, err
	}
	if err := s.project.ValidateOnly(true); err != nil {
		return nil, err
	}
	if err := s.project.Pin(ctx); err != nil {
		return nil, err
	}
	if s.isWhole() {
		s.project.WarnOfMovedTags(ctx)
	}
	if s.run, err = prove.Start(ctx, s.project, s.options.Settings); err != nil {
		s.Close()
		return nil, err
	}
	for _, class := range s.project.Classes {
		classes = append(classes, &check.Class{Class: class})
	}
	return classes, nil
}

// isWhole reports whether the session runs every mandatory check.
func (s *Session) isWhole() bool {
	return s.options.Live && len(s.options.Only) == 0 && !s.options.Selective
}

// Close gives back what the session took from its engines.
func (s *Session) Close() { s.project.Close() }

// HostCannot reports whether the host keeps every class from running its fixtures.
func (s *Session) HostCannot() bool {
	return !slices.ContainsFunc(s.Classes, func(class *Class) bool {
		if len(class.proofs) == 0 {
			return class.Subject.HostProblem == nil
		}
		return slices.ContainsFunc(class.proofs, func(p *prove.Proof) bool { return p.Subject.HostProblem == nil })
	})
}

// FailAll keeps every class from earning a receipt, for a reason that only the caller can see. It is reported as the
// problem of each class that has none of its own.
func (s *Session) FailAll(problem verdict.Finding) { s.failure = &problem }

// RunFixtures runs each selected fixture that has not run yet, of every class.
func (s *Session) RunFixtures(ctx context.Context) { s.run.RunFixtures(ctx) }

// Decide runs whatever has not run yet, and returns the report. It writes no receipt.
func (s *Session) Decide(ctx context.Context) (*report.Report, error) { return s.conclude(ctx, false) }

// Finish is Decide, with the receipts.
func (s *Session) Finish(ctx context.Context) (*report.Report, error) { return s.conclude(ctx, true) }

func (s *Session) conclude(ctx context.Context, withReceipts bool) (_ *report.Report, err error) {
	s.RunFixtures(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	subjects, ofTargets, inputs := []verdict.Subject{}, []verdict.Subject{}, []verdict.Input(nil)
	for _, class := range s.Classes {
		own, read := class.decide()
		if withReceipts {
			err = errors.Join(err, class.settleReceipt(own))
		}
		subjects, ofTargets = append(subjects, own...), append(ofTargets, read...)
		inputs = append(inputs, class.Inputs()...)
	}
	result := s.project.Report(s.options.Live, append(subjects, ofTargets...), inputs...)
	result.Full = s.options.Full
	if s.options.Live {
		s.describeHost(result)
	}
	return result, err
}

// describeHost adds where the fixtures ran, and which targets they left out.
func (s *Session) describeHost(result *report.Report) {
	name, _ := os.Hostname() // it only labels the report
	result.Host = &verdict.Machine{Name: name, Kernel: receipt.Kernel()}
	if host := s.project.Host; host != nil {
		result.Host.Cgroup = host.Cgroups.Mode()
	}
	s.run.Describe(result)
	for _, class := range s.Classes {
		result.LeftOut = append(result.LeftOut, class.LeftOut()...)
	}
}
