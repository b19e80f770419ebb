package control

import (
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

// The control and its rules.
var (
	Supervision = ID{"supervision"}

	SupervisionRefused       = Supervision.rule("refused")
	SupervisionClaimDeadline = Supervision.rule("claim-deadline")
)

var supervision = Control{
	ID:       Supervision.name,
	Since:    1,
	Severity: 4.5,
	Passes:   "wall time, output, file size and the number of artifacts are bounded from outside",
	Why: "A task can stay within every kernel limit and still run for ever, " +
		"flood a log or bury its collector in files.",
	Rules: []AnyRule{Unbounded, AboveClass},
	Values: func(launch *spec.Spec) []Value {
		budget := launch.Supervision
		return []Value{
			{"wall", time.Duration(budget.Wall).String()}, {"outputBytes", int(budget.Output)},
			{"fileSizeBytes", int(budget.FileSize)}, {"artifacts", int(budget.Artifacts)},
		}
	},
	check: func(r *review) {
		budget, ceiling := r.spec.Supervision, r.ceilings()
		bounded(r, "wall time", "/supervision/wall", budget.Wall, ceiling.Wall)
		bounded(r, "output", "/supervision/output", budget.Output, ceiling.Output)
		bounded(r, "file size", "/supervision/fileSize", budget.FileSize, ceiling.FileSize)
		bounded(r, "the number of artifacts", "/supervision/artifacts", budget.Artifacts, ceiling.Artifacts)
	},
	Fixes: []Fix{
		onlyALauncherShows,
		{
			For:   rules(Unbounded, AboveClass),
			Files: "write `activeDeadlineSeconds: ${wall}` in the Pod's spec",
		},
		{
			For: rules(AboveClass),
			Kubernetes: "write `activeDeadlineSeconds: ${wall}`, and `terminationGracePeriodSeconds: 1` on the Pod: " +
				"a longer grace period (30 s by default) comes on top of the deadline",
		},
		{For: rules(Unbounded), Profile: "write a limit above zero"},
	},
}
