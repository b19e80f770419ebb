package lock

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// measured is one build of one of the profile's runtimes, with all that a report says of its kernel boundary.
type measured struct {
	runtime    string
	build      spec.Build
	boundaries []verdict.Fixture
	// heldBack says that the lock is what kept it from being tried.
	heldBack bool
}

// approveReported takes a fresh report in which the build was shown to be gVisor, or was not let try. A build that the
// lock does not approve is never started, so that is all that a runner's first report can say of it.
func (r *Result) approveReported(path string, classes []*profile.Class) error {
	read, err := report.Load(path)
	if err != nil {
		return err
	}
	refuse := func(problem, fix string) error { return verdict.BadInput(verdict.Position{File: path}, problem, fix) }
	hasRelease := func(class *profile.Class) bool { return class.Release != "" }
	builds := buildsIn(read, classes)
	if len(builds) == 0 && slices.ContainsFunc(classes, hasRelease) {
		return refuse("no report can add a build to a release of gVisor",
			"install that release on the host, or name the host's own with runtime.path")
	} else if len(builds) == 0 {
		return refuse("this report measured none of the profile's runtimes",
			"use one from `sandvet verify --format json` on a host that has the runtime")
	}
	if found := cmp.Or(read.TooNew(), read.OutOfDate(time.Now())); found != nil {
		return refuse("no build of this host can be approved: "+found.Message, found.Fix)
	}
	for _, each := range builds {
		if each.has(verdict.NoEffect) {
			return refuse("this report shows that its runtime is not gVisor",
				"install gVisor on that host, and use a new report")
		}
		whose, isShown := "the build in "+path, each.has(verdict.Enforced)
		if !isShown && (!each.heldBack || !each.has(verdict.NotRun) || each.has(verdict.Inconclusive)) {
			return refuse(
				fmt.Sprintf("this report does not show that %s is gVisor: %s", each.runtime, each.whyNotShown()),
				"fix what else the report names, run `sudo sandvet verify --format json` on that host, "+
					"and use the new report")
		} else if !isShown {
			whose += ", which the next `sandvet verify` there has yet to show to be gVisor"
		}
		if err := r.approve(each.runtime, each.build, whose); err != nil {
			return refuse("a file of the runtime lacks a valid digest", "use the report as it was written")
		}
	}
	return nil
}

func buildsIn(read *report.Report, classes []*profile.Class) (builds []*measured) {
	for _, subject := range read.Subjects {
		runtime := runtimeOf(subject, classes)
		if runtime == "" {
			continue
		}
		i := slices.IndexFunc(builds, func(m *measured) bool {
			return m.runtime == runtime && m.build.In([]spec.Build{subject.Runtime.Files})
		})
		if i < 0 {
			i, builds = len(builds), append(builds, &measured{runtime: runtime, build: subject.Runtime.Files})
		}
		builds[i].heldBack = builds[i].heldBack || slices.ContainsFunc(subject.Controls, lacksApproval)
		for _, fixture := range subject.Fixtures {
			if fixture.ID == verdict.BindingFixture {
				builds[i].boundaries = append(builds[i].boundaries, fixture)
			}
		}
	}
	return builds
}

func lacksApproval(control verdict.Control) bool {
	return control.ID == verdict.BindingControl && slices.ContainsFunc(control.Findings, func(f verdict.Finding) bool {
		return f.Rule == verdict.RuleUnapproved || f.Rule == verdict.RuleUnpinned
	})
}

// runtimeOf returns the profile's name for a subject's runtime, or nothing. A workload goes by its class, since its
// engine has a path of its own for the same files. A release's builds come only from the release.
func runtimeOf(subject verdict.Subject, classes []*profile.Class) string {
	if subject.Runtime == nil {
		return ""
	}
	for _, class := range classes {
		if class.Release != "" && class.Name == report.ClassOf(&subject) {
			return ""
		} else if class.Name == subject.Class {
			return class.Runtime.Path
		}
	}
	if slices.ContainsFunc(classes, func(c *profile.Class) bool { return c.RuntimeKey() == subject.Runtime.Path }) {
		return subject.Runtime.Path
	}
	return ""
}

func (m *measured) has(wanted verdict.Verdict) bool {
	return slices.ContainsFunc(m.boundaries, func(f verdict.Fixture) bool { return f.Verdict == wanted })
}

func (m *measured) whyNotShown() string {
	if len(m.boundaries) == 0 {
		return verdict.BindingFixture + " is missing"
	}
	return fmt.Sprintf("%s is %s (%s)", verdict.BindingFixture, m.boundaries[0].Verdict, m.boundaries[0].Message)
}
