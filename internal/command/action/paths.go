package action

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// readPaths takes the inputs with which mode: check reads the repository's own files, and needs no profile.
func (in *inputs) readPaths(runner *Runner, mode string) error {
	render := strings.ToLower(runner.GetInput("render"))
	in.paths = listOf(runner.GetInput("paths"))
	in.search = check.Search{
		Exclude: listOf(runner.GetInput("exclude")), Workloads: listOf(runner.GetInput("workload")),
		Render: render == "true",
	}
	switch {
	case !isTruth(render):
		return verdict.BadUsage(fmt.Sprintf("the input render is %q", render), "write true or false")
	case in.paths != nil && mode != "check":
		return verdict.BadUsage("paths means nothing to mode: "+mode, "remove it, or use mode: check")
	case mode == "audit" && in.search.Exclude == nil && !in.search.Render:
		return nil // its workloads are containers
	case in.paths == nil && in.search.IsSet():
		return verdict.BadUsage("exclude, render and workload are for files, and none was named", "add `paths: .`")
	case in.paths != nil && in.suite != "":
		return verdict.BadUsage("a suite is a profile's, so it cannot go with paths", "give each a step of its own")
	default:
		return nil
	}
}

// listOf takes items on lines, or between spaces. A line that is a file's name is one item, whatever it holds.
func listOf(input string) (items []string) {
	for line := range strings.Lines(input) {
		if _, err := os.Stat(strings.TrimSpace(line)); err == nil {
			items = append(items, strings.TrimSpace(line))
		} else {
			items = append(items, strings.Fields(line)...)
		}
	}
	return items
}

// checkPaths builds no suite: there is no class to generate one from.
func (s *step) checkPaths(ctx context.Context) (*report.Report, error) {
	options := check.Options{Class: s.Class, Cluster: s.Cluster, Search: s.search}
	if s.matchProfile {
		options.Profile = s.Profile
	}
	return check.Files(ctx, s.paths, strings.NewReader(""), options)
}
