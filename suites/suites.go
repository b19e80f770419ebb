// Package suites is what generated tests import. It asks the program sandvet for each result, and finds that program
// in $SANDVET or on PATH. `sandvet gen` writes a copy of this package into each suite.
//
// A suite runs its controls and mutations anywhere. Its fixtures run only with
//
//	go test -sandvet.live
//
// on a Linux host with gVisor, and then one that cannot run is a failure. Only sandvet needs root, which it gets
// through sudo. The other flags are -sandvet.full, -sandvet.engine, -sandvet.class, -sandvet.image and -sandvet.state,
// which mean what they do to `sandvet verify`, and -sandvet.report, which names a file for the JSON report.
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
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// Config is what a suite was generated from.
type Config struct {
	// Profile is relative to the suite's folder.
	Profile string
	// Class is empty for a suite that has every class.
	Class string
	// Revision is that of the checks that the suite has tests for.
	Revision int
	// Needs names a release of sandvet that can run the suite, as every later one can.
	Needs string
}

// Suite is one generated suite.
type Suite struct {
	config  Config
	classes []string
	flags   flags
	program *program
	uncache sync.Once
	tests   tests
}

// New returns a suite. Nothing is read until Main.
func New(config Config) *Suite { return &Suite{config: config} }

// Of names the classes that EachClass covers, and returns the suite.
func (s *Suite) Of(classes ...string) *Suite {
	s.classes = classes
	return s
}

// Live reports whether the fixtures are being run.
func (s *Suite) Live() bool { return s.flags.Live }

// Main runs the tests, and returns the exit status. Call it from TestMain.
func (s *Suite) Main(m *testing.M) int {
	s.flags.parse()
	// A run that gives no report must not leave an earlier one. If this fails, so does the writing of the new one.
	_ = os.Truncate(s.flags.report, 0)
	if testFlag("test.list") != "" {
		return m.Run()
	}
	// Only `go test` sets this. Without it, a test that calls os.Exit(0) would end a built suite as if it had passed.
	_ = flag.Set("test.paniconexit0", "true") // package testing defines it

	var err error
	if s.program, err = startProgram(s.config); err != nil {
		say(err.Error())
		return exitHostCannot
	}
	defer s.program.close()
	dir, _ := os.Getwd() // sandvet starts in the same folder, and reports one that is gone
	opened := s.program.ask(request{Ask: "open", Protocol: protocol, Config: &s.config, Dir: dir, Flags: &s.flags})
	if opened.Fail != "" {
		return opened.end(false)
	}
	s.flags.Live, s.flags.Class = opened.Live, opened.Class
	// Where the host can run nothing, the report says so once, in place of a failure from every fixture.
	hasFailed := !opened.HostCannot && m.Run() != 0
	return s.finish(hasFailed)
}

// finish has sandvet decide, and prints or saves its report.
func (s *Suite) finish(hasFailed bool) int {
	decided := s.program.ask(request{Ask: "finish", Failed: hasFailed, Skipped: s.tests.skippedByUs()})
	if s.flags.report == "" || decided.Report == "" {
		if _, err := fmt.Print(decided.Text); err != nil {
			decided.Fail = err.Error()
		}
	} else if err := os.WriteFile(s.flags.report, []byte(decided.Report), 0o666); err != nil {
		decided.Fail = fmt.Sprintf("cannot write the report: %v; name a file in a folder that can be written", err)
		decided.Exit = exitBadInput
	}
	if decided.Detail != "" {
		say(decided.Detail)
	}
	return decided.end(hasFailed)
}

// defeatCache keeps `go test` from reusing a pass after the profile has changed. Go watches only the files that a test
// itself opens, and sandvet is what reads the profile. Go does watch every folder that a test changes into, and the
// test binary's is a new one each time.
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

var errNoMain = errors.New("TestMain must call Suite.Main")

// Stale returns an error if the generated files do not assert what the profile says now.
func (s *Suite) Stale() error {
	if s.program == nil {
		return errNoMain
	}
	s.defeatCache()
	if problem := s.program.ask(request{Ask: "stale"}).Fail; problem != "" {
		return errors.New(problem)
	}
	return nil
}

// Class runs test as a subtest for one class. If every such subtest of t is skipped, so is t, once it has ended.
func (s *Suite) Class(t *testing.T, name string, test func(t *testing.T, class *Class)) {
	t.Helper()
	s.begin(t)
	subtests := s.subtestsOf(t)
	if s.flags.Class != "" && s.flags.Class != name {
		return
	}
	subtests.run(name, func(t *testing.T) {
		t.Helper()
		s.begin(t)
		class := &Class{suite: s, name: name, test: t}
		class.ask(t, request{Ask: "class"})
		class.run(t, test)
	})
}

// Classes is Class for each of these.
func (s *Suite) Classes(t *testing.T, names []string, test func(t *testing.T, class *Class)) {
	t.Helper()
	s.subtestsOf(t) // with no names, the test is a skip too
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

// Verdict runs whatever has not run yet, and returns the decision over every class. If that is a failure, and a test
// has failed already, it skips this one.
func (s *Suite) Verdict(t *testing.T) Verdict {
	t.Helper()
	s.begin(t)
	decided := s.obey(t, s.program.ask(request{Ask: "verdict"}))
	return Verdict{Status: decided.Result, Policy: decided.Policy, detail: decided.Detail}
}
