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
// A class's targets choose the engine, unless -sandvet.engine does. A Pod's fixtures run on a cluster's nodes, and need
// no root here. Each node is a subtest.
// -sandvet.nodes, -sandvet.parallel and -sandvet.node-timeout are as for `sandvet verify`.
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
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Config is what a suite was generated from.
type Config struct {
	// Profile is relative to the suite's folder.
	Profile string
	// Class is empty for a suite that has every class.
	Class string
	// Revision is that of the checks that the suite has tests for.
	Revision int
}

// Suite is one generated suite.
type Suite struct {
	config  Config
	classes []string
	process verify.Process
	ctx     context.Context
	session *verify.Session
	uncache sync.Once
	// hasFailed is set once a test has, and the run can no longer pass.
	hasFailed atomic.Bool
	// generatedFailed is for the one generated test that gives us no testing.T.
	generatedFailed atomic.Bool
}

// New returns a suite. Nothing is read until Main.
func New(config Config) *Suite { return &Suite{config: config} }

// Of names the classes that EachClass covers, and returns the suite.
func (s *Suite) Of(classes ...string) *Suite {
	s.classes = classes
	return s
}

// Live reports whether the fixtures are being run.
func (s *Suite) Live() bool { return s.process.Live }

// Main runs the tests, and returns the exit status. Call it from TestMain.
func (s *Suite) Main(m *testing.M) int {
	s.parseFlags()
	if testFlag("test.list") != "" {
		return m.Run()
	}
	return int(s.process.Main(func(ctx context.Context) (verdict.Exit, error) {
		if s.config.Revision < check.First {
			return verdict.ExitFailed, s.staleError("it is in the first release's form, which no longer runs")
		}
		s.ctx = ctx
		return s.run(m.Run)
	}))
}

func (s *Suite) parseFlags() {
	s.process.AddFlags(flag.CommandLine)
	flag.Parse()
	options := &s.process.Options
	options.Profile, options.Class = filepath.FromSlash(s.config.Profile), cmp.Or(options.Class, s.config.Class)
	options.Selective = testFlag("test.run")+testFlag("test.skip") != "" || testFlag("test.count") == "0"
	// Only `go test` sets this. Without it, a test that calls os.Exit(0) would end a built suite as if it had passed.
	_ = flag.Set("test.paniconexit0", "true") // package testing defines it
}

func testFlag(name string) string { return flag.Lookup(name).Value.String() }

