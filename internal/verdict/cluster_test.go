package verdict

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestDecideForACluster(t *testing.T) {
	accepted, refused := &Cluster{Baseline: Accepted}, Mutation{ID: "a", Cluster: Refused, Denied: true}
	for name, each := range map[string]struct {
		cluster *Cluster
		edit    Mutation
		status  Status
		denial  Denial
	}{
		"refused":            {accepted, refused, Passed, ""},
		"neutralised":        {accepted, Mutation{ID: "a", Cluster: Neutralised, Denied: true}, Passed, ""},
		"waived":             {accepted, Mutation{ID: "a", Cluster: Accepted, Waived: true}, Waived, ""},
		"accepted":           {accepted, Mutation{ID: "a", Cluster: Accepted}, Failed, PolicyViolation},
		"inconclusive":       {accepted, Mutation{ID: "a", Cluster: Undecided}, Failed, NotDemonstrated},
		"never sent":         {accepted, Mutation{ID: "a", Denied: true}, Failed, NotDemonstrated},
		"no result":          {accepted, Mutation{ID: "b", Cluster: Refused, Denied: true}, Failed, NotDemonstrated},
		"no baseline":        {nil, refused, Failed, NotDemonstrated},
		"everything is shut": {&Cluster{Baseline: Refused}, refused, Failed, NotDemonstrated},
	} {
		subject := Subject{Cluster: each.cluster, Mutations: []Mutation{each.edit}}
		Decide(&subject, Required{Mutations: []string{"a"}, Cluster: true})
		assert.Check(t, is.Equal(subject.Status, each.status), name)
		assert.Check(t, is.Equal(subject.Denial, each.denial), name)
	}
}
