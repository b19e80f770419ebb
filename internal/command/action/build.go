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

// build returns the compiled suite. It returns "" on a runner that has no Go, unless mustBuild says that nothing else
// would run the user's own tests. The suite gets this release's client, and nothing is written to the user's checkout.
func (s *step) build(ctx context.Context, mustBuild bool) (binary string, err error) {
	dir, err := sys.RealPath(s.suite)
	if err != nil {
		return "", err
	}
	workspace, err := gen.Lend(dir, s.scratch)
	if err != nil {
		return "", verdict.BadUsage("cannot build the suite: "+err.Error(), "run `sandvet gen`, and commit the result")
	}
	binary = filepath.Join(s.scratch, "suite.test")
	env, args := []string{"GOWORK=" + workspace}, []string{"test", "-c", "-mod=readonly", "-vet=off", "-o", binary}
	if s.ownTests != nil {
		env = append(env, "GOFLAGS="+s.runner.Getenv("GOFLAGS"), "CGO_ENABLED="+s.runner.Getenv("CGO_ENABLED"))
	} else {
		args = append(args, "-gcflags=-N -l -dwarf=false", "-ldflags=-s -w") // it is run once, and mostly waits
	}
	if !mustBuild {
		env = append(env, "GOTOOLCHAIN=local") // it is not worth the download of another Go
	}
	filled := func() {}
	if s.runner.Getenv("GOCACHE") == "" {
		var packages string
		packages, filled = s.cache.forGo(ctx)
		env = append(env, "GOCACHE="+packages)
	}
	failure := module.Go(ctx, dir, env, append(args, ".")...)
	if failure == nil {
		filled()
		return binary, nil
	} else if ctx.Err() != nil {
		return "", ctx.Err()
	}

	switch err := module.Go(ctx, dir, env, "list", "-mod=readonly", "-deps", module.Path+"/suites"); {
	case err == nil:
		return "", verdict.BadUsage("cannot build the suite: "+failure.Error(),
			"make `go vet` pass in "+s.suite+", and commit the result")
	case mustBuild:
		return "", verdict.HostCannot("this runner has no Go that can build the suite in "+s.suite+": "+err.Error(),
			"add actions/setup-go with go-version "+gen.GoVersion+" or later just before this step, "+
				"and let it reach a module proxy")
	default:
		return "", nil
	}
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

// provideSuite generates one if none is committed, and fails if the committed one is stale.
func (s *step) provideSuite(ctx context.Context) (err error) {
	if s.suite == "" {
		s.suite = filepath.Join(s.kept, "suite")
		_, err = gen.Write(ctx, gen.Options{Profile: s.Profile, Class: s.Class, Out: s.suite})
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
