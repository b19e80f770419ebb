package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Standard is a profile and its lock, for reports to be held to. A nil one asks nothing.
type Standard struct {
	Profile *profile.Profile
	// classes are those that each report must cover.
	classes []*profile.Class
	lock    *lockfile.Lock
	// Launches are the workloads of those classes' live targets, as their files are now.
	Launches []Launch
}

const fixOtherProfile = "verify it again with this profile and lock"

// LoadStandard reads a profile and the lock beside it. A report must cover the named class, or with no name all.
func LoadStandard(path, class string) (standard *Standard, err error) {
	standard = &Standard{}
	if standard.Profile, err = profile.Load(path); err != nil {
		return nil, err
	}
	if standard.classes, err = standard.Profile.Select(class); err != nil {
		return nil, err
	}
	if standard.lock, err = lockfile.Load(lockfile.Beside(path)); err != nil {
		return nil, err
	}
	for _, each := range standard.classes {
		launches, err := LaunchesOf(path, each, standard.lock)
		if err != nil {
			return nil, err
		}
		standard.Launches = append(standard.Launches, launches...)
	}
	return standard, nil
}

// unpinned names what the lock leaves open, and no report can be held to.
func (s *Standard) unpinned() (open []string) {
	for _, class := range s.classes {
		pinned, _ := class.Pinned(s.lock)
		if _, digest := spec.SplitImage(pinned.Image); digest == "" {
			open = append(open, "the image of "+class.Name)
		}
		if _, listed := s.lock.Runtimes[class.RuntimeKey()]; !listed {
			open = append(open, "the runtime of "+class.Name)
		}
	}
	return open
}

func (s *Standard) classOf(subject *verdict.Subject) *profile.Class {
	if s == nil {
		return nil
	}
	for _, class := range s.Profile.Classes {
		if class.Name == ClassOf(subject) {
			return class
		}
	}
	return nil
}

// coverage objects unless the report is of this profile, and has every class and target that it should.
func (s *Standard) coverage(r *Report) *verdict.Finding {
	if s == nil {
		return nil
	}
	if r.ProfileDigest != s.Profile.Digest || r.Policy != s.Profile.Policy {
		return objection(fixOtherProfile+"; or name its own with --profile, or none with --no-profile",
			"its report is of another profile than %s", s.Profile.Path)
	}
	if open := s.unpinned(); len(open) > 0 {
		return objection("run `sandvet lock`, and commit sandvet.lock", "the lock does not pin %s",
			strings.Join(open, " or "))
	}
	for _, class := range s.classes {
		launched, workloads := false, []string{}
		for i := range r.Subjects {
			if subject := &r.Subjects[i]; ClassOf(subject) == class.Name {
				launched = launched || isLive(subject)
				if isWorkload(subject) {
					workloads = append(workloads, subject.Name)
				}
			}
		}
		if !launched {
			return objection("verify every class, or name the one to require",
				"its report does not cover the class %s", class.Name)
		}
		if missing := missingTarget(class, workloads); missing != "" && !r.GivenImage {
			return objection(fixEdited, "its report lacks %s of the class %s", missing, class.Name)
		}
	}
	return nil
}

// missingTarget is for every target, launched or only read. It can only count one that names no workload.
func missingTarget(class *profile.Class, workloads []string) string {
	for _, target := range class.Targets {
		named := func(name string) bool { return strings.HasSuffix("/"+name, "/"+target.Workload) }
		if target.Workload != "" && !slices.ContainsFunc(workloads, named) {
			return fmt.Sprintf("the workload %q", target.Workload)
		}
	}
	if len(workloads) < len(class.Targets) {
		return "a target"
	}
	return ""
}

// mismatch objects to an image, a build or a waiver that the profile and the lock do not have.
func (s *Standard) mismatch(subject *verdict.Subject, class *profile.Class) *verdict.Finding {
	if s == nil {
		return nil
	} else if class == nil {
		return objection(fixOtherProfile, "%s is of no class that the profile has", subject.Name)
	}
	pinned, _ := class.Pinned(s.lock)
	builds, listed := s.lock.Runtimes[class.RuntimeKey()]
	switch {
	case subject.UserNamespaces != class.UserNamespaces:
		return objection(fixEdited, "%s and the profile disagree on userNamespaces", subject.Name)
	case !isWorkload(subject) && (!slices.Equal(subject.PrivateNames, class.Egress.PrivateNames()) ||
		!slices.Equal(subject.Services, class.Egress.ServiceNames())):
		return objection(fixOtherProfile, "%s and the profile disagree on private names or services", subject.Name)
	case !hasImageOf(subject, pinned):
		return objection(fixOtherProfile, "%s has another image than the one that is pinned", subject.Name)
	case listed && subject.Runtime != nil && !spec.Build(subject.Runtime.Files).In(builds):
		return objection(fixOtherProfile, "%s ran on a build of the runtime that the lock does not approve",
			subject.Name)
	case len(subject.Waivers) > 0 && !slices.ContainsFunc(class.Targets, func(target profile.Target) bool {
		return slices.EqualFunc(subject.Waivers, target.Waivers, sameWaiver)
	}):
		return objection(fixOtherProfile, "%s has waivers that the profile does not give", subject.Name)
	default:
		return nil
	}
}

func hasImageOf(subject *verdict.Subject, class *spec.Class) bool {
	_, digest := spec.SplitImage(class.Image)
	passes := func(c verdict.Control) bool { return c.ID == "image" && c.Result == verdict.Pass }
	switch {
	case digest == "":
		return true
	case !isWorkload(subject):
		return subject.Image == digest &&
			(len(class.Manifests) == 0 || slices.Contains(class.Manifests, subject.ImageManifest))
	case !slices.ContainsFunc(subject.Controls, passes):
		return true // it is waived, or the format names no image
	default:
		return subject.Image == digest || slices.Contains(class.Manifests, subject.Image)
	}
}

func sameWaiver(a, b verdict.Waiver) bool {
	return a.Control == b.Control && a.Match == b.Match && a.Reason == b.Reason && a.Expires == b.Expires
}
