package action

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/support/safetext"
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
		if err == nil && !ast.IsGenerated(file) {
			names = append(names, testsIn(file)...)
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

// readTests returns how each test ended, and the output less that of the tests that passed or were skipped.
func readTests(output string) (ends map[string]string, failures string) {
	ends = map[string]string{}
	for line := range strings.Lines(output) {
		if found := testLine.FindStringSubmatch(line); found != nil {
			ends[found[2]] = cmp.Or(found[1], ends[found[2]])
		}
	}
	var kept strings.Builder
	var current string
	for line := range strings.Lines(output) {
		if found := testLine.FindStringSubmatch(line); found != nil {
			current = found[2]
		}
		if ends[current] != "PASS" && ends[current] != "SKIP" {
			kept.WriteString(line)
		}
	}
	return ends, kept.String()
}

// notRun leaves out skips under mode: check, where every test of a fixture has one.
func (s *step) notRun(ends map[string]string) []string {
	names := slices.DeleteFunc(slices.Clone(s.ownTests), func(name string) bool { return ends[name] != "" })
	for _, name := range slices.Sorted(maps.Keys(ends)) {
		top, _, _ := strings.Cut(name, "/")
		if s.Live && ends[name] == "SKIP" && slices.Contains(s.ownTests, top) {
			names = append(names, name)
		}
	}
	return names
}

func (s *step) isDebugging() bool { return s.runner.Getenv("RUNNER_DEBUG") == "1" }

// publishTests never changes the verdict, which the report has.
func (s *step) publishTests(output string, held bool) {
	ends, failures := readTests(output)
	if !s.isDebugging() {
		output = failures
	}
	if len(output) > len("PASS\n") {
		s.runner.Fold("What the tests printed", func(log io.Writer) { fmt.Fprint(log, output) })
	}
	if names := s.notRun(ends); held && len(names) > 0 {
		s.runner.Warningf("These tests of your own were skipped or not built, and show nothing: %s. "+
			"Only the suite's own folder is built, with no tags, and root does not get the job's variables.",
			safetext.Shorten(strings.Join(names, ", "), 1000))
	}
}
