package fleet

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/reportkit"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

var now = time.Date(2026, 12, 2, 9, 0, 0, 0, time.UTC)

type edit = func(r *report.Report)

func reportOf(pool string, edits ...edit) *report.Report {
	r := report.New("r1", now.Add(-time.Hour), true, []verdict.Subject{reportkit.Admitted(verdict.Subject{
		Name: "task", Image: "sha256:a",
		Runtime: &verdict.Runtime{
			Path: "runsc", Files: map[string]string{"runsc": "sha256:b"}, Flags: []string{"--network=none"},
		},
	})})
	r.Host = &verdict.Machine{Name: "host-" + pool, Pool: pool, Kernel: "6.1"}
	for _, each := range edits {
		each(r)
	}
	return r
}

func sabotaged(r *report.Report) {
	r.Status, r.Subjects[0].Status = verdict.NotAdmitted, verdict.NotAdmitted
	fixtures := r.Subjects[0].Fixtures
	hog := &fixtures[slices.IndexFunc(fixtures, func(f verdict.Fixture) bool { return f.ID == "memory-hog" })]
	hog.Verdict, hog.Fix = verdict.NoEffect, "remove --ignore-cgroups"
}

func aged(age time.Duration) edit {
	return func(r *report.Report) { r.Time, r.Expires = now.Add(-age), now.Add(36*time.Hour-age) }
}

func folderOf(t *testing.T, reports ...*report.Report) string {
	dir := t.TempDir()
	for i, r := range reports {
		testkit.Check(os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".json")), testkit.Must(json.Marshal(r)), 0o600))
	}
	return dir
}

func merge(expect string, paths ...string) *Fleet {
	return testkit.Must(Merge(Options{Paths: paths, Expect: expect, MaxAge: 24 * time.Hour, Now: now}))
}

func TestOneBadHostFailsTheMerge(t *testing.T) {
	for why, c := range map[string]struct {
		state State
		edit  edit
	}{
		"a failed fixture": {Failing, sabotaged},
		"an edited status": {
			Failing, func(r *report.Report) { r.Subjects[0].Fixtures[1].Verdict = verdict.NotRun },
		},
		"a failed control": {
			Failing, func(r *report.Report) { r.Subjects[0].Controls[0].Result = verdict.Fail },
		},
		"a failed mutation": {
			Failing, func(r *report.Report) { r.Subjects[0].Mutations = []verdict.Mutation{{ID: "x"}} },
		},
		"a subject's status": {Failing, func(r *report.Report) { r.Subjects[0].Status = verdict.NotAdmitted }},
		"--only": {
			Failing, func(r *report.Report) { r.Status, r.Subjects[0].Status = verdict.Partial, verdict.Partial },
		},
		"--image":                  {Failing, func(r *report.Report) { r.GivenImage = true }},
		"no subject":               {Failing, func(r *report.Report) { r.Subjects = []verdict.Subject{} }},
		"no fixture":               {Failing, func(r *report.Report) { r.Subjects[0].Fixtures = nil }},
		"nothing was launched":     {Failing, func(r *report.Report) { r.Subjects[0].Engine = "" }},
		"too old":                  {Stale, aged(25 * time.Hour)},
		"from the future":          {Stale, aged(-time.Hour)},
		"expired":                  {Stale, func(r *report.Report) { r.Expires = now }},
		"no time":                  {Stale, func(r *report.Report) { r.Time = time.Time{} }},
		"another pool in its name": {Missing, func(r *report.Report) { r.Host.Pool = "a" }},
	} {
		merged := merge("a,b", folderOf(t, reportOf("a"), reportOf("b", c.edit)))
		assert.Check(t, merged.Status == verdict.NotAdmitted && merged.Exit == verdict.ExitFailed &&
			merged.Hosts[0].State == c.state, "%s: %+v", why, merged.Hosts[0])
		assert.Check(t, is.DeepEqual(merged.Failed(), []string{"b"}), why)
	}
}

func TestWhatCountsAsAReport(t *testing.T) {
	dir := folderOf(t, reportOf("a"), reportOf("b"))
	testkit.Check(os.WriteFile(filepath.Join(dir, "report.intoto.json"), []byte(`{"payload": ""}`), 0o600))
	for _, expect := range []string{"a,b", " a\n host-b ", `["a", "b"]`} {
		assert.Check(t, is.Equal(merge(expect, dir, dir).Tally(), "2 admitted; 2 expected"), expect)
	}
	for _, expect := range []string{"", " , ", "[]", "[a", `[""]`} {
		_, err := Merge(Options{Paths: []string{dir}, Expect: expect, MaxAge: time.Hour})
		assert.Check(t, is.Equal(verdict.ExitOf(err), verdict.ExitBadInput), expect)
	}
	for _, damaged := range []string{
		"", `{"schema": "sandvet.rep`, `{"schema": "sandvet.report/v2"}`, `{"subjects": []}`,
	} {
		testkit.Check(os.WriteFile(filepath.Join(dir, "damaged.json"), []byte(damaged), 0o600))
		assert.Check(t, is.Equal(merge("a,b", dir).Tally(), "1 unreadable, 2 admitted; 2 expected"), damaged)
	}
	assert.Equal(t, merge("a", filepath.Join(dir, "never-made")).Tally(), "1 unreadable, 1 missing; 1 expected")
	assert.Equal(t, merge("a", folderOf(t, reportOf("a", func(r *report.Report) { r.Host = nil }))).Tally(),
		"1 failing, 1 missing; 1 expected")
	waived := func(r *report.Report) {
		r.Status = verdict.Waived
		reportkit.Waive(&r.Subjects[0])
	}
	assert.Equal(t, merge("a", folderOf(t, reportOf("a"), reportOf("b", waived))).Status, verdict.Waived)
}

