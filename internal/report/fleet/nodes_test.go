package fleet

import (
	"fmt"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/verdict"
)

// However many ways there are to fall short, what is kept stays small, and has the one failure that comes last.
func TestTheSubjectsThatAreKeptGiveTheStatusOfAll(t *testing.T) {
	var nodes Nodes
	var kept []verdict.Subject
	add := func(name string, subject verdict.Subject) {
		subject.Node, subject.Engine, subject.Status = name, "kubernetes", verdict.NotAdmitted
		read := report.New("", time.Now(), true, []verdict.Subject{subject})
		read.Host = &verdict.Machine{Name: name}
		if nodes.Add(read, "") {
			kept = append(kept, subject)
		}
	}
	for i := range 2000 {
		add(fmt.Sprint("full-", i), verdict.Subject{
			Exit: verdict.ExitHostCannot, HostProblem: &verdict.Finding{Message: fmt.Sprint("reason ", i)},
		})
	}
	add("silent", verdict.Subject{Exit: verdict.ExitFailed, ClusterProblem: &verdict.Finding{Message: "no answer"}})

	whole := report.New("", time.Now(), true, kept)
	whole.Nodes = &report.Nodes{Expected: 2001, Groups: nodes.Groups()}
	assert.Check(t, is.Equal(whole.Exit, verdict.ExitFailed))
	assert.Check(t, len(kept) <= 2*mostWhole+1)
	text := whole.Text(false)
	assert.Check(t, is.Contains(text, "silent: missing: no answer"))
	assert.Check(t, is.Contains(text, "1 missing, 2000 not-run; 2001 nodes expected"))
	assert.Check(t, len(text) < 10_000 && len(whole.Markdown()) < 20_000)
}
