package report

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func sarifRun(r *Report) *document.Node {
	return testkit.Must(document.FromJSON([]byte(render(r, "sarif")))).Get("runs").Items[0]
}

// These are the rules that GitHub's code scanning adds to the schema.
func TestSARIFHasWhatCodeScanningRequires(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.NilError(t, os.WriteFile("real file.yaml", nil, 0o600))
	assert.NilError(t, os.Symlink("real file.yaml", "link.yaml"))
	report := sample(strings.Repeat(`[\`, 2000))
	report.Inputs = []verdict.Input{
		{File: "<stdin>", Problem: &verdict.Finding{Message: "empty", Position: verdict.Position{File: "<stdin>"}}},
	}
	subject := &report.Subjects[0]
	subject.Waivers = []verdict.Waiver{{Control: "mounts", Reason: "why", Position: subject.Position}}
	for _, id := range control.IDs() {
		assert.Check(t, control.Severity(id) > 0, id)
		at := verdict.Position{File: testkit.Must(filepath.Abs("link.yaml")), Line: 1, Column: 1}
		subject.Controls = append(subject.Controls, verdict.Control{
			ID: id, Result: verdict.Fail, Findings: []verdict.Finding{{Message: "m", Position: at}},
		})
	}

	run := sarifRun(report)
	var ids []string
	for _, rule := range run.Get("tool", "driver", "rules").Items {
		assert.Check(t, !slices.Contains(ids, rule.Get("id").Text))
		ids = append(ids, rule.Get("id").Text)
		for _, key := range []string{"shortDescription", "fullDescription", "help"} {
			length := len(rule.Get(key, "text").String())
			assert.Check(t, length > 0 && length <= 1024, key)
		}
		score := testkit.Must(strconv.ParseFloat(rule.Get("properties", "security-severity").Typed.(string), 64))
		assert.Check(t, score >= 0.1 && score <= 10 && rule.Get("properties", "tags").Items[0].Text == "security")
	}
	assert.Check(t, is.Len(run.Get("results").Items, 18+3))
	for _, result := range run.Get("results").Items {
		assert.Check(t, is.Contains(ids, result.Get("ruleId").Text))
		assert.Check(t, result.Get("level").IsSet() && result.Get("message", "text").String() != "")
		location := result.Get("locations").Items[0].Get("physicalLocation")
		assert.Check(t, is.Contains([]string{"stdin", "real%20file.yaml", "dir/sand%20vet.yaml"},
			location.Get("artifactLocation", "uri").Text))
		for _, key := range []string{"startLine", "startColumn", "endLine", "endColumn"} {
			assert.Check(t, !location.Get("region", key).IsZero(), key)
		}
	}
}

func TestSARIFKeepsTheWorstThatFit(t *testing.T) {
	report := sample("x")
	many := slices.Repeat([]verdict.Finding{{Message: "m"}}, mostResults)
	report.Subjects = append(report.Subjects,
		verdict.Subject{Controls: []verdict.Control{{ID: "evidence", Findings: many}}},
		verdict.Subject{Controls: []verdict.Control{{ID: "sockets", Findings: many[:1]}}})
	run := sarifRun(report)
	assert.Check(t, is.Len(run.Get("results").Items, mostResults))
	assert.Check(t, is.Equal(run.Get("results").Items[0].Get("ruleId").Text, "control/sockets"))
	assert.Check(t,
		is.Contains(run.Get("invocations").Items[0].Get("toolExecutionNotifications").Items[0].Get("message",
			"text").Text, "25002"))
}
