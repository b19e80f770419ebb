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
	// IsSuite says that the user's own suite runs in this session, so that passing answers for a test that failed
	// earlier. ClearFailedTest is the operator's word in place of that.
	IsSuite, ClearFailedTest bool
}

// Session is one run over a profile's classes.
type Session struct {
	Classes []*Class

	options Options
	project *project.Project
	// live has no proofs in a static session.
	live *prove.Live
	// callersFailure is what FailAll was given.
	callersFailure *verdict.Finding
}

// Run opens a session, runs all that it selects, settles the receipts, and returns the report.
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
	s := &Session{options: options, live: &prove.Live{}}
	if options.Live {
		err = s.openLive(ctx)
	} else {
		err = s.openStatic(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// openStatic loads and checks the classes, as `sandvet check` does.
func (s *Session) openStatic(ctx context.Context) (err error) {
	var checked []*check.Class
	s.project, checked, err = check.Open(ctx, s.options.Options)
	for _, class := range checked {
		s.Classes = append(s.Classes, &Class{Class: class, session: s})
	}
	return err
}

// openLive loads and pins the classes, checks them for their engines, and gives each its proofs.
func (s *Session) openLive(ctx context.Context) (err error) {
	if s.project, err = project.Load(s.options.Options); err != nil {
		return err
	}
	if err := s.project.ValidateOnly(true); err != nil {
		return err
	}
	if err := s.project.Pin(ctx); err != nil {
		return err
	}
	if s.isWhole() {
		s.project.WarnOfMovedTags(ctx)
	}
	byName := map[string]*Class{}
	for _, loaded := range s.project.Classes {
		byName[loaded.Name] = &Class{Class: &check.Class{Class: loaded}, session: s}
		s.Classes = append(s.Classes, byName[loaded.Name])
	}
	s.live, err = prove.Open(ctx, s.project, s.options.Settings, func(proof *prove.Proof) {
		byName[proof.Class.Name].tieReceiptTo(proof, ctx.Err() != nil)
	})
	if err != nil {
		s.Close()
		return err
	}
	for _, class := range s.Classes {
		class.proofs = s.live.ProofsOf(class.Name)
	}
	return nil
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
func (s *Session) FailAll(problem verdict.Finding) { s.callersFailure = &problem }

// RunFixtures runs each selected fixture that has not run yet, of every class.
func (s *Session) RunFixtures(ctx context.Context) { s.live.RunFixtures(ctx) }

// Decide runs whatever has not run yet, and returns the report. It writes no receipt.
func (s *Session) Decide(ctx context.Context) (*report.Report, error) { return s.conclude(ctx, false) }

// Finish runs whatever has not run yet, writes or removes each class's receipt, and returns the report.
func (s *Session) Finish(ctx context.Context) (*report.Report, error) { return s.conclude(ctx, true) }

// conclude decides each class once all fixtures have run. An interrupted run decides nothing.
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
	s.live.Describe(result)
	for _, class := range s.Classes {
		result.LeftOut = append(result.LeftOut, class.LeftOut()...)
	}
}
