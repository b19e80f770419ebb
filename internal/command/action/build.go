package action

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/gen"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// noSuite is said in the log and in the summary.
const noSuite = "No suite was compiled, since this runner has no Go " + gen.GoVersion +
	" or later that can get its modules. sandvet ran the same checks itself."

// readyGo gets the suite's modules, and returns the variables to build it with. The suite gets this release's client,
// and nothing is written to the user's checkout. On a runner that has no Go it returns nil, unless mustBuild says that
// nothing else would run the user's own tests.
func (s *step) readyGo(ctx context.Context, mustBuild bool) (env []string, err error) {
	if s.realSuite, err = sys.RealPath(s.suite); err != nil {
		return nil, err
	}
	workspace, err := gen.Lend(s.realSuite, s.scratch)
	if err != nil {
		return nil, verdict.BadUsage("cannot build the suite: "+err.Error(), "run `sandvet gen`, and commit the result")
	}
	env = []string{"GOWORK=" + workspace}
	if !mustBuild {
		env = append(env, "GOTOOLCHAIN=local") // it is not worth the download of another Go
	}
	switch err := module.Go(ctx, s.realSuite, env, "list", "-deps", module.Path+"/suites"); {
	case err == nil:
		return env, nil
	case mustBuild:
		return nil, verdict.HostCannot("this runner has no Go that can build the suite in "+s.suite+": "+err.Error(),
			"add actions/setup-go with go-version "+gen.GoVersion+" or later just before this step, "+
				"and let it reach a module proxy")
	default:
		return nil, ctx.Err()
	}
}

func (s *step) binary() string { return filepath.Join(s.scratch, "suite.test") }

// build compiles the suite. The user's own tests get the job's settings for Go, such as its build tags.
func (s *step) build(ctx context.Context, env []string) error {
	args := []string{"test", "-c", "-mod=readonly", "-vet=off", "-o", s.binary()}
	if s.ownTests != nil {
		env = append(env, "GOFLAGS="+s.runner.Getenv("GOFLAGS"), "CGO_ENABLED="+s.runner.Getenv("CGO_ENABLED"))
	} else {
		args = append(args, "-gcflags=-N -l -dwarf=false", "-ldflags=-s -w") // it is run once, and mostly waits
	}
	filled := func() {}
	if s.runner.Getenv("GOCACHE") == "" {
		var packages string
		packages, filled = s.cache.forGo(ctx)
		env = append(env, "GOCACHE="+packages)
	}
	if err := module.Go(ctx, s.realSuite, env, append(args, ".")...); err != nil {
		return verdict.BadUsage("cannot build the suite: "+err.Error(),
			"make `go vet` pass in "+s.suite+", and commit the result")
	}
	filled()
	return nil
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
			", and the step can run only one that covers all its classes",
			"give each suite a step of its own, with the inputs suite and class")
	case len(found) == 1:
		s.suite, s.foundSuite = found[0].Dir, true
	}
	return nil
}

// provideSuite generates one if none is committed, and fails if the committed one is stale.
func (s *step) provideSuite(ctx context.Context) (err error) {
	if s.suite == "" {
		s.suite = filepath.Join(s.kept, "suite")
		options := gen.Options{Profile: s.Profile, Class: s.Class, Out: s.suite, ReadTargets: s.Cluster.Ask}
		_, err = gen.Write(ctx, options)
		return err
	}
	// A committed suite may be for every class, or for just the one that this step runs.
	var changes *gen.Changes
	for _, class := range slices.Compact([]string{"", s.Class}) {
		changes, err = gen.Check(ctx, gen.Options{Profile: s.Profile, Class: class, Out: s.suite, CanBuild: true})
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
