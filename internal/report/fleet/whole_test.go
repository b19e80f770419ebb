package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/report/fleet"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// These tests edit what a verification really wrote.

type edit = func(r *report.Report, s *verdict.Subject)

// verified saves the project's report as honest.json.
func verified(p *onfake.Project) *report.Report {
	result := p.Verify()
	result.Host.Pool = "a"
	testkit.Check(result.Save("honest.json", "json"))
	return result
}

// edited saves a copy of honest.json as report.json.
func edited(change edit) *report.Report {
	read := testkit.Must(report.Load("honest.json"))
	change(read, &read.Subjects[0])
	testkit.Check(read.Save("report.json", "json"))
	return read
}

func untouched(*report.Report, *verdict.Subject) {}

func mergeWith(options fleet.Options, paths ...string) *fleet.Fleet {
	options.Paths, options.Expect, options.MaxAge, options.Now = paths, "a", 1000*time.Hour, time.Now()
	return testkit.Must(fleet.Merge(options))
}

func requireRefused(t *testing.T, options fleet.Options, why string) {
	t.Helper()
	merged := mergeWith(options, "report.json")
	assert.Check(t, is.Equal(merged.Status, verdict.NotAdmitted), why)
	assert.Check(t, is.Contains(merged.Hosts[0].Why, why))
}

func fixtureOf(s *verdict.Subject, id string) *verdict.Fixture {
	return &s.Fixtures[slices.IndexFunc(s.Fixtures, func(f verdict.Fixture) bool { return f.ID == id })]
}

// without takes out the results with this ID.
func without(id string) edit {
	return func(_ *report.Report, s *verdict.Subject) {
		s.Controls = slices.DeleteFunc(s.Controls, func(c verdict.Control) bool { return c.ID == id })
		s.Mutations = slices.DeleteFunc(s.Mutations, func(m verdict.Mutation) bool { return m.ID == id })
		s.Fixtures = slices.DeleteFunc(s.Fixtures, func(f verdict.Fixture) bool { return f.ID == id })
	}
}

// withWaivedTarget has the engine launch one target, which holds apart from two waivers.
func withWaivedTarget(t *testing.T) *onfake.Project {
	p := onfake.New(t,
		"targets: [{file: compose.yaml, waivers: [{control: supervision, reason: r}, {control: evidence, reason: r}]}]")
	class, err := project.ReadClass("sandvet.yaml", "")
	assert.NilError(t, err)
	p.Write("compose.yaml", string(testkit.Must(testkit.Must(formats.As("compose"))(class, false))))
	return p
}

func TestAMergeDecidesAgain(t *testing.T) {
	verified(onfake.New(t, "smoke: [[true]]"))
	assert.Assert(t, edited(untouched).ShowsAll())
	assert.Equal(t, mergeWith(fleet.Options{}, "report.json").Status, verdict.Admitted)

	optional := func(id string, skipped verdict.Skip, is verdict.Verdict) edit {
		return func(_ *report.Report, s *verdict.Subject) {
			fixture := fixtureOf(s, id)
			fixture.Verdict, fixture.Skipped, fixture.Mandatory = is, skipped, false
		}
	}
	for why, change := range map[string]edit{
		"fixture memory-hog": without("memory-hog"),
		"mutation root-user": without("root-user"),
		"control seccomp":    without("seccomp"),
		"mutation use-runc":  func(_ *report.Report, s *verdict.Subject) { s.Mutations = nil },
		"fixture write-root": optional("write-root", "", verdict.NoEffect),
		"fixture smoke":      optional("smoke", "", verdict.Inconclusive),
		"fixture big-file":   optional("big-file", verdict.SkipWaived, verdict.NotRun),
		"names no runtime":   func(_ *report.Report, s *verdict.Subject) { s.Runtime = nil },
		"no runtime":         func(_ *report.Report, s *verdict.Subject) { s.Runtime.Files = nil },
		"names no image":     func(_ *report.Report, s *verdict.Subject) { s.Image = "" },
		"says waived":        func(r *report.Report, s *verdict.Subject) { r.Status, s.Status = "waived", "waived" },
		"mutation egress":    func(_ *report.Report, s *verdict.Subject) { s.Runtime.Flags[1] = "--network=sandbox" },
		"fixture tool-a-write": func(_ *report.Report, s *verdict.Subject) {
			s.Fixtures = append(s.Fixtures, verdict.Fixture{ID: "tool-a-write", Verdict: verdict.NoEffect})
		},
		"fixture output-flood": func(r *report.Report, s *verdict.Subject) {
			s.Control("supervision").Waived = true
			optional("output-flood", verdict.SkipWaived, verdict.NotRun)(r, s)
		},
		"second was not launched": func(r *report.Report, s *verdict.Subject) {
			r.Subjects = append(r.Subjects, verdict.Subject{Name: "second", Status: "passed", Controls: s.Controls})
		},
	} {
		assert.Check(t, !edited(change).ShowsAll(), why)
		requireRefused(t, fleet.Options{}, why)
	}

	edited(func(r *report.Report, _ *verdict.Subject) { r.Time = r.Time.Add(-100 * time.Hour) })
	requireRefused(t, fleet.Options{}, "expired")
}

func TestAWaiverCannotBeHiddenOrMadeUp(t *testing.T) {
	p := withWaivedTarget(t)
	for _, p.Engine.Targets = range []bool{false, true} {
		last := len(verified(p).Subjects) - 1
		assert.Check(t, is.Equal(mergeWith(fleet.Options{}, "honest.json").Status, verdict.Waived))
		edited(func(r *report.Report, _ *verdict.Subject) {
			r.Status, r.Subjects[last].Status = "admitted", "admitted"
		})
		requireRefused(t, fleet.Options{}, "says admitted")
		edited(func(r *report.Report, _ *verdict.Subject) { r.Subjects[last].Waivers = nil })
		requireRefused(t, fleet.Options{}, "no waiver")
	}
}

func TestHostsWithDifferentImagesGetAWarning(t *testing.T) {
	verified(onfake.New(t))
	edited(func(r *report.Report, _ *verdict.Subject) { r.Host.Name = "other" })
	assert.Check(t, !strings.Contains(mergeWith(fleet.Options{}, "honest.json", "report.json").Markdown(), "images"))

	edited(func(_ *report.Report, s *verdict.Subject) { s.Image = "sha256:" + strings.Repeat("b", 64) })
	merged := mergeWith(fleet.Options{}, "honest.json", "report.json")
	assert.Check(t, is.Contains(merged.Markdown(), "2 different images for task"))
	assert.Check(t, is.Contains(fmt.Sprint(merged.Rows()), "sha256:bbbbbbbbbbbb"))
}
