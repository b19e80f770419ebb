package action

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	testName = regexp.MustCompile(`^(Test|Fuzz)(\P{Ll}|$)`)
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
	for _, example := range doc.Examples(file) {
		if example.Output != "" || example.EmptyOutput { // any other is only compiled
			names = append(names, "Example"+example.Name)
		}
	}
	return names
}

// testOutput is what a suite's tests printed.
type testOutput struct {
	all string
	// ends has PASS, FAIL or SKIP for each test, or "" for one that never ended.
	ends map[string]string
	// failures is all, less the lines of the tests that passed or were skipped.
	failures string
}

func readTests(output string) testOutput {
	read := testOutput{all: output, ends: map[string]string{}}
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
		}
		if read.ends[current] != "PASS" && read.ends[current] != "SKIP" {
			kept.WriteString(line)
		}
	}
	read.failures = kept.String()
	return read
}

// notRun returns the user's tests that were not built, or that skipped themselves and are not among skippedByUs. Under
// mode: check such a skip is expected, of a test that needs a sandbox.
func (s *step) notRun(skippedByUs []string) []string {
	ends := s.tests.ends
	names := slices.DeleteFunc(slices.Clone(s.ownTests), func(name string) bool { return ends[name] != "" })
	for _, name := range slices.Sorted(maps.Keys(ends)) {
		top, _, _ := strings.Cut(name, "/")
		if s.Live && ends[name] == "SKIP" && slices.Contains(s.ownTests, top) && !slices.Contains(skippedByUs, name) {
			names = append(names, name)
		}
	}
	return names
}

// failedOwnTests returns those that failed, or that never ended because they ended the suite.
func (s *step) failedOwnTests() []string {
	return slices.DeleteFunc(slices.Clone(s.ownTests), func(name string) bool {
		end, started := s.tests.ends[name]
		return !started || end == "PASS" || end == "SKIP"
	})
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
