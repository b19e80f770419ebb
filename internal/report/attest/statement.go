// Package attest signs a report as an in-toto test result in a DSSE envelope, and checks one. Start with Sign and
// Verify.
package attest

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	predicateType = "https://in-toto.io/attestation/test-result/v0.1"
	// schema names the version of what we put in annotations.
	schema = "sandvet.attestation/v1"
)

// The results. To in-toto, warned is a kind of pass.
const (
	passed = "PASSED"
	warned = "WARNED"
	failed = "FAILED"
)

// The kinds of subject.
const (
	imageKind   = "image"
	runtimeKind = "runtime"
	profileKind = "profile"
	targetKind  = "target"
)

type statement struct {
	Type          string             `json:"_type"`
	Subject       []descriptor[role] `json:"subject"`
	PredicateType string             `json:"predicateType"`
	Predicate     predicate          `json:"predicate"`
}

type descriptor[T any] struct {
	Name        string            `json:"name"`
	Digest      map[string]string `json:"digest"`
	Annotations T                 `json:"annotations"`
}

func describe[T any](name, digest string, annotations T) descriptor[T] {
	algorithm, hex, _ := strings.Cut(digest, ":")
	return descriptor[T]{name, map[string]string{algorithm: hex}, annotations}
}

// role says what a subject was to the run.
type role struct {
	Kind  string `json:"kind"`
	Class string `json:"class,omitempty"`
}

type predicate struct {
	Result        string            `json:"result"`
	Configuration []descriptor[Run] `json:"configuration"`
	PassedTests   []string          `json:"passedTests,omitempty"`
	WarnedTests   []string          `json:"warnedTests,omitempty"`
	FailedTests   []string          `json:"failedTests,omitempty"`
}

// Run is what the test-result predicate has no field for.
type Run struct {
	Schema  string           `json:"schema"`
	Status  verdict.Status   `json:"status"`
	Policy  string           `json:"policy"`
	Time    time.Time        `json:"time"`
	Expires time.Time        `json:"expires"`
	Sandvet string           `json:"sandvet"`
	Full    bool             `json:"full"`
	Host    *verdict.Machine `json:"host"`
	// Report is the digest of the JSON report, with its keys sorted and no spaces. The first release gave none.
	Report string `json:"reportDigest,omitempty"`
}

// statementOf must keep giving the same for a report of the first release: Marks depends on it.
func statementOf(r *report.Report) statement {
	const profileName = "profile"
	s := statement{Type: statementType, PredicateType: predicateType}
	s.Predicate.Configuration = []descriptor[Run]{
		describe(profileName, r.ProfileDigest, Run{
			Schema: schema, Status: r.Status, Policy: r.Policy, Time: r.Time, Expires: r.Expires, Sandvet: r.Sandvet,
			Full: r.Full, Host: r.Host,
		}),
	}
	for _, subject := range r.Subjects {
		class := report.ClassOf(&subject)
		if r.Revision == 0 {
			class = subject.Name
		}
		// A target that was only read ran on no image and no runtime.
		if subject.Engine != "" && subject.Image != "" {
			s.Subject = append(s.Subject, describe(subject.ImageReference, subject.Image, role{imageKind, class}))
		}
		if subject.Engine != "" && subject.Runtime != nil {
			for _, file := range slices.Sorted(maps.Keys(subject.Runtime.Files)) {
				s.Subject = append(s.Subject, describe(file, subject.Runtime.Files[file], role{runtimeKind, class}))
			}
		}
		s.Predicate.list(subject)
	}
	for _, launch := range r.Launches() {
		s.Subject = append(s.Subject, describe(nameOf(launch), launch.Digest, role{targetKind, launch.Class}))
	}
	s.Subject = append(s.Subject, describe(profileName, r.ProfileDigest, role{Kind: profileKind}))
	switch {
	case !r.ShowsAll():
		s.Predicate.Result = failed
	case r.Status == verdict.Waived:
		s.Predicate.Result = warned
	default:
		s.Predicate.Result = passed
	}
	return s
}

func nameOf(launch report.Launch) string { return launch.ID + "/" + launch.Workload }

// list has no way to say "skipped", so a mandatory check that did not run is failed, and any other is left out.
func (p *predicate) list(subject verdict.Subject) {
	add := func(kind, id string, held, excused bool) {
		switch name := subject.Name + "/" + kind + "/" + id; {
		case held:
			p.PassedTests = append(p.PassedTests, name)
		case excused:
			p.WarnedTests = append(p.WarnedTests, name)
		default:
			p.FailedTests = append(p.FailedTests, name)
		}
	}
	for _, control := range subject.Controls {
		add("control", control.ID, control.Result == verdict.Pass, control.Holds(subject.Engine != ""))
	}
	for _, mutation := range subject.Mutations {
		add("mutation", mutation.ID, mutation.Denied, false)
	}
	for _, fixture := range subject.Fixtures {
		if fixture.Mandatory || fixture.Verdict == verdict.Enforced {
			add("fixture", fixture.ID, fixture.Verdict == verdict.Enforced, fixture.Skipped == verdict.SkipWaived)
		}
	}
}
