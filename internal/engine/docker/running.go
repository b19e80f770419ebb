package docker

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/host/cgroup"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Running only asks: unlike Connect, it removes nothing.
func (e *Engine) Running(ctx context.Context) (containers []running.Container, err error) {
	daemon, err := Connect(ctx)
	if err == nil {
		err = daemon.requireDocker(ctx)
	}
	if err != nil {
		return nil, err
	}
	e.daemon = daemon
	listing, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	listed, err := daemon.ContainerList(listing, client.ContainerListOptions{})
	if err != nil {
		return nil, cannotAsk(err)
	}
	for _, each := range listed.Items {
		found, err := daemon.running(ctx, each.ID)
		if err != nil {
			return nil, err
		}
		containers = append(containers, found...)
	}
	return containers, nil
}

func cannotAsk(err error) error {
	return verdict.HostCannot("the Docker daemon does not say what is running: "+err.Error(), "see its log")
}

// running returns the container with this ID, or none if it is not running.
func (d *Daemon) running(ctx context.Context, id string) ([]running.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answer, err := d.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	has := answer.Container
	if errdefs.IsNotFound(err) || err == nil && (has.State == nil || has.State.Pid == 0) {
		return nil, nil
	} else if err != nil {
		return nil, cannotAsk(err)
	}
	found := running.Container{
		ID: has.ID, Name: strings.TrimPrefix(has.Name, "/"), Pid: has.State.Pid, Runtime: has.HostConfig.Runtime,
		Image: has.Config.Image, Digests: []string{has.Image},
	}
	found.Program, _ = d.Runtime(found.Runtime)
	if spec.IsDigest(found.Image) {
		found.Image = "by-id@" + found.Image
	}
	// An image that has been removed says nothing, and then none of the variables is taken to be its own.
	if image, err := d.ImageInspect(ctx, has.Image); err == nil && image.Config != nil {
		found.ImageEnv = image.Config.Env
		for _, reference := range image.RepoDigests {
			_, digest := spec.SplitImage(reference)
			found.Digests = append(found.Digests, digest)
		}
	}
	if found.Lapses, err = d.execLapses(ctx, has.ExecIDs, has.Config.User); err != nil {
		return nil, cannotAsk(err)
	}
	if d.hasContainerdStore() {
		found.HasConfig = func(ctx context.Context, digest string) bool { return d.hasConfig(ctx, has.Image, digest) }
	}
	found.StillRuns = func(ctx context.Context) bool { return d.stillRuns(ctx, found) }
	return []running.Container{found}, nil
}

// stillRuns gives the daemon a moment, since it hears of a container's end after the host does.
func (d *Daemon) stillRuns(ctx context.Context, was running.Container) bool {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		now, err := d.running(ctx, was.ID)
		if err == nil && (len(now) == 0 || now[0].Pid != was.Pid) {
			return false
		}
	}
	return true
}

// auditRunning judges the very container that inspect output is of. The fixtures get a fresh copy, which has the
// daemon's settings of today, and this one may have been started under others.
func (c *candidate) auditRunning(ctx context.Context) error {
	if c.settings().ID == "" {
		return nil
	}
	listed, err := c.daemon.running(ctx, c.settings().ID)
	if err != nil {
		return err
	}
	cgroups, err := cgroup.Detect()
	if err != nil {
		return err
	}
	audited := running.Judge(ctx, running.Request{
		Class: c.class.Policy, Listed: listed, OnlyListed: true, Cgroups: cgroups, Digests: runtimes.NewDigests(nil),
	})
	if len(audited) == 0 {
		c.Subject.Notes = append(c.Subject.Notes,
			"This container is not running here, so only a fresh copy was tested.")
		return nil
	}
	c.Subject.Notes = append(c.Subject.Notes,
		"The running container was audited, and the fixtures ran in a fresh copy.")
	for _, each := range c.objections(audited[0]) {
		each.Message, each.Position = "as it is running now, "+each.Message, c.Subject.Position
		c.Subject.Control(each.Control).Add(each.Finding)
	}
	return nil
}

// namedAlike are the controls in which a waiver's match names the same thing in a file and on the host.
var namedAlike = []string{"mounts", "secrets"}

// objections returns what the witness holds against a container, and no waiver of its target covers.
func (c *candidate) objections(seen verdict.Subject) (found []verdict.Consequence) {
	target.Waive(&seen, c.waivers, c.class.Began)
	for _, control := range seen.Controls {
		if c.Subject.Control(control.ID).Waived && !slices.Contains(namedAlike, control.ID) {
			continue
		}
		for _, finding := range control.Findings {
			if control.Objects(finding, false) {
				found = append(found, verdict.Consequence{Control: control.ID, Finding: finding})
			}
		}
	}
	return found
}
