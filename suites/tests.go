package suites

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// tests is what a suite keeps about the tests that are running.
type tests struct {
	mutex    sync.Mutex
	subtests map[*testing.T]*subtests
	// skipped names each that this package skipped, so that the Action can tell it from one that skipped itself.
	skipped []string
}

func (t *tests) skippedByUs() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.skipped)
}

// begin has sandvet told as soon as the test fails. The end of the suite never comes after a panic.
func (s *Suite) begin(t *testing.T) {
	t.Helper()
	if s.program == nil {
		t.Fatal(errNoMain)
	}
	s.defeatCache()
	isOwn := isCalledByOwnTest()
	t.Cleanup(func() {
		if t.Failed() {
			s.program.ask(request{Ask: "failed", Test: t.Name(), Own: isOwn}).end(true)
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

// obey fails or skips the test if the answer says so, and otherwise returns the answer.
func (s *Suite) obey(t testing.TB, a answer) answer {
	t.Helper()
	if a.Fail != "" {
		t.Fatal(a.Fail)
	} else if a.Skip != "" {
		s.skip(t, a.Skip)
	}
	return a
}

// skip is the one way that this package skips a test.
func (s *Suite) skip(t testing.TB, why ...any) {
	t.Helper()
	s.tests.mutex.Lock()
	s.tests.skipped = append(s.tests.skipped, t.Name())
	s.tests.mutex.Unlock()
	if len(why) > 0 {
		t.Log(why...)
	}
	t.SkipNow()
}

// subtests are those that this package runs for one test. Go would pass a test whose subtests were all skipped.
type subtests struct {
	parent *testing.T
	anyRan atomic.Bool
}

// subtestsOf returns those of a test, which is then skipped at its end unless one of them ran.
func (s *Suite) subtestsOf(t *testing.T) *subtests {
	s.tests.mutex.Lock()
	defer s.tests.mutex.Unlock()
	if s.tests.subtests == nil {
		s.tests.subtests = map[*testing.T]*subtests{}
	}
	if s.tests.subtests[t] == nil {
		all := &subtests{parent: t}
		s.tests.subtests[t] = all
		t.Cleanup(func() {
			if !all.anyRan.Load() && !t.Failed() && !t.Skipped() {
				s.markSkipped(t)
			}
		})
	}
	return s.tests.subtests[t]
}

// markSkipped is for a test that has ended. A skip stops its goroutine, and the test's own may yet have to report.
func (s *Suite) markSkipped(t testing.TB) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.skip(t)
	}()
	<-done
}

func (all *subtests) run(name string, test func(t *testing.T)) {
	all.parent.Helper()
	all.parent.Run(name, func(t *testing.T) {
		t.Helper()
		// Clean-ups run last to first, so this one sees a skip that a later one has made.
		t.Cleanup(func() {
			if !t.Skipped() {
				all.anyRan.Store(true)
			}
		})
		test(t)
	})
}
