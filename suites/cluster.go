package suites

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// PodEdit is what a cluster did with one hostile edit of a Pod.
type PodEdit struct {
	// Cluster is "refused", "neutralised", "accepted" or "inconclusive". By names what refused it.
	Cluster, By string
	// Breaks lists the controls that the edit is against.
	Breaks []string
	// Workload names the Pod.
	Workload string

	outcome verdict.Mutation
}

// String says what was seen, and what to do.
func (e PodEdit) String() string {
	return safetext.Line(strings.TrimSuffix(e.outcome.Message+"; "+e.outcome.Fix, "; "))
}

// EachPod calls test, as a subtest, with what the cluster did with one edit of each of the class's Pods. It is skipped
// where the edit does not apply to the Pod or is waived, and without -sandvet.cluster the whole test is.
func (c *Class) EachPod(t *testing.T, id string, test func(t *testing.T, edit PodEdit)) {
	t.Helper()
	if _, known := podedit.Find(id); !known {
		t.Fatalf("there is no edit %q; run `sandvet gen`", id)
	} else if !c.suite.process.Cluster.Ask {
		c.suite.skip(t, "add -sandvet.cluster to send this to a cluster, as a dry run")
	} else if len(c.class.DryRuns) == 0 {
		c.suite.skip(t, "the class has no Pod")
	}
	for _, run := range c.class.DryRuns {
		t.Run(run.Name, func(t *testing.T) {
			t.Helper()
			i := slices.IndexFunc(run.Mutations, func(m verdict.Mutation) bool { return m.ID == id })
			if i < 0 {
				c.suite.skip(t, "this Pod and this cluster give the edit nothing to change")
			}
			outcome := run.Mutations[i]
			if outcome.Waived {
				c.suite.skip(t, "not shown: a waiver covers it")
			}
			test(t, PodEdit{
				Cluster: string(outcome.Cluster), By: outcome.By, Breaks: outcome.Expected, Workload: run.Name,
				outcome: outcome,
			})
		})
	}
}
