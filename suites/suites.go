// Package suites is what generated tests import. Its subfolders are example profiles.
//
// A suite runs its controls and mutations anywhere. Its fixtures run only with
//
//	go test -sandvet.live
//
// as root on a Linux host with gVisor, and then one that cannot run is a failure. The other flags are -sandvet.full,
// -sandvet.engine, -sandvet.class, -sandvet.image and -sandvet.state, which mean what they do to `sandvet verify`, and
// -sandvet.report, which names a file for the JSON report.
//
// With -sandvet.cluster it sends the classes' Pods, and each hostile edit of them, to a Kubernetes API server as dry
// runs. -sandvet.kubeconfig, -sandvet.kube-context and -sandvet.namespace mean what they do to `sandvet check`.
//
// With -sandvet.live -sandvet.engine=kubernetes the fixtures run on that cluster's nodes, and need no root here. Each
// node is a subtest. -sandvet.nodes, -sandvet.parallel and -sandvet.node-timeout are as for `sandvet verify`.
//
// Hand-written tests in the suite's folder can use the generated variable too:
//
//	func TestNoHomeDirectories(t *testing.T) {
//		suite.Class(t, "python-offline-small", func(t *testing.T, class *suites.Class) {
//			spec := class.Spec()
//			spec.Set(t, "/oci/mounts/-", `{"type": "bind", "source": "/home", "destination": "/home"}`)
//			assert.DeepEqual(t, spec.DeniedBy(), []string{"mounts", "sockets"})
//		})
//	}
package suites

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Config is what a suite was generated from.
type Config struct {
	// Profile is relative to the suite's folder.
	Profile string
	// Class is empty for a suite that has every class.
	Class string
	// Revision is that of the checks that the suite has tests for. Zero is the first.
	Revision int
}

// Suite is one generated suite.
type Suite struct {
	config  Config
	options verify.Options
	report  string
	ctx     context.Context
	session *verify.Session
	uncache sync.Once
}

// New returns a suite. Nothing is read until Main.
func New(config Config) *Suite { return &Suite{config: config} }

// Live reports whether the fixtures are being run.
func (s *Suite) Live() bool { return s.options.Live }

