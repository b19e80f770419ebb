// Package verify does the main job: controls, mutations, fixtures, report and receipt. The CLI and generated suites
// both go through a Session, which is why they give the same results. Start with Open.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/receipt"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to check.
type Options struct {
	Profile, Class string
	// Loaded, if set, is the file that Profile names, as it was read earlier.
	Loaded *profile.Profile
	// Live runs the fixtures. Without it, nothing needs root, a runtime or a network.
	Live bool
	Only []string
	// Context names files that describe the engine or the cluster, for a check of files.
	Context []string
	Search  Search
	// Cluster is for a check that asks one, or for a live run on its Nodes.
	Cluster Cluster
	Nodes   kubernetes.Nodes
	// Selective says that the caller will ask for only some results, as `go test -run` does.
	Selective bool

	// Engine narrows the run to one. With none, each class's targets choose. NoTargets does not even read those.
	Engine    string
	NoTargets bool
	State     string
	// IsSuite says that a suite's tests run in this session, so that passing answers for a test that failed earlier.
	// ClearFailedTest is the operator's word in place of that.
	IsSuite, ClearFailedTest bool
	// Image replaces each class's own.
	Image string
	Full  bool
	// Timeout bounds each request for an image, and Pulled is a folder that Pull filled.
	Timeout time.Duration
	Pulled  string
	// Releases is a folder where Pull keeps releases of gVisor, and a live session looks before it downloads one.
	Releases string
	// Insecure lets a registry be asked over plain HTTP.
	Insecure bool
	// Handover, if set, stands in for this process's variables, commands and client settings.
	Handover *Handover
	// Progress, if set, is told what is going on, one line at a time.
	Progress func(line string)

	// TestEngine and TestHost stand in for Engine and State, in a test on the fake.
	TestEngine engine.Engine
	TestHost   *engine.Host
}

