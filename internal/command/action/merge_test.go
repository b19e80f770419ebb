package action

import (
	"maps"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/report/attest"
	"github.com/sandvet/sandvet/internal/test/onfake"
	"github.com/sandvet/sandvet/internal/test/reportkit"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAMergeCanAskForTheProfileAndASignature(t *testing.T) {
	j, runner := newJob(t, map[string]string{"MODE": "merge", "REPORT_DIR": "reports", "EXPECT": "a"})
	p, base := onfake.New(t), maps.Clone(j.env)
	result := p.Verify()
	result.Host.Pool = "a"
	p.Write("reports/report.json", "")
	testkit.Check(result.Save("reports/report.json", "json"))
	merge := func(exit verdict.Exit, said string, inputs ...string) {
		t.Helper()
		j.env = maps.Clone(base)
		j.log.Reset()
		for _, input := range inputs {
			name, value, _ := strings.Cut(input, "=")
			j.env["INPUT_"+name] = value
		}
		assert.Check(t, is.Equal(Run(t.Context(), runner), exit), j.log.String())
		assert.Check(t, is.Contains(j.log.String(), said))
	}
	merge(0, "held to sandvet.yaml", "MATCH_PROFILE=true")
	merge(2, "actions/checkout", "MATCH_PROFILE=true", "PROFILE=absent.yaml")
	merge(2, "true or false", "MATCH_PROFILE=yes")
	merge(2, "there is no class", "CLASS=other")

	private, public := reportkit.Keys(1)
	p.Write("key.pub", public)
	merge(2, "cannot open the key", "PUBLIC_KEY=absent.pub")
	merge(1, "the key signed no statement", "PUBLIC_KEY=key.pub")
	key := testkit.Must(attest.ParseKey(strings.NewReader(private)))
	testkit.Check(attest.Sign(t.Context(), result, key, "reports/"+attest.FileName))
	merge(0, "fleet: admitted", "PUBLIC_KEY=key.pub")

	// A profile that is checked out counts, unless the step opts out.
	p.Write("sandvet.yaml", p.Read("sandvet.yaml")+"    env: {A: b}\n")
	merge(1, "another profile", "MATCH_PROFILE=true")
	merge(1, "another profile", "CLASS=task")
	merge(1, "another profile")
	merge(0, "No report was held to a profile", "MATCH_PROFILE=false")
	merge(2, "there is no profile absent.yaml", "PROFILE=absent.yaml")
	merge(0, "::warning::The reports may be of any engine", "ENGINE=docker", "MATCH_PROFILE=false")
	testkit.Check(os.Remove("sandvet.yaml"))
	merge(0, "No report was held to a profile")
}
