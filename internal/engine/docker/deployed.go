package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// auditRunning judges the containers of the workload that are running now. The fixtures get a fresh copy, which has
// the file and the daemon's settings of today, and these may have been started under others. image may be nil.
func (c *candidate) auditRunning(ctx context.Context, image *document.Node) error {
	listed, isCertain, err := c.runningContainers(ctx, image.Get("Id").String())
	if err != nil {
		return err
	}
	if err := c.checkStopped(ctx); err != nil {
		return err
	}
	cgroups, err := cgroup.Detect()
	if err != nil {
		return err
	}
	var audited []running.Judged
	if len(listed) > 0 {
		audited, _ = running.Judge(ctx, running.Request{
			Class: c.class.Policy, Listed: listed, OnlyListed: true, Cgroups: cgroups,
			Digests: runtimes.NewDigests(nil),
		})
	}
	for _, each := range audited {
		isOrphan := c.isOrphan(each.Listed)
		c.requireTaskLimit(&each)
		for _, found := range c.unwaived(each.Subject) {
			if isOrphan {
				found.Fix = "its service is no longer in the file: run `docker compose up --remove-orphans`"
			}
			if isCertain && !isOrphan || found.Control == verdict.BindingControl {
				found.Message = fmt.Sprintf("in %s, as it is running now, %s", each.Name, found.Message)
				found.Position = c.Subject.Position
				c.Subject.Control(found.Control).Add(found.Finding)
			}
		}
	}
	switch {
	case len(audited) == 1 && isCertain:
		c.note("The running container was audited, and the fixtures ran in a fresh copy.")
	case len(audited) > 0 && isCertain:
		count := safetext.Count(len(audited), "running container")
		c.note("Audited: its " + count + ". The fixtures ran in a fresh copy.")
	case c.settings().ID != "":
		c.note("This container is not running here, so only a fresh copy was tested.")
	}
	return nil
}

// runningContainers finds the workload's by their ID, their name, or the labels of Compose. A `docker run` that gives
// no name is known only by its image, so isCertain is false if anything else in the profile has that too.
func (c *candidate) runningContainers(ctx context.Context, imageID string,
) (listed []running.Container, isCertain bool, err error) {
	switch id := c.settings().ID; {
	case c.Workload.Format == format.Compose:
		listed, err = c.runningOfService(ctx, imageID)
	case id != "":
		if listed, err = c.daemon.running(ctx, id); len(listed) == 0 && err == nil {
			listed, err = c.daemon.running(ctx, c.Workload.Name) // it may have been made again since
		}
	case c.fixedName() != "":
		listed, err = c.daemon.running(ctx, c.fixedName())
	default:
		listed, err = c.runningWithImage(ctx, imageID)
		return listed, c.isOnlyUserOfImage(), err
	}
	return listed, true, err
}

// fixedName returns the name that the workload gives its container, unless that comes from a variable.
func (c *candidate) fixedName() string {
	if name := c.settings().Last("name").Value; !format.IsVariable(name) {
		return name
	}
	return ""
}

// runningWithImage returns the running containers that have the workload's image, apart from ours and Compose's.
func (c *candidate) runningWithImage(ctx context.Context, imageID string) ([]running.Container, error) {
	_, pinned := spec.SplitImage(c.settings().Image())
	listed, err := c.daemon.allRunning(ctx)
	return slices.DeleteFunc(listed, func(each running.Container) bool {
		isAnothers := each.Labels[RunLabel] != "" || each.Labels[running.ServiceLabel] != ""
		return isAnothers || !slices.Contains(each.Digests, imageID) && !slices.Contains(each.Digests, pinned)
	}), err
}

// isOnlyUserOfImage reports whether no other workload has the image. Labels tell Compose's services apart anyway.
func (c *candidate) isOnlyUserOfImage() bool {
	isAnother := func(workload *format.Workload) bool {
		return workload != c.Workload && workload.Format != format.Compose && target.EngineOf(workload) == Name
	}
	return !c.class.SharesImage && !slices.ContainsFunc(c.class.Targets,
		func(each *target.Target) bool { return slices.ContainsFunc(each.Workloads, isAnother) })
}

// requireTaskLimit fails a container that lacks its file's nproc ulimit. A file may have none, so the witness does not.
func (c *candidate) requireTaskLimit(each *running.Judged) {
	isTaskLimit := func(value string) bool { return strings.HasPrefix(value, "nproc=") }
	if !each.Listed.LimitsTasks && slices.ContainsFunc(valuesOf(c.settings(), "ulimit"), isTaskLimit) {
		each.Control("pids").Add(verdict.Finding{
			Rule: control.PidsTaskLimit.Name(), Result: verdict.Fail,
			Message: "the task lacks the nproc ulimit that the file sets",
			Fix:     "make the container afresh",
		})
	}
}

// unwaived returns the objections to a container that no waiver of its target covers.
func (c *candidate) unwaived(seen verdict.Subject) []verdict.Consequence {
	target.Waive(&seen, c.waivers, c.class.Began)
	return foreign.Objections(seen)
}
