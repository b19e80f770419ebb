package attest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Expected is what a statement must be about.
type Expected struct {
	// Profile and the lock beside it give the subjects. Class narrows them to one class.
	Profile, Class string
	// Host, if set, is a pool or a host's name.
	Host string
	Now  time.Time
}

// Verify returns the run only if the key signed it, it held, it is in date, and its subjects are the expected ones.
func Verify(ctx context.Context, path string, key *Key, expected Expected) (*Run, error) {
	s, err := open(ctx, path, key)
	if err != nil {
		return nil, err
	}
	const again = "verify the host again"
	run := s.Predicate.Configuration[0].Annotations
	held := s.Predicate.Result == passed || s.Predicate.Result == warned
	switch {
	case !held && run.Status.Held() && run.Status != verdict.Partial && len(s.Predicate.FailedTests) == 0:
		return nil, refuse(path, "the statement is genuine, and its report does not show all that is required", again)
	case !held || run.Host == nil:
		problem := strings.TrimSuffix(fmt.Sprintf("the statement is genuine, and says %s: %s", run.Status,
			strings.Join(s.Predicate.FailedTests, ", ")), ": ")
		return nil, refuse(path, safetext.Shorten(problem, 400), "fix what its report names, and "+again)
	case !expected.Now.Before(run.Expires):
		return nil, refuse(path, "the statement expired at "+run.Expires.Format(time.RFC3339), again)
	case run.Time.After(expected.Now.Add(report.ClockSkew)):
		return nil, refuse(path, "the statement is from the future", "set the clock, and "+again)
	case expected.Host != "" && expected.Host != run.Host.Name && expected.Host != run.Host.Pool:
		return nil, refuse(path,
			fmt.Sprintf("the statement is about the host %q in the pool %q", run.Host.Name, run.Host.Pool),
			"use that of "+expected.Host)
	}
	if err := s.checkSubjects(path, expected); err != nil {
		return nil, err
	}
	return &run, nil
}

func (s *statement) checkSubjects(path string, expected Expected) error {
	read, err := profile.Load(expected.Profile)
	if err != nil {
		return err
	}
	classes, err := read.Select(expected.Class)
	if err != nil {
		return err
	}
	lock, err := lockfile.Load(lockfile.Beside(expected.Profile))
	if err != nil {
		return err
	}
	const again = "verify the host again with this profile and lock"
	if !s.has(role{Kind: profileKind}, read.Digest) {
		return refuse(path, "the statement is about another profile than "+expected.Profile, again)
	}
	for _, declared := range classes {
		class, _ := declared.Pinned(lock)
		_, image := spec.SplitImage(class.Image)
		switch build := s.subjects(role{runtimeKind, class.Name}); {
		case len(build) == 0:
			return refuse(path, "the statement does not cover the class "+class.Name,
				"name the one that it covers with --class")
		case image == "" || len(class.Runtime.Builds) == 0:
			return refuse(path, "the class "+class.Name+" is not pinned, so there is nothing to hold the subjects to",
				"run `sandvet lock`")
		case !slices.ContainsFunc(append(class.Manifests, image), func(digest string) bool {
			return s.has(role{imageKind, class.Name}, digest)
		}):
			return refuse(path, "the statement is about another image than the one that is pinned for "+class.Name,
				again)
		case !isApproved(build, class.Runtime.Builds):
			return refuse(path,
				"the statement is about a build of the runtime that the lock does not approve for "+class.Name, again)
		}
		launches, err := report.LaunchesOf(expected.Profile, declared, lock)
		if err != nil {
			return err
		}
		for _, launch := range launches {
			if !slices.Contains(s.subjects(role{targetKind, class.Name}), file{nameOf(launch), launch.Digest}) {
				return refuse(path,
					"the statement is not about a launch of the target "+launch.Workload+" as it is now",
					again+", and with no --engine")
			}
		}
	}
	return nil
}

// isApproved reports whether the files are those of approved builds, whole. A cluster's nodes may have several.
func isApproved(files []file, approved []spec.Build) bool {
	covered := map[file]bool{}
	for _, build := range approved {
		isWhole := true
		for name, digest := range build {
			isWhole = isWhole && slices.Contains(files, file{name, digest})
		}
		for name, digest := range build {
			covered[file{name, digest}] = covered[file{name, digest}] || isWhole
		}
	}
	return !slices.ContainsFunc(files, func(each file) bool { return !covered[each] })
}

func (s *statement) has(as role, digest string) bool {
	return slices.ContainsFunc(s.subjects(as), func(each file) bool { return each.digest == digest })
}

// file is one subject of a statement.
type file struct{ name, digest string }

func (s *statement) subjects(as role) (files []file) {
	for _, subject := range s.Subject {
		if subject.Annotations == as {
			files = append(files, file{subject.Name, "sha256:" + subject.Digest["sha256"]})
		}
	}
	return files
}
