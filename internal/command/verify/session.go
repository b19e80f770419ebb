// Package verify does the main job: controls, mutations, fixtures, report and receipt. The CLI and generated suites
// both go through a Session, which is why they give the same results. Start with Open.
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to check.
type Options struct {
	Profile, Class string
	// Live runs the fixtures. Without it, nothing needs root, a runtime or a network.
	Live bool
	Only []string
	// Context names files that describe the engine or the cluster, for a check of files.
	Context []string
	// Selective says that the caller will ask for only some results, as `go test -run` does.
	Selective bool

	Engine, State string
	// Image replaces each class's own.
	Image string
	Full  bool
	// Timeout bounds each request for an image, and Pulled is a folder that Pull filled.
	Timeout time.Duration
	Pulled  string
	// Progress, if set, is told what is going on, one line at a time.
	Progress func(line string)
}

// Session is one run over a profile's classes.
type Session struct {
	Classes []*Class

	options Options
	profile *profile.Profile
	lock    *lockfile.Lock
	began   time.Time
	digests *runtimes.Digests
	engine  *engine.Engine
	daemon  *docker.Daemon
	// These hold what is in the lock only because this session put it there.
	resolvedImages, measuredRuntimes map[string]bool
}

// Open reads the profile and runs the static checks. For a live session it also gets each class ready for its
// fixtures. A host that cannot run them is no error here: it is a result.
func Open(ctx context.Context, options Options) (*Session, error) {
	s, err := load(options)
	if err != nil {
		return nil, err
	}
	if options.Live {
		if err := s.prepare(ctx); err != nil {
			s.Close()
			return nil, err
		}
		return s, nil
	}
	for _, class := range s.Classes {
		class.checkStatically()
		class.readTargets(ctx)
	}
	return s, nil
}

// Close gives back what the session took from a daemon. The caller of Open must call it.
func (s *Session) Close() {
	if s.daemon != nil {
		s.daemon.Release()
	}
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

func load(options Options) (*Session, error) {
	if err := engine.RequireKnown(options.Engine); err != nil {
		return nil, err
	}
	s := &Session{options: options, began: time.Now(), digests: runtimes.NewDigests(nil)}
	s.resolvedImages, s.measuredRuntimes = map[string]bool{}, map[string]bool{}
	var err error
	if s.profile, err = profile.Load(options.Profile); err != nil {
		return nil, err
	}
	declared, err := s.profile.Select(options.Class)
	if err != nil {
		return nil, err
	}
	if s.lock, err = lockfile.Load(lockfile.Beside(options.Profile)); err != nil {
		return nil, err
	}
	for _, each := range declared {
		class, err := newClass(s, each)
		if err != nil {
			return nil, err
		}
		s.Classes = append(s.Classes, class)
	}
	return s, validateOnly(options, s.Classes)
}

// prepare goes in the order of the exit statuses: bad input, then failed controls, then what the host lacks.
func (s *Session) prepare(ctx context.Context) error {
	if err := s.withdrawReceipts(); err != nil {
		return err
	}
	for _, class := range s.Classes {
		if err := class.pinImage(ctx); err != nil {
			return err
		}
	}
	s.warnOfMovedTags(ctx)
	setUp, noDaemon := (*Class).setUpLab, error(nil)
	if s.throughDocker() {
		setUp, noDaemon = (*Class).setUpContainers, s.connect(ctx)
	}
	for _, class := range s.Classes {
		if class.measureRuntime(); noDaemon != nil {
			class.subject.HostProblem = verdict.FindingOf(noDaemon)
		}
		class.checkStatically()
		class.readTargets(ctx)
		if err := setUp(class, ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// whole reports whether the session speaks for the classes as the profile has them, and so owns their receipts.
func (s *Session) whole() bool {
	return s.options.Live && len(s.options.Only) == 0 && !s.options.Selective && s.options.Image == "" && !s.throughDocker()
}

// withdrawReceipts comes first, so that a run that fails, or is killed, leaves the host not admitted.
func (s *Session) withdrawReceipts() error {
	if !s.whole() {
		return nil
	}
	dir, err := state.Open(s.options.State)
	if err != nil {
		return nil //nolint:nilerr // no launch can use such a folder either, and setUpLab reports it
	}
	for _, class := range s.Classes {
		if err := receipt.Remove(dir, class.Name); err != nil {
			return verdict.HostCannot("cannot remove the old receipt: "+err.Error(), "make the state folder writable")
		}
	}
	return nil
}

// Decide runs whatever has not run yet, and returns the report. It writes no receipt.
func (s *Session) Decide(ctx context.Context) (*report.Report, error) {
	subjects := []verdict.Subject{}
	for _, class := range s.Classes {
		subjects = append(subjects, class.decide(ctx)...)
	}
	var inputs []verdict.Input
	for _, class := range s.Classes {
		targets, read := class.decideTargets()
		subjects, inputs = append(subjects, targets...), append(inputs, read...)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result := report.New(s.profile.Policy, s.began, s.options.Live, subjects, inputs...)
	result.Only, result.Full, result.ProfileDigest = s.options.Only, s.options.Full, s.profile.Digest
	if result.GivenImage = s.options.Image != ""; s.options.Live {
		name, _ := os.Hostname() // it only labels the report
		result.Host = &report.Host{Name: name, Kernel: receipt.Kernel()}
		if s.engine != nil {
			result.Host.Cgroup = s.engine.Cgroups.Mode()
		}
		if s.daemon != nil {
			result.Host.Docker = s.daemon.Version()
		}
	}
	for _, class := range s.Classes {
		if class.unpinned {
			result.Lock = s.lock
		}
	}
	return result, nil
}

// Finish is Decide, and then the receipts.
func (s *Session) Finish(ctx context.Context) (*report.Report, error) {
	result, err := s.Decide(ctx)
	if err != nil || s.throughDocker() { // a receipt is for `sandvet run`, which never goes through Docker
		return result, err
	}
	for i, class := range s.Classes {
		err = errors.Join(err, class.settleReceipt(&result.Subjects[i], result.Expires))
	}
	return result, err
}

// HostCannot reports whether the host keeps every class from running its fixtures.
func (s *Session) HostCannot() bool {
	for _, class := range s.Classes {
		if class.subject.HostProblem == nil {
			return false
		}
	}
	return true
}

// ObjectTo keeps every class from holding, for a reason that only the caller can see.
func (s *Session) ObjectTo(problem verdict.Finding) {
	for _, class := range s.Classes {
		class.subject.SuiteProblem = &problem
	}
}

func (s *Session) say(format string, args ...any) {
	if s.options.Progress != nil {
		s.options.Progress(fmt.Sprintf(format, args...))
	}
}