func (s *Suite) run(runTests func() int) (exit verdict.Exit, err error) {
	if err := s.process.Cluster.Validate("-sandvet.cluster"); err != nil && !s.Live() {
		return verdict.ExitHeld, err
	} else if s.process.Cluster.Ask && (s.Live() || s.process.Image != "") {
		// Under sudo the kubeconfig would be root's, and its credential plugin would run as root.
		return verdict.ExitHeld, verdict.BadUsage("-sandvet.cluster goes with neither -sandvet.live nor -sandvet.image",
			"run the suite once for the cluster, and once for this host")
	}
	s.process.IsSuite, s.process.Informational = true, true // it has a test for every fixture
	if s.session, err = verify.Open(s.ctx, s.process.Options); err != nil {
		return verdict.ExitHeld, err
	}
	defer s.session.Close()
	s.sayWhatIsNewer()
	// Where the host can run nothing, the report says so once, in place of a failure from every fixture.
	if !s.session.HostCannot() {
		if status := runTests(); status != 0 {
			exit = verdict.ExitFailed
			s.withdraw()
			if !s.hasFailed.Load() && !s.generatedFailed.Load() { // every generated test says when it fails
				s.failOwnTest("a test of your own")
			}
		}
		if s.process.Selective {
			safetext.Say("only some tests were selected, so this run admits nothing")
			return exit, nil
		}
	}
	if exit != verdict.ExitHeld {
		// A test need not say which class it is about, so its failure counts against all of them.
		s.session.FailAll(verdict.Finding{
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
	if s.process.Report != "" {
		return exit, result.Save(s.process.Report, "json")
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

func (s *Suite) compare() (*gen.Changes, error) {
	return gen.Check(gen.Options{Profile: s.process.Profile, Class: s.config.Class, Out: "."})
}

// sayWhatIsNewer leaves any error to the test that calls Stale.
func (s *Suite) sayWhatIsNewer() {
	if s.config.Revision >= check.Revision {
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
	if err == nil && !changes.Stale() {
		return nil
	}
	s.generatedFailed.Store(true)
	if err != nil {
		return err
	}
	s.withdraw()
	return s.staleError(changes.String())
}

// staleError says why the suite is stale, and gives the command that writes it again.
func (s *Suite) staleError(why string) error {
	command := fmt.Sprintf("sandvet gen --profile %s --out .", s.config.Profile)
	if s.config.Class != "" {
		command += " --class " + s.config.Class
	}
	return fmt.Errorf("the suite is stale (%s); review the profile, and run `%s` in the suite's folder",
		safetext.Line(why), safetext.Line(command))
}

// Class runs test as a subtest for one class.
func (s *Suite) Class(t *testing.T, name string, test func(t *testing.T, class *Class)) {
	t.Helper()
	s.defeatCache()
	s.withdrawIfFails(t)
	if s.process.Class != "" && s.process.Class != name {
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

// Classes is Class for each of these.
func (s *Suite) Classes(t *testing.T, names []string, test func(t *testing.T, class *Class)) {
	t.Helper()
	for _, name := range names {
		s.Class(t, name, test)
	}
}

// EachClass is Class for each of the suite's.
func (s *Suite) EachClass(t *testing.T, test func(t *testing.T, class *Class)) {
	t.Helper()
	s.EachClassBut(t, nil, test)
}

// EachClassBut leaves out those that differ, and have a test of their own.
func (s *Suite) EachClassBut(t *testing.T, others []string, test func(t *testing.T, class *Class)) {
	t.Helper()
	if len(s.classes) == 0 {
		t.Fatal("the suite does not list its classes; run `sandvet gen`")
	}
	isOther := func(name string) bool { return slices.Contains(others, name) }
	s.Classes(t, slices.DeleteFunc(slices.Clone(s.classes), isOther), test)
}

// skipBehind skips a test that another failure keeps from showing anything, so that one cause is one failure. The
// decision of a whole run fails all the same. A run of some tests has none, so there one of them must fail first.
func (s *Suite) skipBehind(t testing.TB, cause string) {
	t.Helper()
	if !s.process.Selective || s.hasFailed.Load() {
		s.skip(t, "not shown: %s", safetext.Line(cause))
	}
}

// withdrawIfFails does not wait for the end of the suite, which never comes after a panic.
func (s *Suite) withdrawIfFails(t testing.TB) {
	isOwn := isCalledByOwnTest()
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		s.hasFailed.Store(true)
		s.withdraw()
		if isOwn {
			s.failOwnTest(t.Name())
		}
	})
}

// isCalledByOwnTest reports whether a test file that was not generated is on the stack.
func isCalledByOwnTest() bool {
	for depth := 1; ; depth++ {
		_, file, _, found := runtime.Caller(depth)
		if !found || strings.HasSuffix(file, "_test.go") {
			return found && !strings.HasSuffix(file, "_gen_test.go")
		}
	}
}

// failOwnTest keeps the receipts withdrawn, under -run too, since `sandvet verify` would never run that test.
func (s *Suite) failOwnTest(name string) {
	if s.session == nil || s.ctx.Err() != nil || !s.Live() {
		return
	}
	if err := s.session.FailTest(name); err != nil {
		safetext.Say("cannot withdraw the receipt: " + err.Error())
	}
}

// skip is the one way that this package skips a test, so that the Action can tell that from a test that skips itself.
func (s *Suite) skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if s.process.Handover != nil {
		t.Log(verify.SkipMark)
	}
	t.Skipf(format, args...)
}

// withdraw is for a failure, unless that came of an interruption.
func (s *Suite) withdraw() {
	if s.session != nil && s.ctx.Err() == nil {
		s.session.Withdraw()
	}
}

// Verdict runs whatever has not run yet, and returns the decision over every class. If that is a failure, and a test
// has failed already, it skips this one.
func (s *Suite) Verdict(t *testing.T) Verdict {
	t.Helper()
	s.defeatCache()
	s.withdrawIfFails(t)
	result, err := s.session.Decide(s.ctx)
	if err != nil {
		t.Fatal(safetext.Line(err.Error()))
	}
	if !result.Status.Held() && s.hasFailed.Load() {
		s.skip(t, "%s, as an earlier test has shown", result.Status)
	}
	return Verdict{Status: string(result.Status), Policy: result.Policy, failed: result.Failed()}
}
