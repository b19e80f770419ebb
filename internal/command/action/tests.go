package action

import (
	"cmp"
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

var (
	testName = regexp.MustCompile(`^Test(\P{Ll}|$)`)
	// testLine is how `go test -v` says whose lines follow, or how a test ended.
	testLine = regexp.MustCompile(`^\s*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- (PASS|FAIL|SKIP):) +(\S*)`)
)

// findOwnTests reads the source, and so also finds those that the build leaves out: behind a tag, or in a subfolder.
func findOwnTests(suite string) (names []string) {
	if suite == "" {
		return nil
	}
	// The build names a file that cannot be read.
	_ = filepath.WalkDir(suite+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{"testdata", "vendor"}, entry.Name()) {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			names = append(names, "those in "+path)
		} else if !ast.IsGenerated(file) {
			for _, name := range testsIn(file) {
				// Only the suite's own folder is built, and no two tests of one name can both be.
				if filepath.Dir(path) != filepath.Clean(suite) || slices.Contains(names, name) {
					name += " in " + path
				}
				names = append(names, name)
			}
		}
		return nil
	})
	return names
}

func testsIn(file *ast.File) (names []string) {
	for _, each := range file.Decls {
		test, ok := each.(*ast.FuncDecl)
		if ok && test.Recv == nil && testName.MatchString(test.Name.Name) && test.Name.Name != "TestMain" {
			names = append(names, test.Name.Name)
		}
	}
	return names
}

// testOutput is what a suite's tests printed.
type testOutput struct {
	all string
	// ends has PASS, FAIL or SKIP for each test, or "" for one that never ended.
	ends map[string]string
	// skippedByUs has those that package suites skipped.
	skippedByUs map[string]bool
	// failures is all, less the lines of the tests that passed or were skipped.
	failures string
}

func readTests(output string) testOutput {
	read := testOutput{all: output, ends: map[string]string{}, skippedByUs: map[string]bool{}}
	for line := range strings.Lines(output) {
		if found := testLine.FindStringSubmatch(line); found != nil {
			read.ends[found[2]] = cmp.Or(found[1], read.ends[found[2]])
		}
	}
	var kept strings.Builder
	var current string
	for line := range strings.Lines(output) {
		if found := testLine.FindStringSubmatch(line); found != nil {
			current = found[2]
		} else if strings.HasSuffix(line, ": "+verify.SkipMark+"\n") {
			read.skippedByUs[current] = true
		}
		if read.ends[current] != "PASS" && read.ends[current] != "SKIP" {
			kept.WriteString(line)
		}
	}
	read.failures = kept.String()
	return read
}

// notRun returns the user's tests that were not built, or that skipped themselves. Under mode: check such a skip is
// expected, of a test that needs a sandbox.
func (s *step) notRun(tests testOutput) []string {
	names := slices.DeleteFunc(slices.Clone(s.ownTests), func(name string) bool { return tests.ends[name] != "" })
	for _, name := range slices.Sorted(maps.Keys(tests.ends)) {
		top, _, _ := strings.Cut(name, "/")
		if s.Live && tests.ends[name] == "SKIP" && !tests.skippedByUs[name] && slices.Contains(s.ownTests, top) {
			names = append(names, name)
		}
	}
	return names
}

func (s *step) isDebugging() bool { return s.runner.Getenv("RUNNER_DEBUG") == "1" }

func (s *step) publishTests(tests testOutput) {
	output := tests.failures
	if s.isDebugging() {
		output = tests.all
	}
	if len(output) > len("PASS\n") {
		s.runner.Fold("What the tests printed", func(log io.Writer) { fmt.Fprint(log, output) })
	}
}

// requireOwnTests fails a report that held, for each test of the user's that showed nothing. The suite cannot see
// those, nor one that ended it, so their receipts are withdrawn from here. The result is nil if the suite gave none.
func (s *step) requireOwnTests(ctx context.Context, tests testOutput, result *report.Report) error {
	names := slices.DeleteFunc(slices.Clone(s.ownTests), func(name string) bool {
		end, started := tests.ends[name]
		return !started || end == "PASS" || end == "SKIP"
	})
	if notRun := s.notRun(tests); result != nil && result.Status.Held() && len(notRun) > 0 {
		names = notRun
		result.FailSuite(verdict.Finding{
			Message: "these tests of your own were skipped or not built, and show nothing: " + listOfTests(names),
			Fix: "make each run, or remove it: only the suite's own folder is built, with no tags, " +
				"and root does not get the job's variables",
		})
	}
	if len(names) == 0 || !s.Live {
		return nil
	}
	return s.withdrawReceipts(ctx, listOfTests(names))
}

func listOfTests(names []string) string { return safetext.Shorten(strings.Join(names, ", "), 1000) }

func (s *step) withdrawReceipts(ctx context.Context, failedTests string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	argv := []string{
		self, VerifyCommand, "-sandvet.handover", "-sandvet.profile=" + s.Profile, "-sandvet.class=" + s.Class,
		"-sandvet.engine=" + s.Engine, "-sandvet.image=" + s.Image, "-sandvet.failed-test=" + failedTests,
	}
	if s.needsSudo() {
		elevate, err := s.sudo(ctx)
		if err != nil {
			return err
		}
		argv = append(elevate, argv...)
	}
	var said safetext.Excerpt
	if exit, err := runToEnd(ctx, "", argv, s.Handover, io.Discard, &said); err != nil || exit == verdict.ExitHeld {
		return err
	}
	return verdict.HostCannot("a test failed, and the receipts cannot be withdrawn: "+said.LastLine(),
		"fix that, and run the step again")
}
