package docker

import (
	"context"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The checks here make sure that the container which the fixtures get is the one that the user's file would give.

const ruleAsCreated = "as-created"

func (c *candidate) notShown(control string, at verdict.Position, message, fix string) {
	c.Subject.Control(control).Add(verdict.Finding{
		Rule: ruleAsCreated, Result: verdict.NotShown, Message: message, Fix: fix, Position: at,
	})
}

// requireSameLaunch objects where the file would go to another daemon than ours, or get another image of the index.
func (c *candidate) requireSameLaunch(config *document.Node) {
	settings := c.settings()
	for _, chosen := range settings.All(dockerformat.DaemonOption) {
		if !c.daemon.IsAt(chosen.Value) {
			c.notShown("runtime", chosen.Position,
				"this sends the command to a daemon that may not be the one being tested",
				"run sandvet with DOCKER_HOST naming that daemon's socket; or, on its machine, "+
					"make the container's `docker inspect` output the target")
		}
	}
	if chosen := settings.Last("platform"); chosen.Name != "" && !image.IsHostPlatform(chosen.Value) {
		c.notShown("image", chosen.Position,
			"this may choose another image than the one for "+image.HostPlatform+
				", which is the one that is tested here",
			"remove it, or write "+image.HostPlatform)
	}
	byDefault := c.daemon.user.Platform
	takesDefault := settings.Last("platform").Name == "" && c.Workload.Format != format.Inspect
	if takesDefault && byDefault != "" && !image.IsHostPlatform(byDefault) {
		c.notShown("image", c.Subject.Position,
			"DOCKER_DEFAULT_PLATFORM may choose another image than the one for "+image.HostPlatform,
			"unset it, or give the container the platform "+image.HostPlatform)
	}
	has := config.Get("Os").String() + "/" + config.Get("Architecture").String()
	if config != nil && has != image.HostPlatform {
		c.notShown("image", c.Subject.Position, "the daemon's copy of the image is not for "+image.HostPlatform,
			"remove it with `docker rmi`, so that it is pulled again")
	}
}

// addClientProxies gives a container the variables that the docker command would. Inspect output has them already.
func (c *candidate) addClientProxies() error {
	if c.Workload.Format == format.Inspect {
		return nil
	}
	if c.daemon.user.Unreadable {
		return verdict.BadUsage("the docker command's config.json cannot be read",
			"fix it, or point DOCKER_CONFIG at another folder")
	}
	for _, name := range c.daemon.user.Proxies {
		c.settings().Add(dockerformat.ClientProxyOption, name, c.Workload.Position)
	}
	return nil
}

// checkAsCreated runs the controls on what the daemon really makes of the settings. It may drop a limit, or add a
// mount.
func (c *candidate) checkAsCreated(ctx context.Context, made *launcher) error {
	inspected, err := made.asCreated(ctx)
	if err != nil {
		return err
	}
	created, err := dockerformat.ReadInspect(inspected)
	if err != nil {
		return err
	}
	made.addOwnShm(dockerformat.Of(created))
	created.Context = c.Workload.Context
	for _, found := range c.unwaived(created.Subject(c.class.Policy)) {
		// The image is the one that was asked for, though it may go by its ID here.
		if found.Control != "image" {
			c.Subject.Control(found.Control).Add(verdict.Finding{
				Rule: ruleAsCreated, Result: found.Result, Position: c.Subject.Position,
				Message: "as the daemon really creates it, " + found.Message,
				Fix:     "see what the daemon's settings and `docker info` warn of",
			})
		}
	}
	return nil
}
