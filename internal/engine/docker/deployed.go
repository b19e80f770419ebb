package docker

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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
// no name is known only by its image, so those containers may be another's, and isCertain is false.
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
			isOurs := each.Labels[running.ProjectLabel] == settings.Project || each.Name == name ||
				slices.Contains(startedFrom(each), c.files()[0])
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
		}), false, err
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
	return !slices.ContainsFunc(startedFrom(each), func(file string) bool { return !slices.Contains(ours, file) })
}

// files returns the workload's as Compose puts them in a label.
func (c *candidate) files() (paths []string) {
	for _, file := range c.Workload.Files() {
		path, _ := filepath.Abs(file) // it has been read
		paths = append(paths, path)
	}
	return paths
}

func startedFrom(each running.Container) []string {
	return strings.Split(each.Labels[running.FilesLabel], ",")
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
