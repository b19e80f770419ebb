package control

import "github.com/sandvet/sandvet/internal/spec"

// The control and its rules.
var (
	Evidence = ID{"evidence"}

	EvidenceNoRecord  = Evidence.rule("no-record")
	EvidenceNoHashes  = Evidence.rule("no-hashes")
	EvidenceNoCleanup = Evidence.rule("no-cleanup")
)

var evidence = Control{
	ID:       Evidence.name,
	Since:    1,
	Severity: 3.5,
	Passes:   "an outside record, artifact hashes, an expiry and clean-up are all required",
	Why:      "What a task says of itself cannot be trusted, and what it leaves behind is there for the next one.",
	Rules:    []AnyRule{EvidenceNoRecord, EvidenceNoHashes, EvidenceNoCleanup, Unbounded, AboveClass},
	Values: func(launch *spec.Spec) []Value {
		required := launch.Evidence
		return []Value{
			{"record", required.Record}, {"artifactHashes", required.ArtifactHashes},
			{"expiry", required.Expiry.String()}, {"cleanup", required.Cleanup},
		}
	},
	check: func(r *review) {
		required := r.spec.Evidence
		if !required.Record {
			r.fail(EvidenceNoRecord, "/evidence/record", "no record of the task is kept outside the sandbox",
				"set record to true")
		}
		if !required.ArtifactHashes {
			r.fail(EvidenceNoHashes, "/evidence/artifactHashes", "artifacts are not hashed",
				"set artifactHashes to true")
		}
		if !required.Cleanup {
			r.fail(EvidenceNoCleanup, "/evidence/cleanup", "the sandbox and its volumes may be left behind",
				"set cleanup to true")
		}
		var longest spec.Duration
		if r.class != nil {
			longest = spec.EvidenceExpiry
		}
		bounded(r, "the life of the evidence", "/evidence/expiry", required.Expiry, longest)
	},
	Fixes: []Fix{
		onlyALauncherShows,
	},
}
