package docker

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/document"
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
		for _, found := range c.objections(each.Subject) {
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
		c.Subject.Notes = append(c.Subject.Notes,
			"The running container was audited, and the fixtures ran in a fresh copy.")
	case len(audited) > 0 && isCertain:
		c.Subject.Notes = append(c.Subject.Notes,
			"Audited: its "+safetext.Count(len(audited), "running container")+". The fixtures ran in a fresh copy.")
	case c.settings().ID != "":
		c.Subject.Notes = append(c.Subject.Notes,
			"This container is not running here, so only a fresh copy was tested.")
	}
	return nil
}

// runningContainers finds the workload's by their ID, their name, or the labels of Compose. A `docker run` that gives
// no name is known only by its image, so isCertain is false if anything else in the profile has that too.
func (c *candidate) runningContainers(ctx context.Context, imageID string,
) (listed []running.Container, isCertain bool, err error) {
	settings := c.settings()
	name := settings.Last("name").Value
	if format.IsVariable(name) {
		name = ""
	}
	hasImage := func(each running.Container) bool {
		repository := repositoryOf(each.Image)
		return slices.Contains(each.Digests, imageID) ||
			repository != "" && repository == repositoryOf(settings.Image())
	}
	switch {
	case c.Workload.Format == format.Compose:
		listed, err = c.daemon.allRunning(ctx, []string{running.ServiceLabel})
		return slices.DeleteFunc(listed, func(each running.Container) bool {
			isOurs := c.isOfProject(each.Labels) || each.Name == name
			isThisService := each.Labels[running.ServiceLabel] == c.Workload.Name && (isOurs || hasImage(each))
			return !isThisService && !c.isOrphan(each)
		}), true, err
	case settings.ID != "" || name != "":
		if listed, err = c.daemon.running(ctx, cmp.Or(settings.ID, name)); len(listed) == 0 && err == nil &&
			settings.ID != "" {
			listed, err = c.daemon.running(ctx, c.Workload.Name) // it may have been made again since
		}
		return listed, true, err
	default:
		listed, err = c.daemon.allRunning(ctx, nil)
		return slices.DeleteFunc(listed, func(each running.Container) bool {
			isAnothers := each.Labels[RunLabel] != "" || each.Labels[running.ServiceLabel] != ""
			_, pinned := spec.SplitImage(settings.Image())
			return isAnothers || !slices.Contains(each.Digests, imageID) && !slices.Contains(each.Digests, pinned)
		}), c.isOnlyUserOfImage(), err
	}
}

// isOnlyUserOfImage leaves Compose's services aside, since their labels tell them apart.
func (c *candidate) isOnlyUserOfImage() bool {
	isAnother := func(workload *format.Workload) bool {
		return workload != c.Workload && workload.Format != format.Compose && target.EngineOf(workload) == Name
	}
	return !c.class.SharesImage && !slices.ContainsFunc(c.class.Targets,
		func(each *target.Target) bool { return slices.ContainsFunc(each.Workloads, isAnother) })
}

// checkStopped finds a container of a Compose service that was made under another runtime. `compose start`, or a
// restart of the daemon, brings it back as it was.
func (c *candidate) checkStopped(ctx context.Context) error {
	if c.Workload.Format != format.Compose {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	stopped, err := c.daemon.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.
		Add("status", "created", "exited").
		Add("label", running.ServiceLabel+"="+c.Workload.Name, running.OneOffLabel+"=False")})
	if err != nil {
		return cannotAsk(err)
	}
	for _, each := range stopped.Items {
		if !c.isOfProject(each.Labels) {
			continue
		}
		answer, err := c.daemon.ContainerInspect(ctx, each.ID, client.ContainerInspectOptions{})
		if errdefs.IsNotFound(err) {
			continue
		} else if err != nil {
			return cannotAsk(err)
		}
		if has := answer.Container; has.HostConfig.Runtime != c.settings().Last("runtime").Value {
			c.notShown(verdict.BindingControl, c.Subject.Position, "the stopped container "+
				strings.TrimPrefix(has.Name, "/")+" would start again under "+has.HostConfig.Runtime,
				"remove it, or have `docker compose up` make it afresh")
		}
	}
	return nil
}

func (c *candidate) isOfProject(labels map[string]string) bool {
	return labels[running.ProjectLabel] == c.settings().Project || slices.Contains(startedFrom(labels), c.files()[0])
}

// requireTaskLimit is for the one limit that a file may leave out, and that the witness therefore does not miss.
func (c *candidate) requireTaskLimit(each *running.Judged) {
	isTaskLimit := func(value string) bool { return strings.HasPrefix(value, "nproc=") }
	if !each.Listed.LimitsTasks && slices.ContainsFunc(valuesOf(c.settings(), "ulimit"), isTaskLimit) {
		each.Control("pids").Add(verdict.Finding{
			Rule: "task-limit", Result: verdict.Fail, Message: "the task lacks the nproc ulimit that the file sets",
			Fix: "make the container afresh",
		})
	}
}

// isOrphan reports whether Compose started a container from these files, for a service that they no longer have. It may
// be this one, under an earlier name.
func (c *candidate) isOrphan(each running.Container) bool {
	service := each.Labels[running.ServiceLabel]
	if c.Workload.Format != format.Compose || slices.Contains(c.settings().Services, service) {
		return false
	}
	ours := c.files()
	return !slices.ContainsFunc(startedFrom(each.Labels),
		func(file string) bool { return !slices.Contains(ours, file) })
}

// files returns the workload's as Compose puts them in a label.
func (c *candidate) files() (paths []string) {
	for _, file := range c.Workload.Files() {
		path, _ := filepath.Abs(file) // it has been read
		paths = append(paths, path)
	}
	return paths
}

func startedFrom(labels map[string]string) []string {
	return strings.Split(labels[running.FilesLabel], ",")
}

// objections returns what the witness holds against a container, and no waiver of its target covers.
func (c *candidate) objections(seen verdict.Subject) (found []verdict.Consequence) {
	target.Waive(&seen, c.waivers, c.class.Began)
	for _, control := range seen.Controls {
		for _, finding := range control.Findings {
			if control.Objects(finding, false) {
				found = append(found, verdict.Consequence{Control: control.ID, Finding: finding})
			}
		}
	}
	return found
}
