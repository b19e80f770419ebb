package action

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// noSuite is said in the log and in the summary.
const noSuite = "No suite was compiled, since this runner has no Go " + module.GoVersion +
	" or later that can get its modules. sandvet ran the same checks itself."

// program returns the start of the command line that does the checks. That is the compiled suite, or on a runner with
// no Go this program itself, and s.suite is then empty.
func (s *step) program(ctx context.Context) ([]string, error) {
	source, err := sys.RealPath(cmp.Or(s.runner.Getenv("GITHUB_ACTION_PATH"), module.Source()))
	if err != nil {
		return nil, fmt.Errorf("finding the Action's own checkout: %w", err)
	}
	mustBuild := s.suite != "" && (!s.foundSuite || s.ownTests != nil)
	if err := s.provideSuite(source); err != nil {
		return nil, err
	}
	binary := filepath.Join(s.scratch, suiteFile)
	argv := []string{binary, fmt.Sprint("-test.v=", s.isDebugging() || s.ownTests != nil)}
	key := suiteKey(s.runner.Getenv("SANDVET_SOURCE_KEY"), s.suite)
	if s.cache.takeSuite(key, binary, s.Progress) {
		return argv, nil
	}

	switch err := s.readyGo(ctx, source, mustBuild); {
	case err != nil && (mustBuild || ctx.Err() != nil): // nothing else would run the user's own tests
		return nil, verdict.HostCannot("this runner has no Go that can build the suite in "+s.suite+": "+err.Error(),
			"add actions/setup-go with go-version "+module.GoVersion+" or later just before this step, "+
				"and let it reach a module proxy")
	case err != nil:
		self, err := os.Executable()
		s.suite, s.hasNoSuite = "", true
		return []string{self, VerifyCommand, "-sandvet.profile=" + s.Profile}, err
	}
	if err := s.build(ctx, source, binary); err != nil {
		return nil, verdict.BadUsage("cannot build the suite: "+err.Error(),
			"a committed suite needs the go.mod that `sandvet gen` wrote, and its own tests must compile")
	}
	s.cache.keepSuite(key, binary)
	return argv, nil
}

// readyGo gets the modules. Only a suite that must be built is worth the download of a newer Go as well.
func (s *step) readyGo(ctx context.Context, source string, mustBuild bool) error {
	env := []string{"GOWORK=off"}
	if !mustBuild {
		env = append(env, "GOTOOLCHAIN=local")
	}
	if err := module.Go(ctx, source, env, "list", "-m"); err != nil {
		return err
	}
	s.Progress("downloading Go modules")
	return module.Go(ctx, source, env, "list", "-deps", "./suites")
}

// findSuite takes the profile's committed suite where the step names none, so that the user's own tests are not left
// out for want of an input.
func (s *step) findSuite() error {
	if s.suite != "" {
		return nil
	}
	found := slices.DeleteFunc(gen.Find(".", s.Profile), func(suite gen.Suite) bool {
		return s.Class != "" && suite.Class != "" && suite.Class != s.Class
	})
	var dirs []string
	for _, suite := range found {
		dirs = append(dirs, suite.Dir)
	}
	switch {
	case len(found) > 1, len(found) == 1 && found[0].Class != "" && s.Class == "":
		return verdict.BadUsage("the profile has a committed suite in "+strings.Join(dirs, " and in ")+
			", and no one suite is for just what this step covers", "give each a step of its own, with suite and class")
	case len(found) == 1:
		s.suite, s.foundSuite = found[0].Dir, true
	}
	return nil
}

func (s *step) provideSuite(source string) (err error) {
	if s.suite == "" {
		s.suite = filepath.Join(s.kept, "suite")
		_, err = gen.Write(gen.Options{Profile: s.Profile, Class: s.Class, Out: s.suite, Source: source})
		return err
	}
	// A committed suite may be for every class, or for just the one that this step runs.
	var changes *gen.Changes
	for _, class := range slices.Compact([]string{"", s.Class}) {
		changes, err = gen.Check(gen.Options{Profile: s.Profile, Class: class, Out: s.suite})
		if err != nil || !changes.Stale() {
			return err
		}
	}
	return &verdict.Error{
		Exit: verdict.ExitFailed, Position: verdict.Position{File: s.Profile},
		Problem: fmt.Sprintf("the suite in %s is stale (%s)", s.suite, changes),
		Fix:     fmt.Sprintf("run `sandvet gen --profile %s --out %s`, and commit the result", s.Profile, s.suite),
	}
}

// build uses a workspace of its own, so that nothing is written to the user's checkout.
func (s *step) build(ctx context.Context, source, binary string) error {
	s.Progress("compiling the suite, which takes some minutes on a new runner; the tool cache then keeps it")
	suite, err := sys.RealPath(s.suite)
	if err != nil {
		return err
	}
	workspace := "off"
	if root := module.Root(suite); module.PathAt(root) != module.Path {
		workspace = filepath.Join(s.scratch, "go.work")
		if err := os.WriteFile(workspace, module.Workspace(cmp.Or(root, suite), source), 0o600); err != nil {
			return err
		}
	}
	env := []string{"GOWORK=" + workspace}
	// A failed assertion quotes its source. In a later run this folder has another name, so it goes by the working one.
	// Go's flags cannot escape a quote, and a path with one only loses the quotation.
	relative := "-gcflags=.='-trimpath=" + strings.ReplaceAll(suite, "'", "") + "'"
	return module.Go(ctx, suite, env, "test", "-c", "-vet=off", "-ldflags=-s -w", relative, "-o", binary, ".")
}
