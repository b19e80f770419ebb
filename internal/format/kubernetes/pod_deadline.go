package kubernetes

import (
	"fmt"
	"slices"
	"time"

	"github.com/sandvet/sandvet/internal/check/control"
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

const fixTemplateDeadline = "write `activeDeadlineSeconds` in the template's Pod, which bounds every claim"

var unbounded = control.Unbounded.Of(control.Supervision)

var restartsItsPods = []string{
	"apps/Deployment", "apps/StatefulSet", "apps/DaemonSet", "apps/ReplicaSet", "ReplicationController",
}

func (d podDraft) refuseDeadline(given *document.Node) {
	fix := "a " + d.pod.owner.kind + " can have no deadline: run each task as a Job or a Sandbox, " +
		"or review it and waive it on a target"
	d.Refix(fix, unbounded)
	if given.IsSet() {
		d.Add(control.SupervisionRefused, verdict.Finding{
			Result: verdict.Fail, Position: given.Position, Fix: "remove it; " + fix,
			Message: "the API server refuses activeDeadlineSeconds in a " + d.pod.owner.kind,
		})
		d.OverrideField(control.Supervision, "/supervision/wall")
	}
}

func endless(claim object) bool { return claim.Get("spec", "lifecycle", "shutdownTime").String() == "" }

func (d podDraft) hasShutdownTime() bool {
	owner := d.pod.owner
	if owner.groupKind() == sandboxKind {
		return owner.Get("spec", "shutdownTime").String() != ""
	}
	claims := d.cluster.claimsOn(owner)
	isSure := func(claim object) bool {
		return sameNamespace(claim.namespace(), owner.namespace()) && d.cluster.goesWith(claim, owner.Position.File)
	}
	if !slices.ContainsFunc(claims, isSure) || slices.ContainsFunc(claims, endless) {
		return false
	}
	d.NotShown(control.SupervisionClaimDeadline, d.atPod(),
		"only its claims set a deadline, so one that is made at run time may have none")
	d.Refix(fixTemplateDeadline, control.SupervisionClaimDeadline)
	return true
}

func (d podDraft) deadline() {
	owner := d.pod.owner
	deadlines := []*document.Node{d.pod.spec.Get("activeDeadlineSeconds")}
	if slices.Contains(restartsItsPods, owner.groupKind()) {
		d.refuseDeadline(deadlines[0])
		deadlines = nil
	}
	switch owner.groupKind() {
	case sandboxKind:
		d.Refix("write `shutdownTime` in the Sandbox's spec, or `activeDeadlineSeconds` in its Pod's", unbounded)
	case templateKind:
		d.Refix(fixTemplateDeadline, unbounded)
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
	if d.Supervision.Wall == 0 && d.hasShutdownTime() {
		unsaid = []string{"/supervision"}
	}
	d.Elsewhere(control.Supervision, "Kubernetes has no budget for output, file size or artifacts", unsaid...)
}

func (f *podFixer) deadline() {
	if !f.LacksLimit(control.Supervision) || slices.Contains(restartsItsPods, f.owner.groupKind()) {
		return
	}
	wall := int64(max(time.Duration(f.Values().Limits.Wall).Seconds(), 1))
	if given := f.integer(f.spec.Get("activeDeadlineSeconds")); given <= 0 || given > wall {
		f.set(control.Supervision, f.atSpec.To("activeDeadlineSeconds"), wall)
	}
	grace := f.spec.Get("terminationGracePeriodSeconds")
	if f.Class != nil && (!grace.IsSet() || f.integer(grace) > ShortestGrace) {
		f.set(control.Supervision, f.atSpec.To("terminationGracePeriodSeconds"), ShortestGrace)
	}
}

func (p Admission) deadlineRules() []rule {
	limits := p.Class.Limits
	return []rule{
		{checks: of(control.Unbounded.Of(control.Supervision)), says: "the Pod must have activeDeadlineSeconds",
			holds: "has(variables.pod.activeDeadlineSeconds)"},
		{checks: of(control.AboveClass.Of(control.Supervision), control.Unbounded.Of(control.Supervision)),
			says: "activeDeadlineSeconds, and any grace period of over a second, must fit in " +
				limits.Wall.String(),
			holds: fmt.Sprintf(`!has(variables.pod.activeDeadlineSeconds) || (
  [variables.pod.?terminationGracePeriodSeconds.orValue(30)] +
  variables.containers.map(c, c.?livenessProbe.?terminationGracePeriodSeconds.orValue(0)) +
  variables.containers.map(c, c.?startupProbe.?terminationGracePeriodSeconds.orValue(0))
).all(g, (g > %d ? g : 0) <= %d - variables.pod.activeDeadlineSeconds)`,
				ShortestGrace, time.Duration(limits.Wall)/time.Second)},
	}
}
