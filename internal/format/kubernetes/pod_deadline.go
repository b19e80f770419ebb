package kubernetes

import (
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ShortestGrace is the grace period, in seconds, that adds nothing to a deadline: the kubelet is as late with none.
const ShortestGrace = 1

const defaultGrace = 30

func seconds(count int64) spec.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return spec.Duration(time.Duration(min(max(count, 0), century)) * time.Second)
}

// grace is for how long a task that ignores SIGTERM lives on. A probe that fails has a period of its own.
func (d podDraft) grace() int64 {
	grace := int64(defaultGrace)
	if given := d.pod.spec.Get("terminationGracePeriodSeconds"); given.IsSet() {
		grace = d.integer(given)
	}
	for _, container := range d.pod.containers {
		for _, probe := range []string{"livenessProbe", "startupProbe"} {
			grace = max(grace, d.integer(container.Get(probe, "terminationGracePeriodSeconds")))
		}
	}
	return grace
}

func (d podDraft) deadline() {
	owner := d.pod.owner
	deadlines := []*document.Node{d.pod.spec.Get("activeDeadlineSeconds")}
	switch owner.groupKind() {
	case "batch/Job":
		deadlines = append(deadlines, owner.Get("spec", "activeDeadlineSeconds"))
	case "batch/CronJob":
		deadlines = append(deadlines, owner.Get("spec", "jobTemplate", "spec", "activeDeadlineSeconds"))
	}
	d.Place("/supervision", d.atPod())
	for _, deadline := range deadlines {
		wall := seconds(d.integer(deadline))
		if wall > 0 && (d.Supervision.Wall == 0 || wall < d.Supervision.Wall) {
			d.Supervision.Wall = wall
			d.Place("/supervision", deadline.Position)
		}
	}
	if grace := d.grace(); d.Supervision.Wall > 0 && grace > ShortestGrace {
		d.Supervision.Wall += seconds(grace)
	}
	unsaid := []string{"/supervision/output", "/supervision/fileSize", "/supervision/artifacts"}
	// A time of day cannot be held against a class's wall time.
	if owner.groupKind() == sandboxKind && owner.Get("spec", "shutdownTime").String() != "" && d.Supervision.Wall == 0 {
		unsaid = []string{"/supervision"}
	}
	d.Remark(verdict.Elsewhere, "supervision/elsewhere", d.atPod(),
		"Kubernetes has no budget for output, file size or artifacts").Replaces = unsaid
}