// Session is one run over a profile's classes.
type Session struct {
	Classes []*Class

	options Options
	profile *profile.Profile
	lock    *lockfile.Lock
	began   time.Time
	digests *runtimes.Digests
	// named is nil unless the options name an engine. engines has each that a class goes through.
	named   engine.Engine
	engines []engine.Engine
	// host is nil until an engine asks for it.
	host *engine.Host
	// These hold what is in the lock only because this session put it there.
	resolvedImages, measuredRuntimes map[string]bool
	// objection is what ObjectTo was given.
	objection *verdict.Finding
	// nodes is nil until a cluster's have been visited. isSample says that not all of them were to be.
	nodes    *report.Nodes
	isSample bool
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
		class.chooseEngines()
		class.objectToRenamedRelease()
	}
	if options.Cluster.Ask {
		if err := s.askCluster(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close gives back what the session took from its engines. The caller of Open must call it.
func (s *Session) Close() {
	for _, each := range s.engines {
		each.Close()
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

func load(options Options) (_ *Session, err error) {
	s := &Session{options: options, began: time.Now(), digests: runtimes.NewDigests(nil)}
	s.named, s.host = options.TestEngine, options.TestHost
	if s.named == nil && options.Engine != "" {
		if s.named, err = engines.New(options.Engine); err != nil {
			return nil, err
		}
	}
	s.resolvedImages, s.measuredRuntimes = map[string]bool{}, map[string]bool{}
	s.profile = options.Loaded
	if s.profile == nil {
		if s.profile, err = profile.Load(options.Profile); err != nil {
			return nil, err
		}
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
	for _, class := range s.Classes {
		if err := class.pin(ctx); err != nil {
			return err
		}
	}
	s.warnOfMovedTags(ctx)
	if err := cmp.Or(s.configureCluster(), s.importClients()); err != nil {
		return err
	}
	unreachable, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for _, class := range s.Classes {
		unmeasured := class.subject
		for _, each := range class.engines {
			class.subject = unmeasured
			class.subject.Notes = slices.Clip(unmeasured.Notes)
			class.measureRuntime(ctx, each)
			if err := unreachable[each.Name()]; err != nil {
				class.subject.HostProblem = verdict.FindingOf(err)
			}
			class.checkStatically()
			if err := class.setUpLaunchers(ctx, each); err != nil {
				return err
			}
		}
		if s.named == nil {
			class.failUnlaunchable()
		}
	}
	if s.cluster() != nil {
		return s.visitNodes(ctx)
	}
	return ctx.Err()
}

// Decide runs whatever has not run yet, and returns the report. It writes no receipt.
func (s *Session) Decide(ctx context.Context) (*report.Report, error) {
	return s.conclude(ctx, false)
}

// Finish is Decide, with the receipts.
func (s *Session) Finish(ctx context.Context) (*report.Report, error) { return s.conclude(ctx, true) }

func (s *Session) conclude(ctx context.Context, withReceipts bool) (_ *report.Report, err error) {
	decisions := map[*Class]decision{}
	for _, class := range s.Classes {
		decisions[class] = s.decideClass(ctx, class)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	subjects := []verdict.Subject{}
	for _, class := range s.Classes {
		if withReceipts {
			err = errors.Join(err, class.settleReceipt(decisions[class], report.ExpiryOf(s.began)))
		}
		subjects = append(subjects, decisions[class].subjects...)
	}
	return s.report(subjects), err
}

// report adds the targets that were only read.
func (s *Session) report(subjects []verdict.Subject) *report.Report {
	var inputs []verdict.Input
	for _, class := range s.Classes {
		targets, read := class.decideTargets()
		subjects, inputs = append(subjects, targets...), append(inputs, read...)
	}
	result := report.New(s.profile.Policy, s.began, s.options.Live, subjects, inputs...)
	result.Only, result.Full, result.ProfileDigest = s.options.Only, s.options.Full, s.profile.Digest
	result.GivenImage, result.Nodes = s.options.Image != "", s.nodes
	if s.options.Live {
		name, _ := os.Hostname() // it only labels the report
		result.Host = &verdict.Machine{Name: name, Kernel: receipt.Kernel()}
		if s.host != nil {
			result.Host.Cgroup = s.host.Cgroups.Mode()
		}
		for _, each := range s.engines {
			if !isCluster(each) || len(s.engines) == 1 {
				each.Describe(result.Host)
			}
		}
		for _, class := range s.Classes {
			result.LeftOut = append(result.LeftOut, class.leftOut()...)
		}
	}
	if slices.ContainsFunc(s.Classes, func(class *Class) bool { return class.unpinned }) {
		result.Lock = s.lock
	}
	return result
}

// HostCannot reports whether the host keeps every class from running its fixtures.
func (s *Session) HostCannot() bool {
	hostCan := func(l *launcher) bool { return l.Subject.HostProblem == nil }
	for _, class := range s.Classes {
		if slices.ContainsFunc(class.launchers, hostCan) ||
			len(class.launchers) == 0 && class.subject.HostProblem == nil {
			return false
		}
	}
	return true
}

// ObjectTo keeps every class from earning a receipt, for a reason that only the caller can see. It is reported as the
// problem of each class that has none of its own.
func (s *Session) ObjectTo(problem verdict.Finding) { s.objection = &problem }

// decideClass adds the caller's objection only where the class's own results do not already explain a failure.
func (s *Session) decideClass(ctx context.Context, class *Class) decision {
	class.subject.SuiteProblem = class.failedTest()
	decided := class.decide(ctx)
	targets, inputs := class.decideTargets()
	failed := func(subject verdict.Subject) bool { return !subject.Status.Held() }
	explained := verdict.AnyProblem(inputs) || slices.ContainsFunc(slices.Concat(decided.subjects, targets), failed)
	if s.objection == nil || explained {
		return decided
	}
	class.subject.SuiteProblem = s.objection
	return class.decide(ctx)
}

func (s *Session) say(format string, args ...any) {
	if s.options.Progress != nil {
		s.options.Progress(fmt.Sprintf(format, args...))
	}
}
