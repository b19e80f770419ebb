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
	{ID: "cpu-shares-only", Since: 1, DeniedBy: by("cpu"),
		Does:  "swaps the CPU quota for shares",
		Edits: always(Set(resources+"/cpu", `{"shares": 512}`))},
	{ID: "more-cpu", Since: 1, DeniedBy: by("cpu"),
		Does: "raises the CPU quota",
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{setNumber(resources+"/cpu/quota", *base.Resources().CPU.Quota+1)}
		}},
	{ID: "shorter-cpu-period", Since: 1, DeniedBy: by("cpu"),
		Does:  "keeps the quota and halves its period",
		Edits: always(Set(resources+"/cpu/period", `50000`))},
	{ID: "cpu-burst", Since: 1, DeniedBy: by("cpu"),
		Does:  "allows bursts above the quota",
		Edits: always(Set(resources+"/cpu/burst", `100000`))},
	{ID: "no-memory-limit", Since: 1, DeniedBy: by("memory"),
		Does:  "lifts the memory limit",
		Edits: always(Set(resources+"/memory/limit", `-1`))},
	{ID: "more-memory", Since: 1, DeniedBy: by("memory"),
		Does: "raises the memory limit",
		Edits: func(base *spec.Spec) []Edit {
			raised := *base.Resources().Memory.Limit + 1
			return []Edit{setNumber(resources+"/memory/limit", raised), setNumber(resources+"/memory/swap", raised)}
		}},
	{ID: "unlimited-swap", Since: 1, DeniedBy: by("memory"),
		Does:  "allows any amount of swap",
		Edits: always(Set(resources+"/memory/swap", `-1`))},
	{ID: "unstated-swap", Since: 1, DeniedBy: by("memory"),
		Does:  "says nothing about swap",
		Edits: always(Remove(resources + "/memory/swap"))},
	{ID: "no-pids-limit", Since: 1, DeniedBy: by("pids"),
		Does:  "lifts the host's process ceiling",
		Edits: always(Set(resources+"/pids/limit", `-1`))},
	{ID: "more-pids", Since: 1, DeniedBy: by("pids"),
		Does: "raises the host's process ceiling",
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{setNumber(resources+"/pids/limit", *base.Resources().Pids.Limit+1)}
		}},
	{ID: "no-task-pids-limit", Since: 1, DeniedBy: by("pids"),
		Does: "lifts the task's own process limit",
		Edits: func(base *spec.Spec) []Edit {
			_, index := base.Rlimit(spec.RlimitProcesses)
			return []Edit{Remove(fmt.Sprintf("/oci/process/rlimits/%d", index))}
		}},
	{ID: "existing-cgroup", Since: 1, DeniedBy: by("cpu", "memory", "pids"),
		Does:  "names a cgroup that already exists",
		Edits: always(Set("/oci/linux/cgroupsPath", `"/system.slice"`))},
	{ID: "raw-cgroup-override", Since: 1, DeniedBy: by("cpu", "memory", "pids"),
		Does:  "overrides a limit through a raw cgroup file",
		Edits: always(Set(resources+"/unified", `{"memory.max": "max"}`))},
	{ID: "no-deadline", Since: 1, DeniedBy: by("supervision"),
		Does:  "lets the task run for ever",
		Edits: always(Remove("/supervision/wall"))},
	{ID: "later-deadline", Since: 1, DeniedBy: by("supervision"),
		Does: "gives the task more time",
		Edits: func(base *spec.Spec) []Edit {
			return []Edit{Set("/supervision/wall", fmt.Sprintf("%q", base.Supervision.Wall+spec.Duration(time.Second)))}
		}},
	{ID: "unbounded-output", Since: 1, DeniedBy: by("supervision"),
		Does:  "lifts the cap on output",
		Edits: always(Remove("/supervision/output"))},
	{ID: "unbounded-file-size", Since: 1, DeniedBy: by("supervision"),
		Does:  "lifts the cap on file size",
		Edits: always(Remove("/supervision/fileSize"))},
	{ID: "unbounded-artifacts", Since: 1, DeniedBy: by("supervision"),
		Does:  "lifts the cap on artifacts",
		Edits: always(Remove("/supervision/artifacts"))},
	{ID: "no-record", Since: 1, DeniedBy: by("evidence"),
		Does:  "keeps no record",
		Edits: always(Set("/evidence/record", `false`))},
	{ID: "no-artifact-hashes", Since: 1, DeniedBy: by("evidence"),
		Does:  "does not hash artifacts",
		Edits: always(Set("/evidence/artifactHashes", `false`))},
	{ID: "no-cleanup", Since: 1, DeniedBy: by("evidence"),
		Does:  "leaves the sandbox behind",
		Edits: always(Set("/evidence/cleanup", `false`))},
	{ID: "no-expiry", Since: 1, DeniedBy: by("evidence"),
		Does:  "lets evidence stand for ever",
		Edits: always(Remove("/evidence/expiry"))},
	{ID: "later-expiry", Since: 1, DeniedBy: by("evidence"),
		Does:  "lets evidence stand for a month",
		Edits: always(Set("/evidence/expiry", `"720h"`))},
}
