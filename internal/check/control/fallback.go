package control

import "github.com/sandvet/sandvet/internal/spec"

// The control and its rules.
var (
	Fallback = ID{"fallback"}

	FallbackAllowed = Fallback.rule("allowed")
)

var fallback = Control{
	ID:       Fallback.name,
	Since:    1,
	Severity: 9.0,
	Passes:   "a missing runtime means refusal, never the default runtime",
	Why: "A launcher that falls back runs the task on the host's kernel on the very day that gVisor is missing, " +
		"and nobody is told.",
	Rules:  []AnyRule{FallbackAllowed},
	Values: func(launch *spec.Spec) []Value { return []Value{{"fallback", launch.Fallback}} },
	check: func(r *review) {
		if r.spec.Fallback != spec.FallbackRefuse {
			r.fail(FallbackAllowed, "/fallback", "a missing runtime does not lead to a refusal",
				`set fallback to "refuse"`)
		}
	},
	Fixes: []Fix{
		{
			For:        rules(FallbackAllowed),
			Docker:     "write `--runtime=runsc`, and have that name lead to gVisor in daemon.json",
			Compose:    "write `runtime: runsc`, and have that name lead to gVisor in daemon.json",
			Kubernetes: "write `runtimeClassName: gvisor`, and give that RuntimeClass `handler: runsc`",
		},
		onlyALauncherShows,
	},
}
