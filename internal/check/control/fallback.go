package control

import "github.com/sandvet/sandvet/internal/spec"

var fallback = Control{
	ID:       "fallback",
	Since:    1,
	Severity: 9.0,
	Passes:   "a missing runtime means refusal, never the default runtime",
	Why: "A launcher that falls back runs the task on the host's kernel on the very day that gVisor is missing, " +
		"and nobody is told.",
	Rules:  []string{"allowed"},
	Values: func(launch *spec.Spec) []Value { return []Value{{"fallback", launch.Fallback}} },
	check: func(r *review) {
		if r.spec.Fallback != spec.FallbackRefuse {
			r.fail("allowed", "/fallback", "a missing runtime does not lead to a refusal", `set fallback to "refuse"`)
		}
	},
	Fixes: []Fix{
		{
			For:        rules("allowed"),
			Docker:     "write `--runtime=runsc`, and have that name lead to gVisor in daemon.json",
			Compose:    "write `runtime: runsc`, and have that name lead to gVisor in daemon.json",
			Kubernetes: "write `runtimeClassName: gvisor`, and give that RuntimeClass `handler: runsc`",
		},
		onlyALauncherShows,
	},
}