func TestOnlyALaterNightReplacesAReport(t *testing.T) {
	otherClass := func(r *report.Report) { r.Subjects[0].Name = "other" }
	for why, c := range map[string]struct {
		other *report.Report
		want  verdict.Status
	}{
		"last night":    {reportOf("a", sabotaged, aged(25*time.Hour)), verdict.Admitted},
		"a clone":       {reportOf("a", sabotaged, aged(2*time.Hour)), verdict.NotAdmitted},
		"another class": {reportOf("a", sabotaged, aged(25*time.Hour), otherClass), verdict.NotAdmitted},
		"not expected":  {reportOf("b", sabotaged), verdict.NotAdmitted},
	} {
		assert.Check(t, is.Equal(merge("a", folderOf(t, reportOf("a"), c.other)).Status, c.want), why)
	}
}

func TestAThousandReportsMakeAShortTable(t *testing.T) {
	var reports []*report.Report
	var expect []string
	for i := range 1100 {
		expect = append(expect, fmt.Sprintf("p%04d", i))
		r := reportOf(expect[i], func(r *report.Report) { r.Host.Kernel = []string{"6.1", "6.8"}[i%2] })
		switch i % 400 {
		case 7:
			sabotaged(r)
			r.Subjects[0].Runtime.Flags = []string{"--ignore-cgroups"}
		case 8:
			aged(50 * time.Hour)(r)
		case 9:
			r.Subjects[0].Runtime.Files["runsc"] = "sha256:c"
		}
		reports = append(reports, r)
	}
	golden.Assert(t, merge(strings.Join(expect, ","), folderOf(t, reports[:1000]...)).Markdown(), "fleet.markdown")
}

func TestHostileNamesStayText(t *testing.T) {
	const hostile = "x\n| <script>[l](u)"
	named := func(r *report.Report) { r.Host = &verdict.Machine{Name: hostile, Pool: hostile, Kernel: hostile} }
	for _, page := range []string{
		merge("<script>", folderOf(t, reportOf("a", named))).Markdown(),
		Diff(reportOf("a"), reportOf("a", named)).Markdown(),
	} {
		assert.Check(t, !strings.Contains(page, "<script>") && !strings.Contains(page, "[l](u)") &&
			!strings.Contains(page, "x\n"), page)
	}
}

func TestDiff(t *testing.T) {
	same := Diff(reportOf("a", aged(time.Hour)), reportOf("a", aged(time.Minute)))
	assert.Check(t, len(same.Setup)+len(same.Verdicts) == 0 && same.Exit == verdict.ExitHeld)

	upgraded := reportOf("a", sabotaged, func(r *report.Report) {
		r.Host.Kernel, r.ProfileDigest, r.Subjects[0].Image = "6.8", "sha256:p", "sha256:i"
		r.Subjects[0].Runtime.Files, r.Subjects[0].Runtime.Flags = map[string]string{
			"runsc": "sha256:b", "sentry": "sha256:s",
		}, nil
	})
	drift := Diff(reportOf("a"), upgraded)
	assert.DeepEqual(t, drift.Setup, []Change{
		{"", "kernel", "6.1", "6.8"}, {"", "profile", "", "sha256:p"}, {"task", "image", "sha256:a", "sha256:i"},
		{"task", "runtime file sentry", "", "sha256:s"}, {"task", "runtime flags", "--network=none", ""},
	})
	assert.DeepEqual(t, drift.Verdicts, []Change{
		{"", "status", "admitted", "not-admitted"}, {"task", "fixture memory-hog", "enforced", "no-effect"},
		{"task", "status", "admitted", "not-admitted"},
	})
	assert.Check(t, drift.Exit == verdict.ExitFailed && Diff(upgraded, reportOf("a")).Exit == verdict.ExitHeld)

	renamed := Diff(reportOf("a"), reportOf("a", func(r *report.Report) { r.Subjects[0].Name = "job" }))
	assert.DeepEqual(t, append(renamed.Setup, renamed.Verdicts...), []Change{
		{"job", "status", "", "admitted"}, {"task", "status", "admitted", ""},
	})
}