// Main runs the tests, and returns the exit status. Call it from TestMain.
func (s *Suite) Main(m *testing.M) int {
	lifeline, handover := s.parseFlags()
	if testFlag("test.list") != "" {
		return m.Run()
	}
	// This comes before signals are caught, so that they still end the wait. There is nothing to clean up yet.
	if handover {
		if err := json.NewDecoder(os.Stdin).Decode(&s.options.Handover); err != nil || s.options.Handover == nil {
			safetext.Say("standard input does not start with what the Action hands over; leave out -sandvet.handover")
			return int(verdict.ExitBadInput)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s.ctx = ctx
	if lifeline {
		// If the parent is gone, so is our output, and dying of that would skip the clean-up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
			stop()
		}()
	}
	exit, err := s.run(m.Run)
	if ctx.Err() != nil {
		safetext.Say("interrupted, and cleaned up")
		return int(verdict.ExitFailed)
	}
	if err != nil {
		safetext.Say(err.Error())
	}
	return int(verdict.Worst(exit, verdict.ExitOf(err)))
}

func (s *Suite) parseFlags() (lifeline, handover bool) {
	options := &s.options
	flag.BoolVar(&options.Live, "sandvet.live", false, "run the live fixtures; needs root and gVisor")
	flag.BoolVar(&options.Full, "sandvet.full", false, "test slow limits at their real values")
	flag.StringVar(&options.Engine, "sandvet.engine", "",
		"what starts the sandboxes: "+strings.Join(engines.Names(), " or "))
	flag.StringVar(&options.Class, "sandvet.class", "", "run only this class")
	flag.StringVar(&options.Image, "sandvet.image", "", "verify this image in place of the profile's")
	flag.StringVar(&options.State, "sandvet.state", "", "the state folder")
	cluster := &options.Cluster
	flag.BoolVar(&cluster.Ask, "sandvet.cluster", false, "prove that a cluster refuses hostile Pods, with dry runs")
	flag.StringVar(&cluster.Kubeconfig, "sandvet.kubeconfig", "", "the kubeconfig; the default is as for kubectl")
	flag.StringVar(&cluster.Context, "sandvet.kube-context", "", "the context in the kubeconfig")
	flag.StringVar(&cluster.Namespace, "sandvet.namespace", "", "the namespace, in place of the class's")
	flag.StringVar(&options.Nodes.Selector, "sandvet.nodes", "", "only the nodes that this selector matches")
	flag.IntVar(&options.Nodes.Parallel, "sandvet.parallel", 0, "the number of nodes to verify at once")
	flag.DurationVar(&options.Nodes.Timeout, "sandvet.node-timeout", 0, "the longest that one node may take")
	flag.StringVar(&s.report, "sandvet.report", "", "write the JSON report to this file, and print none")
	flag.StringVar(&options.Pulled, "sandvet.pulled", "",
		"for the Action: a folder of images that were pulled before sudo")
	flag.BoolVar(&lifeline, "sandvet.lifeline", false,
		"for the Action: stop when standard input ends, since signals may not get through sudo")
	flag.BoolVar(&handover, "sandvet.handover", false,
		"for the Action: standard input starts with the variables and settings that sudo hides")
	flag.Parse()
	options.Profile, options.Class = filepath.FromSlash(s.config.Profile), cmp.Or(options.Class, s.config.Class)
	options.Selective = testFlag("test.run")+testFlag("test.skip") != "" || testFlag("test.count") == "0"
	// Only `go test` sets this. Without it, a test that calls os.Exit(0) would end a built suite as if it had passed.
	_ = flag.Set("test.paniconexit0", "true") // package testing defines it
	options.Progress = safetext.Say
	return lifeline, handover
}

func testFlag(name string) string { return flag.Lookup(name).Value.String() }

func (s *Suite) run(runTests func() int) (exit verdict.Exit, err error) {
	if err := s.options.Cluster.Validate("-sandvet.cluster"); err != nil && !s.Live() {
		return verdict.ExitHeld, err
	} else if s.options.Cluster.Ask && (s.Live() || s.options.Image != "") {
		// Under sudo the kubeconfig would be root's, and its credential plugin would run as root.
		return verdict.ExitHeld, verdict.BadUsage("-sandvet.cluster goes with neither -sandvet.live nor -sandvet.image",
			"run the suite once for the cluster, and once for this host")
	}
	if s.session, err = verify.Open(s.ctx, s.options); err != nil {
		return verdict.ExitHeld, err
	}
	defer s.session.Close()
	s.sayWhatIsNewer()
	// Where the host can run nothing, the report says so once, in place of a failure from every fixture.
	if !s.session.HostCannot() {
		if status := runTests(); status != 0 {
			exit = verdict.ExitFailed
			s.withdraw()
		}
		if s.options.Selective {
			safetext.Say("only some tests were selected, so this run admits nothing")
			return exit, nil
		}
	}
	if exit != verdict.ExitHeld {
		// A test need not say which class it is about, so its failure counts against all of them.
		s.session.ObjectTo(verdict.Finding{
			Message: "a test of the suite failed",
			Fix:     "see its output; if the profile changed on purpose, run `sandvet gen`",
		})
	}
	// The decision does not depend on which test files are there, so deleting one cannot make a class pass.
	result, err := s.session.Finish(s.ctx)
	if err != nil {
		return exit, err
	}
	exit = verdict.Worst(exit, result.Exit)
	if s.report != "" {
		return exit, result.Save(s.report, "json")
	}
	_, err = fmt.Print(result.Text(false))
	if !s.Live() {
		safetext.Say("static only: no fixture ran. Add -sandvet.live on a host with gVisor.")
	}
	return exit, err
}

// defeatCache keeps `go test` from reusing a pass after the profile has changed. Go watches only the files inside a
// test's own module, and the profile is outside it. It does watch every folder that a test changes into, and the test
// binary's is a new one each time.
func (s *Suite) defeatCache() {
	s.uncache.Do(func() {
		here, hereErr := os.Getwd()
		binary, binaryErr := os.Executable()
		if hereErr != nil || binaryErr != nil {
			return
		}
		if err := os.Chdir(filepath.Dir(binary)); err != nil {
			return
		}
		if err := os.Chdir(here); err != nil {
			panic(fmt.Sprintf("cannot return to the suite's folder: %v", err))
		}
	})
}

func (s *Suite) revision() int { return max(s.config.Revision, check.First) }

func (s *Suite) compare() (*gen.Changes, error) {
	return gen.Check(gen.Options{Profile: s.options.Profile, Class: s.config.Class, Out: "."})
}

// sayWhatIsNewer leaves any error to the test that calls Stale.
func (s *Suite) sayWhatIsNewer() {
	if s.revision() >= check.Revision {
		return
	}
	if changes, err := s.compare(); err == nil {
		for _, note := range changes.Notes {
			safetext.Say(note)
		}
	}
}

// Stale returns an error if the generated files do not assert what the profile says now.
func (s *Suite) Stale() error {
	s.defeatCache()
	changes, err := s.compare()
	if err != nil || !changes.Stale() {
		return err
	}
	s.withdraw()
	command := fmt.Sprintf("sandvet gen --profile %s --out .", s.config.Profile)
	if s.config.Class != "" {
		command += " --class " + s.config.Class
	}
	return fmt.Errorf("the suite is stale (%s); review the profile, and run `%s` in the suite's folder",
		safetext.Line(changes.String()), safetext.Line(command))
}

// Class runs test as a subtest for one class.
func (s *Suite) Class(t *testing.T, name string, test func(t *testing.T, class *Class)) {
	t.Helper()
	s.defeatCache()
	s.withdrawIfFails(t)
	if s.options.Class != "" && s.options.Class != name {
		return
	}
	t.Run(name, func(t *testing.T) {
		t.Helper()
		s.withdrawIfFails(t)
		if s.session == nil {
			t.Fatal("TestMain must call Suite.Main")
		}
		index := slices.IndexFunc(s.session.Classes, func(class *verify.Class) bool { return class.Name == name })
		if index < 0 {
			t.Fatalf("the profile has no class %q; run `sandvet gen`", name)
		}
		(&Class{suite: s, class: s.session.Classes[index], test: t}).run(t, test)
	})
}

// withdrawIfFails does not wait for the end of the suite, which never comes after a panic.
func (s *Suite) withdrawIfFails(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			s.withdraw()
		}
	})
}

// withdraw is for a failure, unless that came of an interruption.
func (s *Suite) withdraw() {
	if s.session != nil && s.ctx.Err() == nil {
		s.session.Withdraw()
	}
}

// Verdict runs whatever has not run yet, and returns the decision over every class.
func (s *Suite) Verdict(t *testing.T) Verdict {
	t.Helper()
	s.defeatCache()
	s.withdrawIfFails(t)
	result, err := s.session.Decide(s.ctx)
	if err != nil {
		t.Fatal(safetext.Line(err.Error()))
	}
	return Verdict{Status: string(result.Status), Policy: result.Policy, failed: result.Failed()}
}
