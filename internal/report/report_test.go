package report

import (
	"encoding/json"
	"encoding/xml"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func sample(text string) *Report {
	at := verdict.Position{File: "dir/sand vet.yaml", Line: 9, Column: 5}
	result := New("r1", time.Date(2026, 12, 1, 3, 0, 0, 0, time.UTC), true, []verdict.Subject{{
		Name: "task", Status: verdict.NotAdmitted, Denial: verdict.NotDemonstrated, Exit: 1, Position: at,
		Engine: "oci",
		Image:  "sha256:" + strings.Repeat("a", 64), ImageReference: "oci:" + text,
		Runtime: &verdict.Runtime{
			Path: "runsc", Files: map[string]string{"runsc": "sha256:b"}, Flags: []string{"--network=none"},
		},
		Controls: []verdict.Control{{ID: "user", Result: verdict.Pass, Findings: []verdict.Finding{}}},
		Mutations: []verdict.Mutation{
			{ID: "root-user", Denied: true, Controls: []string{"user"}, Expected: []string{"user"}},
		},
		Fixtures: []verdict.Fixture{
			{
				ID: "write-root", Verdict: verdict.Enforced, Mandatory: true, Witness: verdict.Probe, Message: "EROFS",
				Seconds: 0.25,
			},
			{
				ID: "memory-hog", Control: "memory", Verdict: verdict.NoEffect, Mandatory: true, Witness: verdict.Host,
				Message: text, Fix: "fix it", Scaled: "memory 1GiB tested as 128MiB", Position: at,
			},
			{
				ID: "checkpoint-restore", Verdict: verdict.Inconclusive, Witness: verdict.Probe, Message: "no restore",
				Fix: "none needed",
			},
			{
				ID: "smoke", Verdict: verdict.NotRun, Skipped: verdict.SkipBlocked, Mandatory: true,
				Witness: verdict.Host, Message: "another failed",
			},
		},
		Notes: []string{text},
	}})
	result.Host, result.Sandvet = &verdict.Machine{Name: text, Kernel: "6.1", Cgroup: "v2"}, "v0"
	result.Revision = 1
	return result
}

func render(r *Report, format string) string {
	var out strings.Builder
	testkit.Check(r.Write(&out, format))
	return out.String()
}

func TestStepsAndWarningsInTheSummary(t *testing.T) {
	result := sample("some-text")
	subject := &result.Subjects[0]
	subject.Warnings = []verdict.Finding{{Rule: "tag-moved", Message: "it moved", Fix: "lock it"}}
	subject.Fixtures[1].Evidence = map[string]any{"touched": 201326592.0, "killed": false}
	subject.Fixtures[1].Steps = []verdict.Step{
		{
			Step: "baseline", Claim: "it can touch more", Key: "touched", Held: true,
		}, {Step: "applied", Claim: "the limit is set", Key: "limit"},
		{Step: "denied", Claim: "it dies", Key: "killed"},
	}
	for _, row := range []string{
		"| yes | touched = 201326592 |", "| the limit is set | **not shown** |", "| **no** | killed = false |",
		"| it moved | lock it |",
	} {
		assert.Check(t, is.Contains(result.Markdown(), row))
	}
	assert.Check(t, is.Contains(result.Text(false), "warning: tag-moved"))
}

func TestSmokeIsNeverGivenAsADenial(t *testing.T) {
	result := sample("some-text")
	subject := &result.Subjects[0]
	subject.Status, subject.Denial, subject.Fixtures = verdict.Admitted, "", subject.Fixtures[:1]
	assert.Check(t, is.Equal(result.Tally(), "task; 1 fixture enforced"))
	subject.Fixtures = append(subject.Fixtures,
		verdict.Fixture{ID: "smoke", Verdict: verdict.Enforced, Mandatory: true})
	assert.Check(t, is.Equal(result.Tally(), "task; 2 fixtures enforced, of which smoke is not a denial"))
	assert.Check(t, is.Contains(result.Markdown(),
		"| write-root | enforced |\n| smoke | enforced (not a denial) |"))
}

func TestEveryFormat(t *testing.T) {
	for format := range formats {
		golden.Assert(t, render(sample("some-text"), format), "report."+format)
	}
}

// The golden JSON is a report of the first format version, which every later release must read whole.
func TestAStoredReportLoads(t *testing.T) {
	loaded, err := Load(filepath.Join("testdata", "report.json"))
	assert.NilError(t, err)
	golden.Assert(t, render(loaded, "json"), "report.json")
	assert.DeepEqual(t, loaded.Failed(), []string{"memory-hog"})
}

func TestHostileTextStaysText(t *testing.T) {
	hostile := sample("x\n::error::a\r##[error]b\x1b[2J\x00 " + strings.Repeat("wrap ::add-mask::c ", 20) +
		"</details><script>|[l](u)]]>")
	for line := range strings.Lines(render(hostile, "text")) {
		assert.Check(t, !strings.HasPrefix(strings.TrimSpace(line), "::") && !strings.Contains(line, "##[") &&
			!strings.ContainsAny(line, "\r\x1b\x00"), line)
	}
	markdown := render(hostile, "markdown")
	assert.Equal(t, strings.Count(markdown, "\n"), strings.Count(render(sample("x"), "markdown"), "\n"))
	assert.Check(t, !strings.Contains(markdown, "<script>") && !strings.Contains(markdown, "[l](u)") &&
		strings.Count(markdown, "</details>") == 3)

	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	assert.NilError(t, xml.Unmarshal([]byte(render(hostile, "junit")), &junit))
	assert.Check(t, is.Len(junit.Failures, 3), "the failure, the mandatory fixture that did not run, and the status")
	sarif := render(hostile, "sarif")
	assert.Check(t, json.Valid([]byte(sarif)) && !strings.Contains(sarif, "[l](u)"))

	path := filepath.Join(t.TempDir(), "report.json")
	assert.NilError(t, hostile.Save(path, "json"))
	assert.Equal(t, render(testkit.Must(Load(path)), "json"), render(hostile, "json"))
}

func TestAHugeSummaryIsCutAndSaysSo(t *testing.T) {
	huge := sample(strings.Repeat("x", 1000))
	huge.Subjects = slices.Repeat(huge.Subjects, 400)
	markdown := huge.Markdown()
	assert.Check(t, len(markdown) < 1<<20 && strings.HasPrefix(markdown, "## sandvet: not-admitted"))
	assert.Check(t, is.Contains(markdown[len(markdown)-200:], "more lines did not fit"))
	assert.Check(t, is.Equal(strings.Count(markdown, "<details>"), strings.Count(markdown, "</details>")))
}

func TestACleanSARIFHasAnEmptyList(t *testing.T) {
	assert.Check(t, is.Contains(render(&Report{}, "sarif"), `"results": []`))
}
