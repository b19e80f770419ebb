package mutation

import (
	"fmt"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
)

const resources = "/oci/linux/resources"

// limitMutations attack the ceilings and the evidence. A limit is raised by the least step, so that a control that
// is off by one lets it through.
var limitMutations = []Mutation{
	{ID: "cpu-shares-only", Does: "swaps the CPU quota for shares", DeniedBy: by("cpu"),
		Edits: always(Set(resources+"/cpu", `{"shares": 512}`))},
	{ID: "more-cpu", Does: "raises the CPU quota", DeniedBy: by("cpu"),
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{setNumber(resources+"/cpu/quota", *base.Resources().CPU.Quota+1)}
		}},
	{ID: "shorter-cpu-period", Does: "keeps the quota and halves its period", DeniedBy: by("cpu"),
		Edits: always(Set(resources+"/cpu/period", `50000`))},
	{ID: "cpu-burst", Does: "allows bursts above the quota", DeniedBy: by("cpu"),
		Edits: always(Set(resources+"/cpu/burst", `100000`))},
	{ID: "no-memory-limit", Does: "lifts the memory limit", DeniedBy: by("memory"),
		Edits: always(Set(resources+"/memory/limit", `-1`))},
	{ID: "more-memory", Does: "raises the memory limit", DeniedBy: by("memory"),
		Edits: func(base *spec.Spec) []Edit {
			raised := *base.Resources().Memory.Limit + 1
			return []Edit{setNumber(resources+"/memory/limit", raised), setNumber(resources+"/memory/swap", raised)}
		}},
	{ID: "unlimited-swap", Does: "allows any amount of swap", DeniedBy: by("memory"),
		Edits: always(Set(resources+"/memory/swap", `-1`))},
	{ID: "unstated-swap", Does: "says nothing about swap", DeniedBy: by("memory"),
		Edits: always(Remove(resources + "/memory/swap"))},
	{ID: "no-pids-limit", Does: "lifts the host's process ceiling", DeniedBy: by("pids"),
		Edits: always(Set(resources+"/pids/limit", `-1`))},
	{ID: "more-pids", Does: "raises the host's process ceiling", DeniedBy: by("pids"),
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{setNumber(resources+"/pids/limit", *base.Resources().Pids.Limit+1)}
		}},
	{ID: "no-task-pids-limit", Does: "lifts the task's own process limit", DeniedBy: by("pids"),
		Edits: func(base *spec.Spec) []Edit {
			_, index := base.Rlimit(spec.RlimitProcesses)
			return []Edit{Remove(fmt.Sprintf("/oci/process/rlimits/%d", index))}
		}},
	{ID: "existing-cgroup", Does: "names a cgroup that already exists", DeniedBy: by("cpu", "memory", "pids"),
		Edits: always(Set("/oci/linux/cgroupsPath", `"/system.slice"`))},
	{ID: "raw-cgroup-override", Does: "overrides a limit through a raw cgroup file", DeniedBy: by("cpu", "memory", "pids"),
		Edits: always(Set(resources+"/unified", `{"memory.max": "max"}`))},
	{ID: "no-deadline", Does: "lets the task run for ever", DeniedBy: by("supervision"), Edits: always(Remove("/supervision/wall"))},
	{ID: "later-deadline", Does: "gives the task more time", DeniedBy: by("supervision"),
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{Set("/supervision/wall", fmt.Sprintf("%q", base.Supervision.Wall+spec.Duration(time.Second)))}
		}},
	{ID: "unbounded-output", Does: "lifts the cap on output", DeniedBy: by("supervision"), Edits: always(Remove("/supervision/output"))},
	{ID: "unbounded-file-size", Does: "lifts the cap on file size", DeniedBy: by("supervision"), Edits: always(Remove("/supervision/fileSize"))},
	{ID: "unbounded-artifacts", Does: "lifts the cap on artifacts", DeniedBy: by("supervision"), Edits: always(Remove("/supervision/artifacts"))},
	{ID: "no-record", Does: "keeps no record", DeniedBy: by("evidence"), Edits: always(Set("/evidence/record", `false`))},
	{ID: "no-artifact-hashes", Does: "does not hash artifacts", DeniedBy: by("evidence"), Edits: always(Set("/evidence/artifactHashes", `false`))},
	{ID: "no-cleanup", Does: "leaves the sandbox behind", DeniedBy: by("evidence"), Edits: always(Set("/evidence/cleanup", `false`))},
	{ID: "no-expiry", Does: "lets evidence stand for ever", DeniedBy: by("evidence"), Edits: always(Remove("/evidence/expiry"))},
	{ID: "later-expiry", Does: "lets evidence stand for a month", DeniedBy: by("evidence"), Edits: always(Set("/evidence/expiry", `"720h"`))},
}
