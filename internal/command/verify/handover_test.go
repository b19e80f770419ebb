package verify_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// withVariableMemory has a compose.yaml that holds unless $MEM is set too high.
func withVariableMemory(t *testing.T, target string) *onfake.Project {
	p := onfake.New(t, "targets: ["+target+"]")
	class, err := project.ReadClass("sandvet.yaml", "")
	assert.NilError(t, err)
	compose := string(testkit.Must(testkit.Must(formats.As("compose"))(class, false)))
	p.Write("compose.yaml", strings.ReplaceAll(compose, "_limit: 768m", "_limit: ${MEM:-768m}"))
	return p
}

// handOver reads the targets now, and returns what would cross the pipe.
func handOver(t *testing.T, p *onfake.Project) []byte {
	loaded, _, err := check.Open(t.Context(), p.Options().Options)
	assert.NilError(t, err)
	return testkit.Must(json.Marshal(testkit.Must(loaded.HandOver(t.Context()))))
}

func verifyGiven(t *testing.T, p *onfake.Project, handover []byte) *report.Report {
	options := p.Options()
	testkit.Check(json.Unmarshal(handover, &options.Handover))
	return testkit.Must(verify.Run(t.Context(), options))
}

func TestATargetIsReadWithTheVariablesThatWereHandedOver(t *testing.T) {
	p := withVariableMemory(t, "{file: compose.yaml}")
	t.Setenv("UNRELATED", "x")
	t.Setenv("MEM", "8g")
	tooMuch := handOver(t, p)
	assert.Check(t, !strings.Contains(string(tooMuch), "UNRELATED"), "root gets only what the files ask for")
	testkit.Check(os.Unsetenv("MEM"))
	unset := handOver(t, p)
	assert.Check(t, is.DeepEqual(verifyGiven(t, p, tooMuch).Failed(), []string{"memory"}))

	t.Setenv("MEM", "8g")
	t.Setenv("SUDO_UID", "1000")
	result := verifyGiven(t, p, unset)
	assert.Check(t, is.Contains(result.Text(false), "the launch may set MEM"), "root's own variables do not count")
	assert.Check(t, !strings.Contains(result.Text(false), "sudo"))

	p.Write("compose.yaml", strings.ReplaceAll(p.Read("compose.yaml"), "${MEM", "${ANOTHER"))
	for _, handover := range [][]byte{unset, []byte("{}")} {
		result = verifyGiven(t, p, handover)
		assert.Check(t, result.Exit == verdict.ExitBadInput && strings.Contains(result.Text(false), "changed after"))
	}
}

func TestPlainSudoIsNamedWhereADefaultWasUsed(t *testing.T) {
	p := withVariableMemory(t, "{file: compose.yaml}")
	t.Setenv("SUDO_UID", "1000")
	assert.Check(t, is.Contains(p.Verify().Text(false), "--preserve-env=MEM"))
}

func TestACommandIsNotRunAgainAfterAHandover(t *testing.T) {
	p := withVariableMemory(t, "{command: [no-such-program]}")
	var handover project.Handover
	testkit.Check(json.Unmarshal(handOver(t, p), &handover))
	again := func() *report.Report { return verifyGiven(t, p, testkit.Must(json.Marshal(handover))) }
	assert.Check(t, is.Contains(again().Text(false), "cannot be started"))

	for _, ambient := range handover.Targets {
		ambient.Failure, ambient.Output = nil, []byte(p.Read("compose.yaml"))
		ambient.Set["MEM"] = []byte("8g")
	}
	assert.Check(t, is.DeepEqual(again().Failed(), []string{"memory"}))
}
