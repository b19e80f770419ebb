package docker

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/running"
	"github.com/sandvet/sandvet/internal/verdict"
)

// runningOfService returns the containers that Compose started for the workload, and its project's orphans.
func (c *candidate) runningOfService(ctx context.Context, imageID string) ([]running.Container, error) {
	hasImage := func(each running.Container) bool {
		repository := repositoryOf(each.Image)
		return slices.Contains(each.Digests, imageID) ||
			repository != "" && repository == repositoryOf(c.settings().Image())
	}
	listed, err := c.daemon.allRunning(ctx, running.ServiceLabel)
	return slices.DeleteFunc(listed, func(each running.Container) bool {
		isOurs := c.isOfProject(each.Labels) || each.Name == c.fixedName()
		isThisService := each.Labels[running.ServiceLabel] == c.Workload.Name && (isOurs || hasImage(each))
		return !isThisService && !c.isOrphan(each)
	}), err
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
