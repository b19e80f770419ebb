package onfake

import (
	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/verdict"
)

// GoodAnswer returns what an agent says on a node where all holds, with a step and evidence for every claim.
func GoodAnswer(order kubernetes.Order) *kubernetes.Answer {
	answer := &kubernetes.Answer{Version: order.Version, Run: order.Site.Run, Cgroup: "v2"}
	for _, work := range order.Work {
		result := kubernetes.Result{Pids: 1024}
		if builds := work.Plan.Class.Runtime.Builds; builds != nil {
			result.Runtime = &verdict.Runtime{Path: "runsc", Files: builds[0]}
		}
		underTest := fixtures.Class{Spec: work.Plan.Spec}
		for _, fixture := range fixtures.For(underTest) {
			shown := fixture.Blank()
			shown.Verdict, shown.Message = verdict.Enforced, fixture.Shows
			for _, claim := range fixture.Claims(underTest) {
				shown.Evidence[claim.Key] = claim.Want
				shown.Steps = append(shown.Steps,
					verdict.Step{Step: string(claim.Step), Claim: claim.Says, Key: claim.Key, Held: true})
			}
			if !fixture.RunsOn(kubernetes.New().Traits()) {
				shown = fixture.Blank()
				shown.Skipped = verdict.SkipWaived
			}
			result.Fixtures = append(result.Fixtures, kubernetes.Fixture{Fixture: shown})
		}
		answer.Results = append(answer.Results, result)
	}
	return answer
}
